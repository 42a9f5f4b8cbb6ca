"""Builds a frozen graph anew from stock Keras layers, so that it loads without the code that made it, and can train."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from tfmill.serving.exports.base import Lacking
from tfmill.serving.exports.keras_ops import OPERATIONS, Flow, Node
from tfmill.serving.exports.probed import Probed, Value


class Weighted(NamedTuple):
    """A layer that does an operation's work. Its last weight may be a bias."""

    make: Callable[..., keras.Layer]  # takes `use_bias`
    x: Flow
    kernel: np.ndarray
    is_learned: bool


def rebuilt(graph: Probed, input: str, output: str) -> keras.Model:
    if unknown := {op.type for op in graph.operations} - OPERATIONS.keys() - _WEIGHTED.keys():
        raise Lacking(unknown)
    pixels = keras.Input(graph.input.shape[1:], dtype="float32", name=input)
    known: dict[str, Any] = {**graph.values(), graph.input.name: pixels}
    shared: dict[bytes, keras.Layer] = {}
    for op in graph.operations:
        if op.outputs[0].name in known:  # a bias that its layer has added
            continue
        names = [one.name for one in op.inputs]
        names[1:] = [f"{op.name}/from", f"{op.name}/to"] if op.type == "Reshape" else names[1:]
        node = Node(op, [known.get(name) for name in names], pixels)
        node.demand(all(one is not None for one in node.inputs))
        if op.type in _WEIGHTED and (weighted := _WEIGHTED[op.type](node)):
            op, bias = _with_bias(op, known) if weighted.is_learned else (op, [])
            made = _layer(weighted, bias, node.op, shared)(weighted.x)
        else:
            node.demand(op.type in OPERATIONS)
            made = OPERATIONS[op.type](node)
        known.update(zip((one.name for one in op.outputs), made if isinstance(made, list) else [made], strict=True))
    return keras.Model(pixels, layers.Identity(name=output, dtype="float32")(known[graph.output.name]), name="tfmill")


def _layer(weighted: Weighted, bias: list[np.ndarray], op: tf.Operation, shared: dict[bytes, Any]) -> keras.Layer:
    """A network that looks at several views of an image is in the graph once for each, and has one set of weights."""
    how = repr((op.type, weighted.kernel.shape, weighted.x.shape, _place(op))).encode()
    key = hashlib.sha256(b"".join([how, *(one.tobytes() for one in (weighted.kernel, *bias))])).digest()
    if key not in shared:
        shared[key] = layer = weighted.make(use_bias=bool(bias), trainable=weighted.is_learned)
        layer.build(weighted.x.shape)
        layer.set_weights([weighted.kernel, *bias])
    return shared[key]


def _place(op: tf.Operation) -> list[tuple[str, bytes]]:
    return sorted((name, value.SerializeToString()) for name, value in op.node_def.attr.items() if name[0] != "_")


def _with_bias(op: tf.Operation, known: dict[str, Any]) -> tuple[tf.Operation, list[np.ndarray]]:
    """The operation that adds a bias to this one's result, and that bias, if nothing else takes the result."""
    takers = [one for one in op.outputs[0].consumers() if one.type != "Shape"]
    if len(takers) == 1 and takers[0].type in ("BiasAdd", "AddV2"):
        bias = _by_channel(known.get(takers[0].inputs[1].name), op.outputs[0].shape[-1])
        if bias is not None:
            return takers[0], [bias]
    return op, []


def _by_channel(value: object, channels: int | None) -> np.ndarray | None:
    """If it is a learned number for each channel."""
    if not isinstance(value, Value) or not value.is_learned or value.each.ndim < 2:
        return None
    return value.each[0].ravel() if value.each[0].size == value.each.shape[-1] == channels else None


def _convolution(node: Node) -> Weighted | None:
    if not isinstance(node.inputs[1], Value):
        return None
    kernel, window = node[1], node.window() | {"dilation_rate": node.attr("dilations")[1:3]}
    *size, depth, filters = kernel.shape

    def make(**options: Any) -> keras.Layer:
        if node.op.type == "Conv2D":
            return layers.Conv2D(filters, size, groups=node.x.shape[-1] // depth, **window, **options)
        return layers.DepthwiseConv2D(size, depth_multiplier=filters, **window, **options)

    return Weighted(make, node.x, kernel, node.inputs[1].is_learned)


def _transposed_convolution(node: Node) -> Weighted:
    kernel, window = node[1], node.window()

    def make(**options: Any) -> keras.Layer:
        return layers.Conv2DTranspose(kernel.shape[2], kernel.shape[:2], **window, **options)

    return Weighted(make, node[2], kernel, node.inputs[1].is_learned)


def _dense(node: Node) -> Weighted | None:
    left, right = ("transpose_a", "transpose_b") if node.op.type == "MatMul" else ("adj_x", "adj_y")
    if not isinstance(node.inputs[1], Value) or node[1].ndim != 2 or node.attr(left):
        return None
    kernel = node[1].T if node.attr(right) else node[1]

    def make(**options: Any) -> keras.Layer:
        return layers.Dense(kernel.shape[1], dtype="float32", **options)

    return Weighted(make, node.x, kernel, node.inputs[1].is_learned)


def _scale(node: Node) -> Weighted | None:
    """What is left of a normalization layer."""
    x, factor = reversed(node.inputs) if isinstance(node.x, Value) else node.inputs
    if not x.shape or (kernel := _by_channel(factor, x.shape[-1])) is None or factor.each.ndim > len(x.shape) + 1:
        return None

    def make(use_bias: bool, **options: Any) -> keras.Layer:
        return layers.EinsumDense(
            "...c,c->...c", len(kernel), None, "c" if use_bias else None, dtype="float32", **options
        )

    return Weighted(make, x, kernel, True)


_WEIGHTED: dict[str, Callable[[Node], Weighted | None]] = {
    "Conv2D": _convolution,
    "DepthwiseConv2dNative": _convolution,
    "Conv2DBackpropInput": _transposed_convolution,
    "MatMul": _dense,
    "BatchMatMulV2": _dense,
    "Mul": _scale,
}
