"""Translates TensorFlow's operations without weights into `keras.ops` and stock layers.

Keras cannot store a shape that varies. Where the graph computes one from the input's size, the translation finds
another way to the same result, and refuses the forms for which it has none.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from keras import layers, ops

from tfmill.serving.exports.base import UnsupportedOperations
from tfmill.serving.exports.frozen_graph import StaticValue

KerasTensor = Any  # Keras ships no types

_SPATIAL_AXES = (1, 2)  # height and width
_ALL = slice(None)


class Node:
    """An operation of the graph that is being translated.

    Attributes:
        op: The operation.
        operands: A KerasTensor or a StaticValue for each of its inputs.
        input: The first operand.
    """

    def __init__(self, op: tf.Operation, operands: list[Any], model_input: KerasTensor) -> None:
        self.op = op
        self.operands = operands
        self.input = operands[0]
        self._model_input = model_input

    def argument(self, position: int) -> Any:
        """An operand as Keras takes it: a KerasTensor, an array of floats, or else plain Python numbers."""
        operand = self.operands[position]
        if not isinstance(operand, StaticValue):
            return operand
        self.require(operand.is_constant)
        is_float_array = operand.first.ndim > 0 and operand.first.dtype.kind == "f"
        return operand.first if is_float_array else operand.first.tolist()

    def arguments(self) -> list[Any]:
        return [self.argument(position) for position in range(len(self.operands))]

    def attribute(self, name: str) -> Any:
        value = self.op.get_attr(name)
        return value.decode() if isinstance(value, bytes) else value

    def require(self, condition: object) -> None:
        """Refuses the operation unless the condition holds."""
        if not condition:
            raise UnsupportedOperations([f"{self.op.type} (in the form that this model uses)"])

    def window_options(self) -> dict[str, Any]:
        """The options of the Keras layer for a convolution or a pooling."""
        padding = self.attribute("padding")
        self.require(self.attribute("data_format") == "NHWC" and padding != "EXPLICIT")
        return {"strides": self.attribute("strides")[1:3], "padding": padding.lower(), "dtype": "float32"}

    def positions(self, axis: int, repeats: int = 1, step: int = 1) -> KerasTensor:
        """The range 0, 1, ..., with `repeats` entries for every `step` pixels of the model's input along an axis."""
        index: list[int | slice] = [0, 0, 0, 0]
        index[axis] = slice(None, None, step)
        line_of_pixels = self._model_input[tuple(index)]
        ones = ops.repeat(ops.ones_like(line_of_pixels, "int32"), repeats)
        return ops.cumsum(ones) - 1


Translation = Callable[[Node], KerasTensor | list[KerasTensor]]


def matmul_transposes(node: Node) -> tuple[bool, bool]:
    """Whether a MatMul or a BatchMatMulV2 transposes its left operand, and its right one."""
    left, right = ("transpose_a", "transpose_b") if node.op.type == "MatMul" else ("adj_x", "adj_y")
    return node.attribute(left), node.attribute(right)


def _direct(function: Callable[..., KerasTensor]) -> Translation:
    """For a Keras function that takes the operation's operands as they are."""
    return lambda node: function(*node.arguments())


def _reduction(function: Callable[..., KerasTensor]) -> Translation:
    def translate(node: Node) -> KerasTensor:
        axes = np.ravel(node.argument(1)).tolist()
        return function(node.input, axis=axes, keepdims=node.attribute("keep_dims"))

    return translate


def _pooling(layer_class: Callable[..., Any]) -> Translation:
    def translate(node: Node) -> KerasTensor:
        layer = layer_class(node.attribute("ksize")[1:3], **node.window_options())
        return layer(node.input)

    return translate


def _reshape(node: Node) -> KerasTensor:
    x, shape_before, shape_after = node.operands
    if np.array_equal(shape_before.trials, shape_after.trials):
        return x
    shape = [int(first) if first == second else -1 for first, second in shape_after.trials.T]
    node.require(shape.count(-1) <= 1)
    return ops.reshape(x, tuple(shape))


