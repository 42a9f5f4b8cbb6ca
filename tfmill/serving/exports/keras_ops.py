"""TensorFlow's operations without weights, as Keras's own."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from keras import layers, ops

from tfmill.serving.exports.base import Lacking
from tfmill.serving.exports.probed import Value

Flow = Any  # a KerasTensor


class Node:
    """An operation, with a Flow or a Value for each of its inputs."""

    def __init__(self, op: tf.Operation, inputs: list[Any], pixels: Flow) -> None:
        self.op, self.inputs, self.pixels, self.x = op, inputs, pixels, inputs[0]

    def __getitem__(self, at: int) -> Any:
        """That input, as a Flow or in plain numbers."""
        if not isinstance(one := self.inputs[at], Value):
            return one
        self.demand(one.is_fixed)
        return one.each[0] if one.each[0].ndim and one.each.dtype.kind == "f" else one.each[0].tolist()

    def all(self) -> list[Any]:
        return [self[at] for at in range(len(self.inputs))]

    def attr(self, name: str) -> Any:
        return found.decode() if isinstance(found := self.op.get_attr(name), bytes) else found

    def demand(self, condition: object) -> None:
        if not condition:
            raise Lacking([f"{self.op.type} (in the form that this model uses)"])

    def window(self) -> dict[str, Any]:
        self.demand(self.attr("data_format") == "NHWC" and self.attr("padding") != "EXPLICIT")
        return {"strides": self.attr("strides")[1:3], "padding": self.attr("padding").lower(), "dtype": "float32"}

    def places(self, axis: int, times: int = 1, step: int = 1) -> Flow:
        """0, 1, ...: `times` of them for every `step` pixels of the input. Keras cannot store a shape that varies."""
        line = self.pixels[(0, *(slice(None, None, step) if at == axis else 0 for at in (1, 2, 3)))]
        return ops.cumsum(ops.repeat(ops.ones_like(line, "int32"), times)) - 1


def _plain(function: Callable[..., Flow]) -> Callable[[Node], Flow]:
    return lambda node: function(*node.all())


def _reduce(function: Callable[..., Flow]) -> Callable[[Node], Flow]:
    return lambda node: function(node.x, axis=np.ravel(node[1]).tolist(), keepdims=node.attr("keep_dims"))


def _pool(layer: Callable[..., Any]) -> Callable[[Node], Flow]:
    return lambda node: layer(node.attr("ksize")[1:3], **node.window())(node.x)


def _reshape(node: Node) -> Flow:
    before, after = node.inputs[1:]
    if np.array_equal(before.each, after.each):
        return node.x
    shape = [int(first) if first == second else -1 for first, second in after.each.T]
    node.demand(shape.count(-1) <= 1)
    return ops.reshape(node.x, tuple(shape))


def _slice(node: Node) -> Flow:
    x, index = node.x, list[Any]()
    for at, (begin, step) in enumerate(zip(node[1], node[3], strict=True)):
        masks = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
        from_start, to_end, is_rest, is_new, is_one = (node.attr(f"{mask}_mask") >> at & 1 for mask in masks)
        end = node.inputs[2].at(at)
        if not (end.is_fixed or is_one or to_end):  # cut to the input's size
            node.demand(at in (1, 2) and end.times_side(at) and index == [slice(None)] * at and (begin, step) == (0, 1))
            x, to_end = ops.take(x, node.places(at, end.times_side(at)), at), True
        part = slice(None if from_start else begin, None if to_end else int(end.each[0]), None if step == 1 else step)
        index.append(... if is_rest else None if is_new else begin if is_one else part)
    return x if all(one == slice(None) for one in index) else x[tuple(index)]


def _mirror_pad(node: Node) -> Flow:
    x, amounts, mode = node.x, node.inputs[1], node.attr("mode").lower()
    if amounts.is_fixed:
        return ops.pad(x, node[1], mode)
    for axis in (1, 2):  # to an even size
        node.demand(mode == "symmetric" and amounts.at(axis, 1).is_parity(axis) and amounts.each.sum() == 2)
        x = ops.take(x, ops.minimum(node.places(axis, 2, 2), ops.max(node.places(axis))), axis)
    return x


def _resize(method: str, node: Node) -> Flow:
    node.demand(node.attr("half_pixel_centers"))
    if node.inputs[1].is_fixed:
        return layers.Resizing(*node[1], method, dtype="float32")(node.x)
    node.demand(all(times := [node.inputs[1].at(axis - 1).times_side(axis) for axis in (1, 2)]))
    if method == "nearest":
        return ops.repeat(ops.repeat(node.x, times[0], 1), times[1], 2)
    # Keras 3.15's UpSampling2D fails in a graph whose sizes vary. Each pixel spreads as a tent, and the edge repeats.
    down, across = (np.maximum(0, 1 - abs((np.arange(3 * each) + 0.5) / each - 1.5)) for each in times)
    kernel = np.outer(down, across)[..., None, None] * np.eye(node.x.shape[-1])
    spread = _spread(ops.pad(node.x, [[0, 0], [1, 1], [1, 1], [0, 0]], "symmetric"), kernel, times)
    return layers.Cropping2D([2 * each for each in times], dtype="float32")(spread)


def _depth_to_space(node: Node) -> Flow:
    side, depth = node.attr("block_size"), node.x.shape[-1]
    return _spread(node.x, np.eye(depth).reshape(side, side, -1, depth), [side, side])


def _spread(x: Flow, kernel: np.ndarray, times: list[int]) -> Flow:
    *size, filters, _ = kernel.shape
    layer = layers.Conv2DTranspose(filters, size, times, use_bias=False, trainable=False, dtype="float32")
    spread = layer(x)
    layer.set_weights([kernel])
    return spread


def _matmul(node: Node, turned: tuple[str, str]) -> Flow:
    each = zip(node.all(), turned, strict=True)
    return ops.matmul(*(ops.swapaxes(one, -1, -2) if node.attr(name) else one for one, name in each))


def _squeeze(node: Node) -> Flow:
    return ops.squeeze(node.x, node.attr("squeeze_dims") or [at for at, n in enumerate(node.x.shape) if n == 1])


def _unpack(node: Node) -> list[Flow]:
    before = (slice(None),) * (node.attr("axis") % len(node.x.shape))
    return [node.x[(*before, at)] for at in range(node.attr("num"))]


def _split_by_sizes(node: Node) -> list[Flow]:
    node.demand(-1 not in node[1][:-1])
    return list(ops.split(node.x, np.cumsum(node[1][:-1]).tolist(), node[2]))


def _reverse(node: Node) -> Flow:
    return functools.reduce(ops.flip, node[1], node.x)


_SAME_NAME = "Abs Add Cos Elu Equal Erf Exp Floor Greater IsFinite Less Log Maximum Minimum Relu Relu6 Round Rsqrt"
_SAME_NAME += " Selu Sigmoid Sin Softmax Softplus Sqrt Square Tanh"
_OTHER_NAME = {
    "AddV2": ops.add,
    "BiasAdd": ops.add,
    "Sub": ops.subtract,
    "Mul": ops.multiply,
    "RealDiv": ops.divide,
    "Pow": ops.power,
    "Neg": ops.negative,
    "GreaterEqual": ops.greater_equal,
    "LessEqual": ops.less_equal,
    "SelectV2": ops.where,
    "ZerosLike": ops.zeros_like,
    "StopGradient": ops.stop_gradient,
    "ClipByValue": ops.clip,
    "Transpose": ops.transpose,
    "ExpandDims": ops.expand_dims,
    "Tile": ops.tile,
    "Pad": ops.pad,
    "PadV2": lambda x, amounts, value: ops.pad(x, amounts, constant_values=value),
    "Erfc": lambda x: 1 - ops.erf(x),
    "SquaredDifference": lambda a, b: ops.square(ops.subtract(a, b)),
    "AddN": lambda *parts: functools.reduce(ops.add, parts),
    "ConcatV2": lambda *parts: ops.concatenate(list(parts[:-1]), parts[-1]),
}
OPERATIONS: dict[str, Callable[[Node], Flow | list[Flow]]] = {
    **{name: _plain(getattr(ops, name.lower())) for name in _SAME_NAME.split()},
    **{name: _plain(function) for name, function in _OTHER_NAME.items()},
    **{name: _reduce(getattr(ops, name.lower())) for name in ("Max", "Mean", "Min", "Sum")},
    **dict.fromkeys(("Identity", "EnsureShape"), lambda node: node.x),
    "IdentityN": lambda node: node.inputs,
    "Cast": lambda node: ops.cast(node.x, node.attr("DstT").name),
    "LeakyRelu": lambda node: ops.leaky_relu(node.x, node.attr("alpha")),
    "MaxPool": _pool(layers.MaxPooling2D),
    "AvgPool": _pool(layers.AveragePooling2D),
    "MatMul": lambda node: _matmul(node, ("transpose_a", "transpose_b")),
    "BatchMatMulV2": lambda node: _matmul(node, ("adj_x", "adj_y")),
    "Einsum": lambda node: ops.einsum(node.attr("equation"), *node.all()),
    "Pack": lambda node: ops.stack(node.all(), node.attr("axis")),
    "Unpack": _unpack,
    "Split": lambda node: list(ops.split(node[1], node.attr("num_split"), node[0])),
    "SplitV": _split_by_sizes,
    "Squeeze": _squeeze,
    "Reshape": _reshape,
    "ReverseV2": _reverse,
    "StridedSlice": _slice,
    "MirrorPad": _mirror_pad,
    "ResizeBilinear": functools.partial(_resize, "bilinear"),
    "ResizeNearestNeighbor": functools.partial(_resize, "nearest"),
    "DepthToSpace": _depth_to_space,
}
