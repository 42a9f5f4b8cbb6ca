"""Rebuilds a frozen graph from stock Keras layers, so that it loads without the code that made it, and can train.

Operations with weights become layers here. All others are translated by `keras_ops`.
"""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from tfmill.serving.exports import keras_ops
from tfmill.serving.exports.base import UnsupportedOperations
from tfmill.serving.exports.frozen_graph import FrozenGraph, StaticValue, operand_names
from tfmill.serving.exports.keras_ops import KerasTensor, Node


class LayerPlan(NamedTuple):
    """A layer that would do an operation's work. It is built once it is known whether a bias follows."""

    build: Callable[..., keras.Layer]  # takes `use_bias` and `trainable`
    input: KerasTensor
    kernel: np.ndarray
    is_learned: bool


def rebuild(graph: FrozenGraph, input_name: str, output_name: str) -> keras.Model:
    """A functional Keras model that computes what the graph does.

    Raises:
        UnsupportedOperations: An operation, or the form in which it is used, has no translation.
    """
    unsupported = {op.type for op in graph.operations} - keras_ops.TRANSLATIONS.keys() - _LAYER_PLANNERS.keys()
    if unsupported:
        raise UnsupportedOperations(unsupported)
    model_input = keras.Input(graph.input.shape[1:], dtype="float32", name=input_name)
    # A KerasTensor or a StaticValue for each of the graph's tensors so far, by name.
    translated: dict[str, Any] = {**graph.static_values(), graph.input.name: model_input}
    shared_layers: dict[bytes, keras.Layer] = {}
    for op in graph.operations:
        if op.outputs[0].name in translated:  # it adds a bias, which became part of a layer
            continue
        node = Node(op, [translated.get(name) for name in operand_names(op)], model_input)
        node.require(all(operand is not None for operand in node.operands))
        translated.update(_translate(node, translated, shared_layers))
    model_output = layers.Identity(name=output_name, dtype="float32")(translated[graph.output.name])
    return keras.Model(model_input, model_output, name="tfmill")


def _translate(
    node: Node, translated: dict[str, Any], shared_layers: dict[bytes, keras.Layer]
) -> dict[str, KerasTensor]:
    """The operation's results, by the names of the graph's tensors that they stand for."""
    op = node.op
    plan = _LAYER_PLANNERS[op.type](node) if op.type in _LAYER_PLANNERS else None
    if plan is None:
        node.require(op.type in keras_ops.TRANSLATIONS)
        result = keras_ops.TRANSLATIONS[op.type](node)
        results = result if isinstance(result, list) else [result]
        return {tensor.name: value for tensor, value in zip(op.outputs, results, strict=True)}
    last_op, bias = _following_bias(op, translated) if plan.is_learned else (op, None)
    layer = _shared_layer(plan, bias, op, shared_layers)
    return {last_op.outputs[0].name: layer(plan.input)}


def _shared_layer(
    plan: LayerPlan, bias: np.ndarray | None, op: tf.Operation, shared_layers: dict[bytes, keras.Layer]
) -> keras.Layer:
    """With test-time augmentation, the network is in the graph once for each view. All get one set of weights."""
    weights = [plan.kernel] if bias is None else [plan.kernel, bias]
    digest = hashlib.sha256(repr((op.type, plan.kernel.shape, plan.input.shape, _public_attributes(op))).encode())
    for array in weights:
        digest.update(array.tobytes())
    key = digest.digest()
    if key not in shared_layers:
        layer = plan.build(use_bias=bias is not None, trainable=plan.is_learned)
        layer.build(plan.input.shape)
        layer.set_weights(weights)
        shared_layers[key] = layer
    return shared_layers[key]


def _public_attributes(op: tf.Operation) -> list[tuple[str, bytes]]:
    attributes = op.node_def.attr.items()
    return sorted((name, value.SerializeToString()) for name, value in attributes if not name.startswith("_"))