def _strided_slice(node: Node) -> KerasTensor:
    x = node.input
    index: list[Any] = []
    for position, (begin, step) in enumerate(zip(node.argument(1), node.argument(3), strict=True)):
        masks = _slice_masks(node, position)
        end = node.operands[2].element(position)
        is_to_end = "end" in masks
        if not (end.is_constant or is_to_end or "shrink_axis" in masks):
            # The end varies. That can be translated if it crops to a multiple of the input's size.
            node.require(position in _SPATIAL_AXES and (begin, step) == (0, 1))
            factor = end.multiple_of_input(position)
            node.require(factor and all(earlier == _ALL for earlier in index))
            x = ops.take(x, node.positions(position, repeats=factor), position)
            is_to_end = True

        if "ellipsis" in masks:
            index.append(...)
        elif "new_axis" in masks:
            index.append(None)
        elif "shrink_axis" in masks:
            index.append(begin)
        else:
            start = None if "begin" in masks else begin
            stop = None if is_to_end else int(end.first)
            index.append(slice(start, stop, None if step == 1 else step))
    if all(entry == _ALL for entry in index):
        return x
    return x[tuple(index)]


def _slice_masks(node: Node, position: int) -> set[str]:
    """The bit masks of a StridedSlice that are set for one entry of its index."""
    names = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    return {name for name in names if node.attribute(f"{name}_mask") & (1 << position)}


def _mirror_pad(node: Node) -> KerasTensor:
    x, paddings = node.operands
    mode = node.attribute("mode").lower()
    if paddings.is_constant:
        return ops.pad(x, node.argument(1), mode)
    # Paddings that vary can be translated if they only repeat the last row and column to make the size even.
    node.require(mode == "symmetric" and paddings.trials.sum() == len(_SPATIAL_AXES))
    for axis in _SPATIAL_AXES:
        node.require(paddings.element(axis, 1).is_parity_of_input(axis))
        even_positions = node.positions(axis, repeats=2, step=2)
        last_position = ops.max(node.positions(axis))
        x = ops.take(x, ops.minimum(even_positions, last_position), axis)
    return x


def _resize(method: str, node: Node) -> KerasTensor:
    x, size = node.operands
    node.require(node.attribute("half_pixel_centers"))
    if size.is_constant:
        height, width = node.argument(1)
        return layers.Resizing(height, width, method, dtype="float32")(x)
    factors = [size.element(position).multiple_of_input(axis) for position, axis in enumerate(_SPATIAL_AXES)]
    node.require(all(factors))
    if method == "nearest":
        return ops.repeat(ops.repeat(x, factors[0], axis=1), factors[1], axis=2)
    return _upsample_bilinear(x, factors)


def _upsample_bilinear(x: KerasTensor, factors: list[int]) -> KerasTensor:
    """As a transposed convolution, since Keras 3.15's UpSampling2D fails in a graph whose sizes vary.

    Each pixel spreads as a triangle that reaches to its neighbours' centres, and the edge repeats.
    """
    vertical, horizontal = (_triangle(factor) for factor in factors)
    kernel = np.outer(vertical, horizontal)[..., None, None] * np.eye(x.shape[-1])
    padded = ops.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "symmetric")
    upsampled = _fixed_transposed_convolution(padded, kernel, factors)
    # On each side, one input pixel comes from the padding and one from the kernel's overhang.
    return layers.Cropping2D([2 * factor for factor in factors], dtype="float32")(upsampled)


def _triangle(factor: int) -> np.ndarray:
    """The bilinear weights of the middle one of three input pixels, at the output pixels that cover the three."""
    centres = (np.arange(3 * factor) + 0.5) / factor
    weights: np.ndarray = np.maximum(0, 1 - abs(centres - 1.5))
    return weights


def _depth_to_space(node: Node) -> KerasTensor:
    block_size = node.attribute("block_size")
    channels = node.input.shape[-1]
    kernel = np.eye(channels).reshape(block_size, block_size, -1, channels)
    return _fixed_transposed_convolution(node.input, kernel, [block_size, block_size])


