"""The restoration networks that `train.model` can name."""

import dataclasses
import functools
import math
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import InputError
from tfmill.config.choices import FUNCTION
from tfmill.models import user_model
from tfmill.models.estimator import AnyData
from tfmill.models.gradient_descent import Build, ModelConfig
from tfmill.models.muon import MuonWithAdam
from tfmill.models.residual_net import ResidualNet
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.tasks.restoration import linear_fits, objective


class Preset(NamedTuple):
    width: int
    blocks: int  # of two convolutions
    steps: int
    muon_steps: int  # which reach what Adam does in `steps`, where that was measured
    muon_learning_rate: float = 3e-3


PRESETS = {
    "quick": Preset(48, 3, steps=600, muon_steps=600),
    "standard": Preset(64, 4, steps=5500, muon_steps=2500),
    "best": Preset(64, 8, steps=16_000, muon_steps=16_000, muon_learning_rate=2e-3),
}
_MOST_GLOBAL_VALUES = 4096  # a whole-image layer has the square of this many weights
_GLOBAL_MUST_GAIN = 2  # times less squared error than a small filter


def configure(data: AnyData) -> ModelConfig:
    return NETWORKS[data.settings.model_choice or suggest(data)](data)


def suggest(data: AnyData) -> str:
    """The model for `auto`: global if a linear map of the whole image does far better than a small filter."""
    if not _common_size(data) or len(data.train) < 10:
        return "local"
    pairs = objective.sample_pairs(data, 10_000)
    filter_error = linear_fits.filter_error(pairs[:200], data.spec.input.scale)
    _, global_error = linear_fits.best_penalty(*linear_fits.as_rows(pairs))
    return "global" if global_error * _GLOBAL_MUST_GAIN < filter_error else "local"


def _local(data: AnyData) -> ModelConfig:
    preset = PRESETS[data.settings.preset]
    spec = data.spec.input
    title = f"local, {2 * preset.blocks + 2} convolutions of width {preset.width}"
    build = functools.partial(ResidualNet, spec.channels, spec.target_channels, spec.scale, preset.width, preset.blocks)
    if data.settings.optimizer:
        return _config(data, title, build, preset.steps)
    config = _config(data, title, build, preset.muon_steps)
    return dataclasses.replace(config, optimizer=MuonWithAdam, learning_rate=preset.muon_learning_rate)


def _global(data: AnyData) -> ModelConfig:
    """A linear map over the whole image, fitted by ridge regression, and then a small local network."""
    size = _common_size(data)
    if not size:
        raise InputError(f"train.model=global needs images of one size, with at most {_MOST_GLOBAL_VALUES:,} values.")
    spec = data.spec.input
    target_shape = (size[0] * spec.scale, size[1] * spec.scale, spec.target_channels)

    def build() -> keras.Model:
        whole = keras.layers.Dense(math.prod(target_shape), trainable=False, dtype="float32", name="whole")
        small = PRESETS["quick"]
        local = ResidualNet(spec.target_channels, spec.target_channels, 1, small.width, small.blocks)
        flatten = keras.layers.Flatten(dtype="float32")
        reshape = keras.layers.Reshape(target_shape, dtype="float32")
        return keras.Sequential([keras.Input((*size, spec.channels)), flatten, whole, reshape, local])

    def fit_linear_map(network: keras.Model) -> None:
        pairs = [objective.preprocessed_pair(data, record) for record in data.train.sample(20_000, 2**26).read()]
        inputs, targets = (data.constants.normalize(rows).numpy() for rows in linear_fits.as_rows(pairs))
        penalty, _ = linear_fits.best_penalty(inputs, targets)
        network.get_layer("whole").set_weights(list(linear_fits.linear_map(inputs, targets, penalty).in_float32()))

    title = "global, a whole-image layer and 8 convolutions"
    config = _config(data, title, build, PRESETS[data.settings.preset].steps // 3, size)
    return dataclasses.replace(config, initialize=fit_linear_map, augment=())


def _users_model(data: AnyData) -> ModelConfig:
    spec = data.spec.input
    reference = str(data.settings.model)

    def build() -> keras.Model:
        patch = objective.patch_size(data)
        model, outputs = user_model.build_and_try(
            reference,
            tf.zeros((2, *patch, spec.channels)),
            input_shape=(None, None, spec.channels),
            output_channels=spec.target_channels,
            scale=spec.scale,
        )
        expected = (patch[0] * spec.scale, patch[1] * spec.scale, spec.target_channels)
        if outputs.shape[1:] != expected:
            raise InputError(f"The model of {reference} turns {patch} images into {outputs.shape[1:]}, not {expected}.")
        return model

    config = _config(data, reference, build, PRESETS[data.settings.preset].steps)
    return dataclasses.replace(config, learning_rate=1e-3, mixed_precision=False, augment=())


NETWORKS = {"local": _local, "global": _global, FUNCTION: _users_model}


def _config(data: AnyData, title: str, build: Build, steps: int, size: tuple[int, int] | None = None) -> ModelConfig:
    """`size` is the only one that the network takes, if it is not fully convolutional."""
    batch_size = data.requested_batch_size() or 16
    per_epoch = objective.steps_per_epoch(data, size or objective.patch_size(data), batch_size)
    epochs = max(min(math.ceil(steps / per_epoch), data.by_preset(10, 40, 160)), math.ceil(200 / per_epoch))
    params = PostprocessParams(size=size)
    return ModelConfig(
        title, build, epochs, batch_size, learning_rate=2e-3, loss="mse", augment=("flip",), params=params
    )


def _common_size(data: AnyData) -> tuple[int, int] | None:
    """The images' size, if all have the same and it is small enough for a layer over the whole of it."""
    heights = np.unique(data.train.column("height"))
    widths = np.unique(data.train.column("width"))
    values = int(heights[0] * widths[0]) * data.spec.input.channels * data.spec.input.scale
    if len(heights) == len(widths) == 1 and values <= _MOST_GLOBAL_VALUES:
        return int(heights[0]), int(widths[0])
    return None