def _following_bias(op: tf.Operation, translated: dict[str, Any]) -> tuple[tf.Operation, np.ndarray | None]:
    """The operation that adds a bias to `op`'s result, and that bias, if nothing else uses the result.

    Otherwise, `op` itself and None.
    """
    result = op.outputs[0]
    consumers = [consumer for consumer in result.consumers() if consumer.type != "Shape"]
    if len(consumers) != 1 or consumers[0].type not in ("BiasAdd", "AddV2"):
        return op, None
    addition = consumers[0]
    bias = _per_channel_weights(translated.get(addition.inputs[1].name), result.shape[-1])
    if bias is None:
        return op, None
    return addition, bias


def _per_channel_weights(operand: object, channels: int | None) -> np.ndarray | None:
    """The operand as a vector, if it is one learned number for each channel."""
    if not isinstance(operand, StaticValue) or not operand.is_learned:
        return None
    weights: np.ndarray = operand.first
    if weights.ndim > 0 and weights.size == weights.shape[-1] == channels:
        return weights.ravel()
    return None


def _plan_convolution(node: Node) -> LayerPlan | None:
    if not isinstance(node.operands[1], StaticValue):
        return None
    kernel = node.argument(1)
    window = node.window_options() | {"dilation_rate": node.attribute("dilations")[1:3]}
    *kernel_size, channels_per_group, filters = kernel.shape

    def build(**options: Any) -> keras.Layer:
        if node.op.type == "Conv2D":
            groups = node.input.shape[-1] // channels_per_group
            return layers.Conv2D(filters, kernel_size, groups=groups, **window, **options)
        return layers.DepthwiseConv2D(kernel_size, depth_multiplier=filters, **window, **options)

    return LayerPlan(build, node.input, kernel, node.operands[1].is_learned)


def _plan_transposed_convolution(node: Node) -> LayerPlan:
    """Its operands are the output's shape, the kernel and the input."""
    kernel = node.argument(1)
    window = node.window_options()
    *kernel_size, filters, _ = kernel.shape

    def build(**options: Any) -> keras.Layer:
        return layers.Conv2DTranspose(filters, kernel_size, **window, **options)

    return LayerPlan(build, node.argument(2), kernel, node.operands[1].is_learned)


def _plan_dense(node: Node) -> LayerPlan | None:
    transposes_input, transposes_kernel = keras_ops.matmul_transposes(node)
    if not isinstance(node.operands[1], StaticValue) or node.argument(1).ndim != 2 or transposes_input:
        return None
    kernel = node.argument(1).T if transposes_kernel else node.argument(1)

    def build(**options: Any) -> keras.Layer:
        return layers.Dense(kernel.shape[1], dtype="float32", **options)

    return LayerPlan(build, node.input, kernel, node.operands[1].is_learned)


def _plan_scale(node: Node) -> LayerPlan | None:
    """A learned factor for each channel, which is what is left of a normalization layer."""
    if isinstance(node.input, StaticValue):
        factor, x = node.operands
    else:
        x, factor = node.operands
    if not x.shape:
        return None
    kernel = _per_channel_weights(factor, x.shape[-1])
    if kernel is None or factor.first.ndim > len(x.shape):  # broadcasting would add axes
        return None

    def build(use_bias: bool, **options: Any) -> keras.Layer:
        bias_axes = "c" if use_bias else None
        # With an ellipsis, Keras 3.15 gives an image's height and width in the wrong order.
        equation, shape = ("bhwc,c->bhwc", x.shape[1:]) if len(x.shape) == 4 else ("...c,c->...c", len(kernel))
        return layers.EinsumDense(equation, shape, bias_axes=bias_axes, dtype="float32", **options)

    return LayerPlan(build, x, kernel, is_learned=True)


# By the operation's type. A planner returns None where the operation has no weights that a layer could hold.
_LAYER_PLANNERS: dict[str, Callable[[Node], LayerPlan | None]] = {
    "Conv2D": _plan_convolution,
    "DepthwiseConv2dNative": _plan_convolution,
    "Conv2DBackpropInput": _plan_transposed_convolution,
    "MatMul": _plan_dense,
    "BatchMatMulV2": _plan_dense,
    "Mul": _plan_scale,
}
