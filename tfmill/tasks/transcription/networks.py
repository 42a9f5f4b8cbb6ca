"""The networks that are trained from scratch. Each maps (spectrograms, frames) to logits at half the rate."""

import dataclasses
import functools

import keras
import tensorflow as tf

from tfmill.base import InputError
from tfmill.config.choices import FUNCTION
from tfmill.modalities.audio.audio_codec import BANDS
from tfmill.models import user_model
from tfmill.models.estimator import AnyData
from tfmill.models.gradient_descent import Build, ModelConfig
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.tasks.transcription.target import STRIDE, output_frames

_DILATIONS = (1, 2, 4, 8, 1)  # together they see 1.3 seconds
_TRIAL_FRAMES = 41


class DilatedConvNet(keras.Model):
    """Residual 1D convolutions. Frames past a clip's end are zeroed before each, so padding changes no result."""

    def __init__(self, first: keras.Layer, width: int, dilations: tuple[int, ...], symbols: int) -> None:
        super().__init__()
        self.first = first
        self.norms = [keras.layers.LayerNormalization() for _ in dilations]
        self.blocks = [
            keras.layers.Conv1D(width, 5, padding="same", dilation_rate=dilation, activation="relu")
            for dilation in dilations
        ]
        self.last_norm = keras.layers.LayerNormalization()
        self.last = keras.layers.Dense(symbols, kernel_initializer="zeros")

    def convolve(self, x: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """From the output of `first` to the logits."""
        is_in_clip = tf.expand_dims(tf.sequence_mask(lengths, tf.shape(x)[1], x.dtype), 2)
        for norm, block in zip(self.norms, self.blocks, strict=True):
            x += block(norm(x) * is_in_clip)
        return self.last(self.last_norm(x))


class SpectrogramNet(DilatedConvNet):
    def __init__(self, width: int, dilations: tuple[int, ...], symbols: int) -> None:
        super().__init__(keras.layers.Conv1D(width, 5, STRIDE), width, dilations, symbols)
        self((tf.zeros((1, 8, BANDS)), tf.constant([8])))

    def call(self, inputs: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        spectrograms, frames = inputs
        x = self.first(tf.pad(spectrograms, [[0, 0], [2, 2], [0, 0]]))  # "same" would shift with the padded length
        return self.convolve(x, output_frames(frames))


def configure(data: AnyData) -> ModelConfig:
    return NETWORKS[data.settings.model_choice or "convolutions"](data)


def _convolutions(data: AnyData) -> ModelConfig:
    width = data.by_preset(96, 128, 192)
    dilations = _DILATIONS * data.by_preset(1, 1, 2)
    title = f"convolutions, {len(dilations) + 1} of width {width}"
    config = _config(data, title, functools.partial(SpectrogramNet, width, dilations, _symbols(data)))
    return dataclasses.replace(config, learning_rate=3e-3, augment=("mask",))


def _users_model(data: AnyData) -> ModelConfig:
    reference = str(data.settings.model)
    symbols = _symbols(data)

    def build() -> keras.Model:
        trial_input = tf.zeros((2, _TRIAL_FRAMES, BANDS))
        model, outputs = user_model.build_and_try(
            reference, trial_input, input_shape=(None, BANDS), num_classes=symbols
        )
        expected = (output_frames(_TRIAL_FRAMES), symbols)
        if outputs.shape[1:] != expected:
            raise InputError(
                f"The model of {reference} turns {_TRIAL_FRAMES} frames into {outputs.shape[1:]}, and {expected} "
                "logits were expected: stride once by 2, with padding='same'."
            )
        return user_model.Adapter(model, lambda run, inputs: run(inputs[0]))  # without the lengths

    return _config(data, reference, build)


NETWORKS = {"convolutions": _convolutions, FUNCTION: _users_model}


def _symbols(data: AnyData) -> int:
    """The characters, and CTC's blank."""
    return len(data.constants.alphabet) + 1


def _config(data: AnyData, title: str, build: Build) -> ModelConfig:
    batch_size = data.batch_size(32 if data.train.column("seconds").mean() < 2 else 8)
    epochs = data.epochs(data.by_preset(10, 40, 80), batch_size, data.by_preset(400, 1000, 2000))
    params = PostprocessParams(alphabet=data.constants.alphabet, weights_only=True)
    return ModelConfig(title, build, epochs, batch_size, mixed_precision=False, params=params)
