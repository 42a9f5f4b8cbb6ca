"""The restorers that `train.model` can name."""

import functools
import math
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import InputError
from tfmill.config.choices import FUNCTION
from tfmill.models.muon import MuonWithAdam
from tfmill.tasks.learner import Build, Context, ModelConfig
from tfmill.tasks.own_model import build_own
from tfmill.tasks.preprocessing import normalize, prepared
from tfmill.tasks.restoration import probes
from tfmill.tasks.restoration.layout import Pairs


class Preset(NamedTuple):
    width: int
    blocks: int  # of two convolutions
    steps: int
    muon_steps: int  # which reach what Adam does in `steps`, where that was measured
    muon_rate: float = 3e-3


PRESETS = {
    "quick": Preset(48, 3, 600, muon_steps=600),
    "standard": Preset(64, 4, 5500, muon_steps=2500),
    "best": Preset(64, 8, 16_000, muon_steps=16_000, muon_rate=2e-3),
}
PATCH = 48  # target pixels
_LONGEST_EPOCH = 500  # steps; large photos would otherwise make one epoch of hours
_MOST_GLOBAL_VALUES = 4096  # a whole-image layer has the square of this many weights
_GLOBAL_MUST_GAIN = 2  # times less squared error than a small filter


def patch_size(context: Context[Pairs]) -> tuple[int, int]:
    """In input pixels. The few images that are smaller get padded."""
    usual = PATCH // min(context.layout.scale, 2)
    height, width = (min(usual, int(np.quantile(context.train.column(side), 0.1))) for side in ("height", "width"))
    return height, width


def steps_per_epoch(context: Context[Pairs], patch: tuple[int, int], batch_size: int) -> int:
    pixels = (context.train.column("height") * context.train.column("width")).sum()
    return min(_LONGEST_EPOCH, math.ceil(pixels / math.prod(patch) / batch_size))


def common_size(context: Context[Pairs]) -> tuple[int, int] | None:
    """The images' size, if all have the same and it is small enough for a layer over the whole of it."""
    heights, widths = (np.unique(context.train.column(side)) for side in ("height", "width"))
    values = int(heights[0] * widths[0]) * context.layout.channels
    fits = len(heights) == len(widths) == 1 and values * context.layout.scale <= _MOST_GLOBAL_VALUES
    return (int(heights[0]), int(widths[0])) if fits else None


def pair(context: Context[Pairs], record: bytes) -> probes.Pair:
    """With the user's preprocessing applied to the whole input."""
    given, target = context.layout.decode(record)
    return np.asarray(prepared(given[None], context.constants))[0], target


def sampled(context: Context[Pairs], count: int) -> list[probes.Pair]:
    return [context.layout.decode(record) for record in context.train.sample(count, 2**26).read()]


def suitable(context: Context[Pairs]) -> str:
    if not common_size(context) or len(context.train) < 10:
        return "local"
    pairs = sampled(context, 10_000)
    local_error = probes.local_error(pairs[:200], context.layout.scale)
    return "global" if probes.best_ridge(*_rows(pairs))[1] * _GLOBAL_MUST_GAIN < local_error else "local"


def local(context: Context[Pairs]) -> ModelConfig:
    preset, layout = PRESETS[context.settings.preset], context.layout
    title = f"local, {2 * preset.blocks + 2} convolutions of width {preset.width}"
    build = functools.partial(Refiner, layout, preset)
    if context.settings.optimizer:
        return _design(context, title, build, preset.steps)
    return _design(context, title, build, preset.muon_steps, optimizer=MuonWithAdam, learning_rate=preset.muon_rate)


def global_map(context: Context[Pairs]) -> ModelConfig:
    """A linear map over the whole image, fitted by least squares, and then a small local network."""
    size, layout = common_size(context), context.layout
    if not size:
        raise InputError(f"train.model=global needs images of one size, with at most {_MOST_GLOBAL_VALUES:,} values.")
    shape = (size[0] * layout.scale, size[1] * layout.scale, layout.target_channels)

    def build() -> keras.Model:
        dense = keras.layers.Dense(math.prod(shape), trainable=False, dtype="float32", name="whole")
        flatten, reshape = keras.layers.Flatten(dtype="float32"), keras.layers.Reshape(shape, dtype="float32")
        refiner = Refiner(Pairs(shape[2], shape[2], 1), PRESETS["quick"])
        return keras.Sequential([keras.Input((*size, layout.channels)), flatten, dense, reshape, refiner])

    def initialize(network: keras.Model) -> None:
        pairs = [pair(context, record) for record in context.train.sample(20_000, 2**26).read()]
        inputs, outputs = (normalize(rows, context.constants).numpy() for rows in _rows(pairs))
        fitted = probes.linear_map(inputs, outputs, probes.best_ridge(inputs, outputs)[0])
        network.get_layer("whole").set_weights([part.astype(np.float32) for part in fitted])

    title, steps = "global, a whole-image layer and 8 convolutions", PRESETS[context.settings.preset].steps // 3
    return _design(context, title, build, steps, initialize=initialize, augment=(), size=size)


