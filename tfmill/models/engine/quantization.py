"""Makes a transformer's dense layers compute in int8. All else stays in floats.

A few of a transformer's activations dwarf the rest, and with one scale for them all it predicts at random. So each
token gets a scale of its own as the model runs. Before that, each channel is centred, and a part of its size is moved
into the weights (SmoothQuant; Xiao et al., 2023). Only that part is calibrated, and nothing is ever clipped, so
synthetic inputs will do: an engine is the same for all data.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfmill.workarounds.openvino_import import openvino

ops = openvino.opset13
_LEVELS = 127  # on each side of 0
_NARROWEST = 64  # channels; a smaller product costs less than quantizing its input


def dense_layers(model: Any) -> list[Any]:
    """The products of tokens with constant weights that add a bias. Resizing is a product too, and adds none."""
    products = [node for node in model.get_ordered_ops() if node.get_type_name() == "MatMul"]
    return [product for product in products if _is_dense_layer(product)]


def with_moments(model: Any) -> Any:
    """A copy of the model whose first output is followed by what `quantize` is calibrated on.

    That is, for each of its `dense_layers`, each input channel's mean and then its mean square.
    """
    model = model.clone()
    outputs = [model.get_results()[0].input_value(0)]
    for layer in dense_layers(model):
        tokens = layer.input_value(0)
        outputs += [
            ops.reduce_mean(power, _axis(0), True).output(0) for power in (tokens, ops.multiply(tokens, tokens))
        ]
    return openvino.Model(outputs, model.get_parameters())


def quantize(model: Any, moments: Sequence[np.ndarray], attends_in_bfloat16: bool) -> Any:
    """A copy of the model with its `dense_layers` in int8.

    Args:
        model: In float32.
        moments: The further outputs of `with_moments`, with a row for each of a few inputs.
        attends_in_bfloat16: Whether attention's own two products, which have no weights, are made in bfloat16.
    """
    model = model.clone()
    for layer, means, squares in zip(dense_layers(model), moments[::2], moments[1::2], strict=True):
        mean = means.mean(0)
        deviation = np.sqrt(np.maximum(squares.mean(0) - mean**2, 0))
        layer.output(0).replace(_in_int8(layer, mean, deviation).output(0))
    if attends_in_bfloat16:
        for softmax in [node for node in model.get_ordered_ops() if node.get_type_name() == "Softmax"]:
            _attend_in_bfloat16(softmax)
    return model


def _is_dense_layer(product: Any) -> bool:
    weights = product.input_value(1)
    return (
        weights.get_node().get_type_name() == "Constant"
        and len(weights.shape) == len(product.output(0).partial_shape) == 2
        and min(weights.shape) >= _NARROWEST
        and not any(product.get_attributes().values())  # which say what it transposes
        and [user.get_type_name() for user in _users(product)] == ["Add"]
    )


def _in_int8(layer: Any, mean: np.ndarray, deviation: np.ndarray) -> Any:
    kernel = layer.input_value(1).get_node().data
    smoothing = np.sqrt((deviation + 1e-3) / (np.sqrt(np.einsum("ij,ij->i", kernel, kernel) / kernel.shape[1]) + 1e-6))
    smoothed_kernel = kernel * smoothing[:, None]
    kernel_scales = np.abs(smoothed_kernel).max(0, keepdims=True) / _LEVELS + 1e-12
    whole_numbers = ops.constant(np.round(smoothed_kernel / kernel_scales).astype(np.int8))
    # OpenVINO knows these forms, a scaled constant and a FakeQuantize, and multiplies their whole numbers.
    weights = ops.multiply(ops.convert(whole_numbers, "f32"), _floats(kernel_scales))

    tokens = ops.multiply(ops.subtract(layer.input_value(0), _floats(mean)), _floats(1 / smoothing))
    token_scales = ops.add(ops.reduce_max(ops.abs(tokens), _axis(1), True), _floats(1e-6))
    within_one = ops.multiply(tokens, ops.divide(_floats(1), token_scales))
    lowest, highest = _floats(-(_LEVELS + 1) / _LEVELS), _floats(1)
    rounded = ops.fake_quantize(within_one, lowest, highest, lowest, highest, 2 * _LEVELS + 2)
    product = ops.multiply(ops.matmul(rounded, weights, False, False), token_scales)
    return ops.add(product, _floats(mean @ kernel))


def _attend_in_bfloat16(softmax: Any) -> None:
    scores = softmax.input_value(0).get_node()
    attended, *others = _users(softmax)
    if others or {scores.get_type_name(), attended.get_type_name()} != {"MatMul"}:
        return
    query, key, value = (ops.convert(part, "bf16") for part in (*scores.input_values(), attended.input_value(1)))
    weights = ops.softmax(ops.matmul(query, key, **scores.get_attributes()), **softmax.get_attributes())
    result = ops.matmul(weights, value, **attended.get_attributes())
    attended.output(0).replace(ops.convert(result, "f32").output(0))


def _users(node: Any) -> list[Any]:
    return [port.get_node() for port in node.output(0).get_target_inputs()]


def _floats(values: Any) -> Any:
    return ops.constant(np.asarray(values, np.float32))


def _axis(number: int) -> Any:
    return ops.constant(np.array([number]))
