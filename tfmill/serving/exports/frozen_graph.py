"""A frozen graph, split into the operations that work on the input and the static values that they are given.

A static value is a constant, or is computed from shapes. Running the graph at two input sizes tells which is which,
and how a value depends on the size.
"""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

# Batch, height, width. Each axis is even once and odd once, and no ratio between the two sizes repeats.
_TRIAL_SIZES = np.array([[2, 48, 37], [3, 35, 44]])
_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank")


class StaticValue(NamedTuple):
    """A tensor that does not depend on the input's values.

    Attributes:
        trials: Its value at each of the two trial sizes, stacked.
        is_learned: Whether it is, or is computed from, a weight.
    """

    trials: np.ndarray
    is_learned: bool

    @property
    def first(self) -> Any:
        """Its value at the first trial size; of a constant, simply its value."""
        return self.trials[0]

    @property
    def is_constant(self) -> bool:
        return bool(np.array_equal(self.trials[0], self.trials[1], equal_nan=self.trials.dtype.kind == "f"))

    def element(self, *index: int) -> "StaticValue":
        return self._replace(trials=np.stack([trial[index] for trial in self.trials]))

    def multiple_of_input(self, axis: int) -> int | None:
        """k, if this scalar is k times the input's size along that axis."""
        factor = int(self.first // _TRIAL_SIZES[0, axis])
        if factor > 0 and (self.trials == factor * _TRIAL_SIZES[:, axis]).all():
            return factor
        return None

    def is_parity_of_input(self, axis: int) -> bool:
        """Whether this scalar is 1 where the input's size along that axis is odd, and 0 where it is even."""
        return bool((self.trials == _TRIAL_SIZES[:, axis] % 2).all())


class FrozenGraph:
    """The analysis of what `Portable.frozen` returns.

    Attributes:
        input: The graph's input tensor.
        output: The graph's output tensor.
        operations: The operations that depend on the input's values, in topological order.
    """

    def __init__(self, function: Any, weight_names: set[str]) -> None:
        self._graph = tf.Graph()
        with self._graph.as_default():
            tf.graph_util.import_graph_def(function.graph.as_graph_def(), name="")
        self.input = self._graph.get_tensor_by_name(function.inputs[0].name)
        self.output = self._graph.get_tensor_by_name(function.outputs[0].name)
        self.operations: list[tf.Operation] = []
        # Both sets hold the names of operations.
        self._from_input = {self.input.op.name}
        self._from_weights = set(weight_names)
        for op in _topological_order(self.output.op):
            if op.type in _SHAPE_OPS:
                continue
            sources = {tensor.op.name for tensor in op.inputs}
            if sources & self._from_input:
                self._from_input.add(op.name)
                self.operations.append(op)
            elif sources & self._from_weights:
                self._from_weights.add(op.name)

    def static_values(self) -> dict[str, StaticValue]:
        """The static operands of all `operations`, by name. One whose own shape varies is left out."""
        fetches = self._static_tensors()
        config = tf.compat.v1.ConfigProto()
        # For two runs, optimizing takes longer than it saves.
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.compat.v1.Session(graph=self._graph, config=config) as session:
            first, second = (session.run(fetches, {self.input: self._blank_input(size)}) for size in _TRIAL_SIZES)
        values = {}
        for name, tensor in fetches.items():
            if np.shape(first[name]) == np.shape(second[name]):
                is_learned = tensor.op.name in self._from_weights
                values[name] = StaticValue(np.stack([first[name], second[name]]), is_learned)
        return values

    def _static_tensors(self) -> dict[str, tf.Tensor]:
        tensors = {}
        for op in self.operations:
            tensors.update({tensor.name: tensor for tensor in op.inputs if tensor.op.name not in self._from_input})
            if op.type == "Reshape":
                _, shape_before, shape_after = operand_names(op)
                with self._graph.as_default():
                    tensors[shape_before] = tf.shape(op.inputs[0])
                    tensors[shape_after] = tf.shape(op.outputs[0])
        return tensors

    def _blank_input(self, trial_size: np.ndarray) -> np.ndarray:
        """Zeros, in the trial size along the axes that the graph leaves free."""
        sizes = zip(self.input.shape, [*trial_size, 0], strict=False)
        return np.zeros([fixed or trial for fixed, trial in sizes])


def operand_names(op: tf.Operation) -> list[str]:
    """The names of an operation's inputs. A Reshape has its shapes before and after in place of the requested one."""
    if op.type == "Reshape":
        return [op.inputs[0].name, f"{op.name}/from", f"{op.name}/to"]
    return [tensor.name for tensor in op.inputs]


def _topological_order(last: tf.Operation) -> list[tf.Operation]:
    """`last`, after all that it needs. It is a depth-first search without recursion, as graphs are deep."""
    order = []
    visited = {last}
    stack = [(last, iter(last.inputs))]
    while stack:
        op, remaining_inputs = stack[-1]
        source = next((tensor.op for tensor in remaining_inputs if tensor.op not in visited), None)
        if source is None:
            stack.pop()
            order.append(op)
        else:
            visited.add(source)
            stack.append((source, iter(source.inputs)))
    return order
