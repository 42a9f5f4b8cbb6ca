"""The user's preprocessing as a graph of its own, cut out of Transform's with the analyzers' results in it.

Training, the signatures and the exports all call that one graph, so none of them needs the user's Python.
"""

import base64
import functools
from pathlib import Path
from typing import Any

import tensorflow as tf

INPUT_NODE = "tfmill_decoded"
OUTPUT_NODE = "tfmill_prepared"


class UnusableFunction(Exception):
    """The user's function cannot go into a model. The message ends a sentence that begins with its name."""


def cut(transform_fn: Path) -> str:
    """Takes the part between `INPUT_NODE` and `OUTPUT_NODE` out of Transform's SavedModel.

    Returns:
        A GraphDef, as text that JSON can hold.
    """
    function = tf.saved_model.load(str(transform_fn)).transform_fn
    graph = function.graph.as_graph_def()
    captured = zip(function.inputs[::-1], function.captured_inputs[::-1], strict=False)  # they are the last inputs
    values = {tensor.op.name: value for tensor, value in captured}
    for node in graph.node:
        if node.name == INPUT_NODE:
            _replace_node(node, "Placeholder", tf.float32)
        elif node.name in values and values[node.name].dtype != tf.resource:
            _replace_node(node, "Const", values[node.name].dtype)
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(values[node.name].numpy()))
    graph = tf.compat.v1.graph_util.extract_sub_graph(graph, [OUTPUT_NODE])
    _check(graph)
    return base64.b64encode(graph.SerializeToString(deterministic=True)).decode()


def run(graph: str, values: tf.Tensor) -> tf.Tensor:
    """Applies a graph from `cut` to a batch of decoded inputs."""
    values = tf.cast(values, tf.float32)
    channels = values.shape[-1] if values.shape.rank > 2 else None
    function = _imported(graph, values.shape.rank, channels)
    return tf.ensure_shape(function(values), values.shape)


def _replace_node(node: Any, op: str, dtype: tf.DType) -> None:
    node.CopyFrom(type(node)(name=node.name, op=op))
    node.attr["dtype"].type = dtype.as_datatype_enum


def _check(graph: Any) -> None:
    inputs = [node.name for node in graph.node if node.op == "Placeholder"]
    if INPUT_NODE not in inputs:
        raise UnusableFunction("returns what does not depend on its input")
    if len(inputs) > 1:
        raise UnusableFunction(
            "uses a lookup table or a variable, and only the analyzers' numbers can go into the model"
        )
    nested_nodes = [node for function in graph.library.function for node in function.node_def]
    if any("PyFunc" in node.op for node in [*graph.node, *nested_nodes]):
        raise UnusableFunction(
            "calls Python through tf.py_function, which a served model cannot. Use TensorFlow's operations"
        )


@functools.lru_cache(maxsize=4)
def _imported(graph: str, rank: int, channels: int | None) -> Any:
    definition = tf.compat.v1.GraphDef.FromString(base64.b64decode(graph))

    def apply(values: tf.Tensor) -> tf.Tensor:
        return tf.graph_util.import_graph_def(definition, {f"{INPUT_NODE}:0": values}, [f"{OUTPUT_NODE}:0"])[0]

    with tf.init_scope():
        spec = tf.TensorSpec([*[None] * (rank - 1), channels])
        return tf.function(apply, autograph=False).get_concrete_function(spec)
