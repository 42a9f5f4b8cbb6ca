"""A frozen graph, parted into the operations that work on the pixels and the values that they are given.

The values are constants, or are worked out from shapes. Running the graph at two sizes tells which is which.
"""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

# Batch, height, width. Each side is even once and odd once, and no ratio between the two repeats.
_SIZES = np.array([[2, 48, 37], [3, 35, 44]])
_OF_SHAPES = ("Shape", "ShapeN", "Size", "Rank")


class Value(NamedTuple):
    each: np.ndarray  # a row for each size
    is_learned: bool

    @property
    def is_fixed(self) -> bool:
        return bool(np.array_equal(self.each[0], self.each[1], equal_nan=self.each.dtype.kind == "f"))

    def at(self, *index: int) -> "Value":
        return self._replace(each=np.stack([one[index] for one in self.each]))

    def times_side(self, axis: int) -> int | None:
        """k, if this is k times the input's side along that axis."""
        times = int(self.each[0] // _SIZES[0, axis])
        return times if times > 0 and (self.each == times * _SIZES[:, axis]).all() else None

    def is_parity(self, axis: int) -> bool:
        return bool((self.each == _SIZES[:, axis] % 2).all())


class Probed:
    def __init__(self, frozen: Any, weights: set[str]) -> None:
        with tf.Graph().as_default() as graph:
            tf.graph_util.import_graph_def(frozen.graph.as_graph_def(), name="")
        self._graph, self._learned = graph, set(weights)
        self.input, self.output = (graph.get_tensor_by_name(side[0].name) for side in (frozen.inputs, frozen.outputs))
        self.operations: list[tf.Operation] = []  # each after those that feed it
        flowing = {self.input.op.name}
        for op in _feeding(self.output.op):
            sources = {one.op.name for one in op.inputs}
            if sources & flowing and op.type not in _OF_SHAPES:
                flowing.add(op.name)
                self.operations.append(op)
            elif sources & self._learned and op.type not in _OF_SHAPES:
                self._learned.add(op.name)
        self._given = {one.name: one for op in self.operations for one in op.inputs if one.op.name not in flowing}

    def values(self) -> dict[str, Value]:
        """By tensor name. For a Reshape, there are also NAME/from and NAME/to, its shapes."""
        with self._graph.as_default():
            wanted = dict(self._given)
            for op in (op for op in self.operations if op.type == "Reshape"):
                wanted |= {f"{op.name}/from": tf.shape(op.inputs[0]), f"{op.name}/to": tf.shape(op.outputs[0])}
        plain = tf.compat.v1.ConfigProto()  # for two runs, optimizing takes longer than it saves
        plain.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.compat.v1.Session(graph=self._graph, config=plain) as session:
            shapes = ([own or free for own, free in zip(self.input.shape, [*size, 0], strict=False)] for size in _SIZES)
            first, second = (session.run(wanted, {self.input: np.zeros(shape)}) for shape in shapes)
        return {
            name: Value(np.stack([first[name], second[name]]), wanted[name].op.name in self._learned)
            for name in wanted
            if np.shape(first[name]) == np.shape(second[name])
        }


def _feeding(last: tf.Operation) -> list[tf.Operation]:
    """`last`, after all that it needs."""
    order, seen, open_ = [], {last}, [(last, iter(last.inputs))]
    while open_:  # not by recursion, as graphs are deep
        inputs = open_[-1][1]
        if (source := next((one.op for one in inputs if one.op not in seen), None)) is None:
            order.append(open_.pop()[0])
        else:
            seen.add(source)
            open_.append((source, iter(source.inputs)))
    return order
