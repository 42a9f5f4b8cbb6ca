"""The default network: the method of Keller Jordan's CIFAR-10 speed records, adapted to any image size."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.models import winograd
from tfmill.models.convnet_blocks import Activation, Block, Body, smooth
from tfmill.models.layers import Headed, momentum_for
from tfmill.models.muon import Muon
from tfmill.tasks.inputs.kinds import input_of
from tfmill.tasks.inputs.layout import Joined
from tfmill.tasks.learner import Context, ModelConfig


class Preset(NamedTuple):
    widths: tuple[int, ...]
    epochs: int
    batch_size: int
    fewest_steps: int  # small data gets more epochs until it has these
    shrunk: float  # the share of epochs on smaller images
    activation: Activation = tf.nn.relu
    rate: float = 0.12  # Muon's, for a batch of 250
    shifted_views: bool = False
    focus_from: int = 0
    focused_length: float = 1.0
    loss: str = "smoothed_crossentropy"  # for classes
    augment: tuple[str, ...] = ("flip", "shift")


class HeadConfig(NamedTuple):
    """How the head suits a target."""

    rate: float = 1.0  # of the head, against a classifier's: a loss that curves more needs less
    is_measuring: bool = False  # whether it also gets the features' means, which grow with a thing's size or number


PRESETS = {
    "quick": Preset((32, 64, 128), 2, 250, 150, 0.5),
    "standard": Preset((64, 128, 128), 7, 500, 300, 0.5),
    "best": Preset((64, 256, 256), 16, 400, 600, 0.45, smooth, rate=0.07, shifted_views=True),
}
# For many images in even classes, which overfit less. Later epochs pass over what is learned, so fewer do.
_MANY: dict[str, Any] = {"activation": smooth, "loss": "lightly_smoothed_crossentropy"}
FOCUSED = {
    "quick": PRESETS["quick"]._replace(rate=0.15, focus_from=1, focused_length=0.5, augment=("flip",), **_MANY),
    "standard": PRESETS["standard"]._replace(epochs=6, shrunk=0.67, rate=0.09, focus_from=2, **_MANY),
    "best": PRESETS["best"],
}
_BIAS_RATE, _HEAD_RATE = 0.053, 0.67  # for a loss summed over the batch
_LARGEST_GRID = 80  # the first layer strides until a side has at most this many positions
_WIDE = 256  # channels from which Winograd's method saves more than bfloat16 does
_WHITENED = 16  # directions kept of a patch; each gives two channels


_OF_A_CLASSIFIER = HeadConfig()


def design(context: Context[Joined], ending: HeadConfig = _OF_A_CLASSIFIER, may_focus: bool = False) -> ModelConfig:
    """A recipe that sets the number of epochs gets whole passes over the data, for which the usual presets are made."""
    presets = FOCUSED if may_focus and not context.settings.epochs else PRESETS
    preset, layout = presets[context.settings.preset], context.layout
    stride = math.ceil(max(layout.shape[:2]) / _LARGEST_GRID)
    grid = max(layout.shape[:2]) // stride
    widths = (32,) * (grid > 48) + preset.widths
    batch_size = context.batch_size(preset.batch_size // (4 if grid > 48 else 1))
    rate = preset.rate * (batch_size / 250) ** 0.4
    by_winograd = functools.partial(winograd.applies, context.device, context.static)
    epochs = context.epochs(preset.epochs, batch_size, preset.fewest_steps)
    momentum = momentum_for(batch_size, (context.settings.epochs or epochs) * context.steps_per_epoch(batch_size))

    may_shrink = layout.picture_bits() and not ending.is_measuring
    return ModelConfig(
        title=f"fast, widths {'-'.join(map(str, widths))}",
        build=lambda: _network(layout, widths, stride, momentum, preset.activation, by_winograd, ending),
        epochs=epochs,
        batch_size=batch_size,
        optimizer=lambda: Muon(rate, _BIAS_RATE * batch_size / rate, ending.rate * _HEAD_RATE * batch_size / rate),
        learning_rate=rate,
        schedule="linear",
        loss=preset.loss if layout.IS_EXCLUSIVE else "",
        augment=preset.augment,
        quick_in_float32=by_winograd() and max(widths) >= _WIDE,
        shrunk=preset.shrunk if min(layout.shape[:2]) // stride >= 24 and may_shrink else 0.0,
        shifted_views=preset.shifted_views and stride == 1 and min(layout.shape[:2]) >= 16,
        focus_from=preset.focus_from,
        focused_length=preset.focused_length,
        initialize=lambda network: _whiten(network.body.whiten, context),
    )


def _network(
    layout: Joined,
    widths: tuple[int, ...],
    stride: int,
    momentum: float,
    activation: Activation,
    by_winograd: Callable[[tf.Tensor], bool],
    ending: HeadConfig = _OF_A_CLASSIFIER,
) -> keras.Model:
    *sides, channels = layout.shape
    patch = [min(stride + 1, side) for side in sides]
    sides = [(side - size) // stride + 1 for side, size in zip(sides, patch, strict=True)]
    depth = 2 * min(_WHITENED, math.prod(patch) * channels)
    whiten = keras.layers.Conv2D(depth, patch, stride, use_bias=False, trainable=False, name="whiten")
    whiten.build((None, *layout.shape))
    blocks = []
    for width in widths:
        pool = [2 if side >= 6 else 1 for side in sides]
        sides = [side // size for side, size in zip(sides, pool, strict=True)]
        blocks += [Block(depth, width, pool, momentum, activation), Block(width, width, (1, 1), momentum, activation)]
        depth = width
    head = keras.layers.Dense(
        layout.outputs, use_bias=False, kernel_initializer=keras.initializers.RandomNormal(0, 1), dtype="float32"
    )
    body = Body(whiten, blocks, by_winograd, ending.is_measuring)
    return Headed(body, head, depth * (1 + ending.is_measuring), 1 / depth)


def _whiten(layer: keras.layers.Conv2D, context: Context[Joined]) -> None:
    *patch, filters = layer.kernel.shape
    given = input_of(context.layout)
    images = given.for_network(given.parse(context.train.sample(2000, 2**23).read()), context.constants)
    windows = tf.image.extract_patches(images, [1, *patch[:2], 1], [1, *layer.strides, 1], [1] * 4, "VALID")
    patches = windows.numpy().reshape(-1, math.prod(patch))
    values, vectors = np.linalg.eigh((patches.T @ patches).astype(np.float64) / len(patches))
    strongest = (vectors / np.sqrt(values.clip(0) + 5e-4))[:, ::-1][:, : filters // 2]
    layer.kernel.assign(np.concatenate([strongest, -strongest], 1).reshape(layer.kernel.shape).astype(np.float32))
