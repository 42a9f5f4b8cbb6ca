"""The user's preprocessing as a graph of its own, cut out of Transform's with the analyzers' results in it.

Training, the signatures and the exports all call that one graph, so none of them needs the user's Python.
"""

import base64
import functools
from pathlib import Path
from typing import Any

import tensorflow as tf

DECODED, PREPARED = "tfmill_decoded", "tfmill_prepared"  # the operations where it begins and ends


class Uncut(Exception):
    """The message ends a sentence about the user's function."""


def cut(transform_fn: Path) -> str:
    """A GraphDef, as text that JSON can hold."""
    function = tf.saved_model.load(str(transform_fn)).transform_fn
    graph, captured = function.graph.as_graph_def(), function.captured_inputs
    values = {tensor.op.name: value for tensor, value in zip(function.inputs[::-1], captured[::-1], strict=False)}
    for node in graph.node:
        if node.name == DECODED:
            _become(node, "Placeholder", tf.float32)
        elif node.name in values and values[node.name].dtype != tf.resource:
            _become(node, "Const", values[node.name].dtype)
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(values[node.name].numpy()))
    graph = tf.compat.v1.graph_util.extract_sub_graph(graph, [PREPARED])
    if DECODED not in (inputs := [node.name for node in graph.node if node.op == "Placeholder"]):
        raise Uncut("returns what does not depend on its input")
    if len(inputs) > 1:
        raise Uncut("uses a lookup table or a variable, and only the analyzers' numbers can go into the model")
    if any(
        "PyFunc" in node.op for nodes in (graph.node, *(f.node_def for f in graph.library.function)) for node in nodes
    ):
        raise Uncut("calls Python through tf.py_function, which a served model cannot. Use TensorFlow's operations")
    return base64.b64encode(graph.SerializeToString(deterministic=True)).decode()


def _become(node: Any, op: str, dtype: tf.DType) -> None:
    node.CopyFrom(type(node)(name=node.name, op=op))
    node.attr["dtype"].type = dtype.as_datatype_enum


def run(graph: str, values: tf.Tensor) -> tf.Tensor:
    values = tf.cast(values, tf.float32)
    return tf.ensure_shape(
        _function(graph, values.shape.rank, values.shape[-1] if values.shape.rank > 2 else None)(values), values.shape
    )


@functools.lru_cache(maxsize=4)
def _function(graph: str, rank: int, channels: int | None) -> Any:
    definition = tf.compat.v1.GraphDef.FromString(base64.b64decode(graph))

    def imported(values: tf.Tensor) -> tf.Tensor:
        return tf.graph_util.import_graph_def(definition, {f"{DECODED}:0": values}, [f"{PREPARED}:0"])[0]

    with tf.init_scope():
        spec = tf.TensorSpec([*[None] * (rank - 1), channels])
        return tf.function(imported, autograph=False).get_concrete_function(spec)
