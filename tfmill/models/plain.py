"""Models over the flattened input: baselines to hold a better model against."""

import math

import keras

from tfmill.models.layers import Headed
from tfmill.tasks.inputs.layout import Joined
from tfmill.tasks.learner import Context, ModelConfig


def linear(context: Context[Joined]) -> ModelConfig:
    return _design(context, "linear" + " (logistic regression)" * context.layout.IS_EXCLUSIVE, [])


def dense(context: Context[Joined]) -> ModelConfig:
    return _design(context, "dense, 512 units", [512])


def _design(context: Context[Joined], title: str, hidden: list[int]) -> ModelConfig:
    layout, batch_size = context.layout, context.batch_size(128)
    inputs = math.prod(layout.shape)

    def build() -> keras.Model:
        layers = [keras.layers.Dense(width, "relu") for width in hidden]
        body = keras.Sequential([keras.Input(layout.shape), keras.layers.Flatten(), *layers])
        head = keras.layers.Dense(layout.outputs, kernel_initializer="zeros")
        return Headed(body, head, [inputs, *hidden][-1])

    epochs = context.epochs(context.by_preset(3, 10, 30), batch_size, 300)
    # Adam moves every weight by about the rate, so a sum over more pixels needs a smaller one.
    rate = min(1e-2, 1 / inputs)
    return ModelConfig(
        title, build, epochs, batch_size, learning_rate=rate, mixed_precision=False, features_show_input=True
    )