def custom(context: Context[Pairs]) -> ModelConfig:
    layout, reference = context.layout, str(context.settings.model)

    def build() -> keras.Model:
        patch, offered = patch_size(context), {"output_channels": layout.target_channels, "scale": layout.scale}
        trial = tf.zeros((2, *patch, layout.channels))
        model, outputs = build_own(reference, trial, input_shape=(None, None, layout.channels), **offered)
        if (made := outputs.shape[1:]) != (expected := (*(n * layout.scale for n in patch), layout.target_channels)):
            raise InputError(f"The model of {reference} turns {patch} images into {made}, not {expected}.")
        return model

    steps = PRESETS[context.settings.preset].steps
    return _design(context, reference, build, steps, learning_rate=1e-3, mixed_precision=False, augment=())


MODELS = {"local": local, "global": global_map, FUNCTION: custom}


def _design(context: Context[Pairs], title: str, build: Build, steps: int, **options: Any) -> ModelConfig:
    batch_size = context.asked_batch_size() or 16
    per_epoch = steps_per_epoch(context, options.get("size") or patch_size(context), batch_size)
    epochs = max(min(math.ceil(steps / per_epoch), context.by_preset(10, 40, 160)), math.ceil(200 / per_epoch))
    usual: dict[str, Any] = {"learning_rate": 2e-3, "loss": "mse", "augment": ("flip",)}
    return ModelConfig(title, build, epochs, batch_size, **usual | options)


def _rows(pairs: list[probes.Pair]) -> tuple[np.ndarray, np.ndarray]:
    inputs, outputs = (np.stack(side).reshape(len(pairs), -1).astype(np.float32) for side in zip(*pairs, strict=True))
    return inputs, outputs


class Refiner(keras.Model):
    """Adds a correction to the input. Unless it enlarges, it works at half resolution, which is four times cheaper."""

    def __init__(self, layout: Pairs, preset: Preset) -> None:
        super().__init__(autocast=False)
        self._scale, self._channels = layout.scale, (layout.channels, layout.target_channels)
        self._fold = 2 if layout.scale == 1 else 1

        def convolution(filters: int, **options: Any) -> keras.Layer:
            return keras.layers.Conv2D(filters, 3, padding="same", **options)

        self.first = keras.layers.Conv2D(preset.width, 3 * self._fold, self._fold, "same")
        self.opening = [convolution(preset.width, activation="relu") for _ in range(preset.blocks)]
        self.closing = [convolution(preset.width, kernel_initializer="zeros") for _ in range(preset.blocks)]
        self.last = convolution(layout.target_channels * (self._fold * layout.scale) ** 2, kernel_initializer="zeros")
        self(tf.zeros((1, 4, 4, layout.channels)))

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        height, width = tf.shape(inputs)[1], tf.shape(inputs)[2]
        x = inputs
        if self._fold > 1:
            x = tf.pad(x, [[0, 0], [0, height % 2], [0, width % 2], [0, 0]], "SYMMETRIC")
            # Only to tell TFLite the channels.
            x = tf.reshape(x, [-1, height + height % 2, width + width % 2, self._channels[0]])
        x = self.first(x)
        for opening, closing in zip(self.opening, self.closing, strict=True):
            x += closing(opening(x))
        correction = tf.nn.depth_to_space(tf.cast(self.last(x), tf.float32), self._fold * self._scale)
        if self._scale > 1:
            inputs = tf.image.resize(inputs, [height * self._scale, width * self._scale])
        start = inputs if self._channels[0] <= self._channels[1] else tf.reduce_mean(inputs, -1, keepdims=True)
        return start + correction[:, : height * self._scale, : width * self._scale]
