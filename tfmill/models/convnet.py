"""The model `fast`: the method of Keller Jordan's CIFAR-10 speed records (airbench), adapted to any input size.

A fixed whitening convolution is followed by a few blocks, global pooling and a linear head. Muon trains it.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.modalities import windows
from tfmill.models import window_pooling, winograd
from tfmill.models.convnet_blocks import Activation, Block, Body, quick_gelu
from tfmill.models.estimator import AnyData
from tfmill.models.gradient_descent import ModelConfig
from tfmill.models.head_config import HeadConfig
from tfmill.models.layers import NetworkWithHead, batch_norm_momentum
from tfmill.models.muon import Muon


class Preset(NamedTuple):
    widths: tuple[int, ...]
    epochs: int
    batch_size: int
    fewest_steps: int  # small data gets more epochs until it has these
    low_resolution_fraction: float
    activation: Activation = tf.nn.relu
    learning_rate: float = 0.12  # Muon's, for a batch of 250
    test_time_shift: bool = False
    hard_examples_from: int = 0
    hard_epoch_fraction: float = 1.0
    loss: str = "smoothed_crossentropy"  # for classes
    augment: tuple[str, ...] = ("flip", "shift")


PRESETS = {
    "quick": Preset((32, 64, 128), epochs=2, batch_size=250, fewest_steps=150, low_resolution_fraction=0.5),
    "standard": Preset((64, 128, 128), epochs=7, batch_size=500, fewest_steps=300, low_resolution_fraction=0.5),
    "best": Preset(
        (64, 256, 256),
        epochs=16,
        batch_size=400,
        fewest_steps=600,
        low_resolution_fraction=0.45,
        activation=quick_gelu,
        learning_rate=0.07,
        test_time_shift=True,
    ),
}
# For many examples in even classes, which overfit less. Later epochs pass over what is learned, so fewer do.
HARD_EXAMPLE_PRESETS = {
    "quick": PRESETS["quick"]._replace(
        activation=quick_gelu,
        loss="lightly_smoothed_crossentropy",
        learning_rate=0.15,
        hard_examples_from=1,
        hard_epoch_fraction=0.5,
        augment=("flip",),
    ),
    "standard": PRESETS["standard"]._replace(
        activation=quick_gelu,
        loss="lightly_smoothed_crossentropy",
        learning_rate=0.09,
        hard_examples_from=2,
        epochs=6,
        low_resolution_fraction=0.67,
    ),
    "best": PRESETS["best"],
}
_BIAS_LEARNING_RATE = 0.053  # this and the next are for a loss that is summed over the batch
_HEAD_LEARNING_RATE = 0.67
_LARGEST_GRID = 80  # the first layer strides until a side has at most this many positions
_LARGE_GRID = 48  # beyond which the network gets one more stage, and smaller batches
_WINOGRAD_BEATS_BFLOAT16 = 256  # channels
_WHITENING_EXAMPLES = 500  # each gives hundreds of patches, for a covariance of a few dozen values
_WHITENED_DIRECTIONS = 16  # that are kept of a patch; each gives two channels


def configure(data: AnyData, head: HeadConfig, may_sample_hard_examples: bool = False) -> ModelConfig:
    """A recipe that sets the number of epochs gets whole passes over the data, for which the usual presets are made."""
    presets = HARD_EXAMPLE_PRESETS if may_sample_hard_examples and not data.settings.epochs else PRESETS
    preset = presets[data.settings.preset]
    shape = data.modality.network_shape
    short_side, long_side = sorted(shape[:2])
    stride = math.ceil(long_side / _LARGEST_GRID)
    is_large = long_side // stride > _LARGE_GRID
    widths = (32, *preset.widths) if is_large else preset.widths

    batch_size = data.batch_size(preset.batch_size // 4 if is_large else preset.batch_size)
    epochs = data.epochs(preset.epochs, batch_size, preset.fewest_steps)
    momentum = batch_norm_momentum(batch_size, (data.settings.epochs or epochs) * data.steps_per_epoch(batch_size))
    rate = preset.learning_rate * (batch_size / 250) ** 0.4
    bias_factor = _BIAS_LEARNING_RATE * batch_size / rate
    head_factor = head.learning_rate_factor * _HEAD_LEARNING_RATE * batch_size / rate

    uses_winograd = functools.partial(winograd.applies, data.runtime.device, data.runtime.compiles)
    fuses = preset.activation is not tf.nn.relu and _may_compile_kernels(data)
    may_shrink = data.modality.CAN_RESIZE and not head.measures and short_side // stride >= 24
    shifts_at_test_time = preset.test_time_shift and stride == 1 and short_side >= 16
    return ModelConfig(
        title=f"fast, widths {'-'.join(map(str, widths))}",
        build=lambda: build(shape, head, widths, stride, momentum, preset.activation, uses_winograd, fuses),
        epochs=epochs,
        batch_size=batch_size,
        optimizer=lambda: Muon(rate, bias_factor, head_factor),
        learning_rate=rate,
        schedule="linear",
        loss=preset.loss if head.is_exclusive else "",
        augment=preset.augment,
        initialize=lambda network: _fit_whitening(network.body.whiten, data),
        fast_in_float32=uses_winograd() and max(widths) >= _WINOGRAD_BEATS_BFLOAT16,
        low_resolution_fraction=preset.low_resolution_fraction if may_shrink else 0.0,
        test_time_augmentations=frozenset({"flip", "shift"} if shifts_at_test_time else {"flip"}),
        hard_examples_from=preset.hard_examples_from,
        hard_epoch_fraction=preset.hard_epoch_fraction,
        pooling=window_pooling.peaks_and_means if head.measures else window_pooling.peaks,
    )


def build(
    shape: tuple[int, int, int],
    head: HeadConfig,
    widths: tuple[int, ...],
    stride: int,
    momentum: float,
    activation: Activation,
    uses_winograd: Callable[[tf.Tensor], bool],
    fuses: bool = False,
) -> keras.Model:
    """The untrained network. Each width makes a stage of two blocks, of which the first pools."""
    *sides, channels = shape
    patch = [min(stride + 1, side) for side in sides]
    sides = [(side - size) // stride + 1 for side, size in zip(sides, patch, strict=True)]
    depth = 2 * min(_WHITENED_DIRECTIONS, math.prod(patch) * channels)
    whiten = keras.layers.Conv2D(depth, patch, stride, use_bias=False, trainable=False, name="whiten")
    whiten.build((None, *shape))
    blocks = []
    for width in widths:
        pool = [2 if side >= 6 else 1 for side in sides]
        sides = [side // size for side, size in zip(sides, pool, strict=True)]
        blocks.append(Block(depth, width, pool, momentum, activation, fuses))
        blocks.append(Block(width, width, (1, 1), momentum, activation, fuses))
        depth = width
    dense = keras.layers.Dense(
        head.outputs, use_bias=False, kernel_initializer=keras.initializers.RandomNormal(0, 1), dtype="float32"
    )
    body = Body(whiten, blocks, uses_winograd, with_means=head.measures)
    return NetworkWithHead(body, dense, 2 * depth if head.measures else depth, logit_scale=1 / depth)


def _may_compile_kernels(data: AnyData) -> bool:
    """On a CPU, unless the recipe has its own wish about XLA or about graphs."""
    return data.runtime.device == "CPU" and data.settings.xla is None and not data.settings.eager


def _fit_whitening(layer: keras.layers.Conv2D, data: AnyData) -> None:
    """Sets the filters to the strongest principal components of the training patches, whitened, with both signs."""
    *patch_shape, filters = layer.kernel.shape
    modality = data.modality
    inputs = modality.network_input(
        modality.parse(data.train.sample(_WHITENING_EXAMPLES, 2**23).read()), data.constants
    )
    sizes = [1, *patch_shape[:2], 1]
    grids = tf.image.extract_patches(windows.rows(inputs), sizes, [1, *layer.strides, 1], [1] * 4, "VALID")
    patches = grids.numpy().reshape(-1, math.prod(patch_shape))
    variances, directions = np.linalg.eigh((patches.T @ patches).astype(np.float64) / len(patches))
    whitened = directions / np.sqrt(variances.clip(0) + 5e-4)
    strongest = whitened[:, ::-1][:, : filters // 2]
    layer.kernel.assign(np.concatenate([strongest, -strongest], 1).reshape(layer.kernel.shape).astype(np.float32))