def _fixed_transposed_convolution(x: KerasTensor, kernel: np.ndarray, strides: list[int]) -> KerasTensor:
    *kernel_size, filters, _ = kernel.shape
    layer = layers.Conv2DTranspose(filters, kernel_size, strides, use_bias=False, trainable=False, dtype="float32")
    result = layer(x)  # this builds the layer
    layer.set_weights([kernel])
    return result


def _matmul(node: Node) -> KerasTensor:
    left, right = node.arguments()
    transposes_left, transposes_right = matmul_transposes(node)
    if transposes_left:
        left = ops.swapaxes(left, -1, -2)
    if transposes_right:
        right = ops.swapaxes(right, -1, -2)
    return ops.matmul(left, right)


def _squeeze(node: Node) -> KerasTensor:
    axes = node.attribute("squeeze_dims") or [axis for axis, size in enumerate(node.input.shape) if size == 1]
    return ops.squeeze(node.input, axes)


def _unpack(node: Node) -> list[KerasTensor]:
    axis = node.attribute("axis") % len(node.input.shape)
    leading_axes = (_ALL,) * axis
    return [node.input[(*leading_axes, index)] for index in range(node.attribute("num"))]


def _split_evenly(node: Node) -> list[KerasTensor]:
    axis, x = node.arguments()
    return list(ops.split(x, node.attribute("num_split"), axis))


def _split_by_sizes(node: Node) -> list[KerasTensor]:
    x, sizes, axis = node.arguments()
    node.require(-1 not in sizes[:-1])
    return list(ops.split(x, np.cumsum(sizes[:-1]).tolist(), axis))


def _reverse(node: Node) -> KerasTensor:
    x = node.input
    for axis in node.argument(1):
        x = ops.flip(x, axis)
    return x


# The operations whose Keras function has the same name in lower case, and the same arguments.
_SAME_NAME = """
    Abs Add Cos Elu Equal Erf Exp Floor Greater IsFinite Less Log Maximum Minimum Relu Relu6 Round Rsqrt
    Selu Sigmoid Sin Softmax Softplus Sqrt Square Tanh
""".split()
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
    "PadV2": lambda x, paddings, value: ops.pad(x, paddings, constant_values=value),
    "Erfc": lambda x: 1 - ops.erf(x),
    "SquaredDifference": lambda x, y: ops.square(ops.subtract(x, y)),
    "AddN": lambda *terms: functools.reduce(ops.add, terms),
    "ConcatV2": lambda *parts_and_axis: ops.concatenate(list(parts_and_axis[:-1]), parts_and_axis[-1]),
}

# By the operation's type.
TRANSLATIONS: dict[str, Translation] = {
    **{name: _direct(getattr(ops, name.lower())) for name in _SAME_NAME},
    **{name: _direct(function) for name, function in _OTHER_NAME.items()},
    "Max": _reduction(ops.max),
    "Mean": _reduction(ops.mean),
    "Min": _reduction(ops.min),
    "Sum": _reduction(ops.sum),
    "Identity": lambda node: node.input,
    "EnsureShape": lambda node: node.input,
    "IdentityN": lambda node: node.operands,
    "Cast": lambda node: ops.cast(node.input, node.attribute("DstT").name),
    "LeakyRelu": lambda node: ops.leaky_relu(node.input, node.attribute("alpha")),
    "MaxPool": _pooling(layers.MaxPooling2D),
    "AvgPool": _pooling(layers.AveragePooling2D),
    "MatMul": _matmul,
    "BatchMatMulV2": _matmul,
    "Einsum": lambda node: ops.einsum(node.attribute("equation"), *node.arguments()),
    "Pack": lambda node: ops.stack(node.arguments(), node.attribute("axis")),
    "Unpack": _unpack,
    "Split": _split_evenly,
    "SplitV": _split_by_sizes,
    "Squeeze": _squeeze,
    "Reshape": _reshape,
    "ReverseV2": _reverse,
    "StridedSlice": _strided_slice,
    "MirrorPad": _mirror_pad,
    "ResizeBilinear": functools.partial(_resize, "bilinear"),
    "ResizeNearestNeighbor": functools.partial(_resize, "nearest"),
    "DepthToSpace": _depth_to_space,
}
