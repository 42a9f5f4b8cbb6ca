"""The transcribers that `train.model` can name. Each maps (spectrograms, frames) to logits at half the frame rate."""

import functools
from typing import Any

import keras
import tensorflow as tf

from tfmill.base import InputError
from tfmill.config.choices import FUNCTION
from tfmill.modalities.audio import audio_codec
from tfmill.tasks.learner import Build, Context, ModelConfig
from tfmill.tasks.own_model import Adapted, build_own
from tfmill.tasks.transcription.layout import STRIDE, Clips, output_frames

_DILATIONS = (1, 2, 4, 8, 1)  # together they see 1.3 seconds


def convolutions(context: Context[Clips]) -> ModelConfig:
    width, repeats = context.by_preset((96, 1), (128, 1), (192, 2))
    title = f"convolutions, {len(_DILATIONS) * repeats + 1} of width {width}"
    build = functools.partial(Listener, width, _DILATIONS * repeats, _symbols(context))
    return _design(context, title, build, learning_rate=3e-3, augment=("mask",))


def custom(context: Context[Clips]) -> ModelConfig:
    reference, symbols = str(context.settings.model), _symbols(context)

    def build() -> keras.Model:
        trial = tf.zeros((2, 41, audio_codec.BANDS))
        model, outputs = build_own(reference, trial, input_shape=(None, audio_codec.BANDS), num_classes=symbols)
        if outputs.shape[1:] != (21, symbols):
            raise InputError(
                f"The model of {reference} turns 41 frames into {outputs.shape[1:]}, and (21, {symbols}) logits were "
                "expected: stride once by 2, with padding='same'."
            )
        return Adapted(model, lambda run, inputs: run(inputs[0]))  # without the lengths

    return _design(context, reference, build)


MODELS = {"convolutions": convolutions, FUNCTION: custom}


def _symbols(context: Context[Clips]) -> int:
    return len(context.constants["alphabet"]) + 1


def _design(context: Context[Clips], title: str, build: Build, **options: Any) -> ModelConfig:
    batch_size = context.batch_size(32 if context.train.column("seconds").mean() < 2 else 8)
    epochs = context.epochs(context.by_preset(10, 40, 80), batch_size, context.by_preset(400, 1000, 2000))
    return ModelConfig(title, build, epochs, batch_size, mixed_precision=False, **options)


class Listener(keras.Model):
    """Frames past a clip's end are zeroed before every convolution, so padding never reaches the result."""

    def __init__(self, width: int, dilations: tuple[int, ...], symbols: int) -> None:
        super().__init__()
        self.first = keras.layers.Conv1D(width, 5, STRIDE)
        self.norms = [keras.layers.LayerNormalization() for _ in dilations]
        self.blocks = [
            keras.layers.Conv1D(width, 5, padding="same", dilation_rate=d, activation="relu") for d in dilations
        ]
        self.last_norm = keras.layers.LayerNormalization()
        self.last = keras.layers.Dense(symbols, kernel_initializer="zeros")
        self((tf.zeros((1, 8, audio_codec.BANDS)), tf.constant([8])))

    def call(self, inputs: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        spectrograms, frames = inputs
        x = self.first(tf.pad(spectrograms, [[0, 0], [2, 2], [0, 0]]))  # "same" would shift with the padded length
        mask = tf.sequence_mask(output_frames(frames), tf.shape(x)[1], x.dtype)[..., None]
        for norm, block in zip(self.norms, self.blocks, strict=True):
            x += block(norm(x) * mask)
        return self.last(self.last_norm(x))
