"""The models `linear` and `dense`, over the flattened input: baselines to hold a better model against."""

import math

import keras

from tfmill.models import window_pooling
from tfmill.models.estimator import AnyData
from tfmill.models.gradient_descent import ModelConfig
from tfmill.models.head_config import HeadConfig
from tfmill.models.layers import NetworkWithHead


def linear(data: AnyData, head: HeadConfig) -> ModelConfig:
    return _configure(data, head, "linear (logistic regression)" if head.is_exclusive else "linear", [])


def dense(data: AnyData, head: HeadConfig) -> ModelConfig:
    return _configure(data, head, "dense, 512 units", [512])


def _configure(data: AnyData, head: HeadConfig, title: str, hidden_widths: list[int]) -> ModelConfig:
    shape = data.modality.network_shape
    inputs = math.prod(shape)

    def build() -> keras.Model:
        hidden = [keras.layers.Dense(width, "relu") for width in hidden_widths]
        body = keras.Sequential([keras.Input(shape), keras.layers.Flatten(), *hidden])
        last = keras.layers.Dense(head.outputs, kernel_initializer="zeros")
        return NetworkWithHead(body, last, hidden_widths[-1] if hidden_widths else inputs)

    batch_size = data.batch_size(128)
    return ModelConfig(
        title,
        build,
        data.epochs(data.by_preset(3, 10, 30), batch_size, fewest_steps=300),
        batch_size,
        learning_rate=min(1e-2, 1 / inputs),  # Adam moves every weight by about this, and a logit sums them all
        mixed_precision=False,
        features_reveal_input=True,
        pooling=window_pooling.usual(head),
    )
