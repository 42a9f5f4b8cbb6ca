"""Converts a traced function to ONNX, by the stages of tf2onnx.

`tf2onnx.convert` runs the same stages, but each pass of its two optimizers copies the graph with all its weights,
which takes 50 times their size in memory. Here Grappler gets the graph without them, and ONNX's passes work in place.
"""

from collections.abc import Mapping
from typing import Any

import onnx
import tensorflow as tf
from tf2onnx import optimizer, tf_loader, tfonnx

from tfmill.serving.exports.base import UnsupportedOperations
from tfmill.workarounds import export_converters, graph_freezing

_OPSET = 17
_LARGE_CONSTANT_BYTES = 2**16  # smaller ones, such as shapes and a normalization's statistics, are for Grappler to fold


def convert(function: Any, input_name: str, output_name: str) -> onnx.ModelProto:
    """The ONNX model of a concrete function with one input and one output, which get these names.

    Raises:
        UnsupportedOperations: tf2onnx has no translation for an operation.
    """
    export_converters.register_onnx_erfc()
    export_converters.register_onnx_squeeze_folding()
    names = {function.inputs[0].name: input_name, function.outputs[0].name: output_name}
    graph = _simplified(function)
    try:
        translated = export_converters.optimize_onnx_in_place(_translate(graph, names))
    except Exception:  # a pass failed halfway, so each now gets a copy, and is skipped if it fails
        translated = optimizer.optimize_graph(_translate(graph, names), catch_errors=True)
    model: onnx.ModelProto = translated.make_model("converted from tfmill")
    # tf2onnx only logs an operation that it cannot convert, and leaves it in.
    unsupported = [node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type, node.domain)]
    if unsupported:
        raise UnsupportedOperations(unsupported)
    return model


def _simplified(function: Any) -> tf.Graph:
    """The function's frozen graph, after Grappler has folded its small constants and removed what is not needed."""
    frozen = graph_freezing.frozen_graph_def(function)
    large_constants = {node.name: node for node in frozen.node if _is_large_constant(node)}
    skeleton = tf.compat.v1.GraphDef(versions=frozen.versions, library=frozen.library)
    skeleton.node.extend(_placeholder_for(node) if node.name in large_constants else node for node in frozen.node)
    with tf.Graph().as_default():  # it does not run eagerly
        simplified = tf_loader.tf_optimize([function.inputs[0].name], [function.outputs[0].name], skeleton)
    for node in simplified.node:
        if node.name in large_constants:
            node.op = "Const"
            del node.attr["shape"]
            node.attr["value"].CopyFrom(large_constants[node.name].attr["value"])
    with tf.Graph().as_default() as graph:
        tf.graph_util.import_graph_def(simplified, name="")
    return graph


def _is_large_constant(node: tf.compat.v1.NodeDef) -> bool:
    return bool(node.op == "Const" and node.ByteSize() > _LARGE_CONSTANT_BYTES)


def _placeholder_for(constant: tf.compat.v1.NodeDef) -> tf.compat.v1.NodeDef:
    shape = tf.compat.v1.AttrValue(shape=constant.attr["value"].tensor.tensor_shape)
    attributes = {"dtype": constant.attr["dtype"], "shape": shape}
    return tf.compat.v1.NodeDef(name=constant.name, op="Placeholder", input=constant.input, attr=attributes)


def _translate(graph: tf.Graph, names: Mapping[str, str]) -> Any:
    """tf2onnx's graph of ONNX operations. `names` has the new names of the input and the output, in that order."""
    input_name, output_name = names
    with graph.as_default():
        return tfonnx.process_tf_graph(
            graph,
            continue_on_error=True,
            opset=_OPSET,
            input_names=[input_name],
            output_names=[output_name],
            tensors_to_rename=names,
        )
