"""The detector: an anchor-free head on a small feature pyramid, which a pretrained backbone's features may join.

A backbone's cells tell what is there, and are too coarse for small objects and for exact edges. So a few convolutions
of the pixels add a finer level, as in ViT-Adapter (Chen et al., 2023).
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfmill.modalities.bounded_ops import in_pieces
from tfmill.modalities.image import flipping
from tfmill.modalities.image.grid_spec import CELL
from tfmill.models.layers import ConvUnit
from tfmill.models.transfer import BackboneBody
from tfmill.tasks.detection.tiling import Tiling

STRIDE = CELL // 2  # pixels from one place of the output to the next
_FINE_WIDTH = 64
_WIDTH = 128
_FIRST_SCORE = 0.01  # of every class everywhere, lest the background's loss swamp the first steps
_LARGEST_LOG = 7.0  # of a distance in cells
_TILES_AT_ONCE = 4


class DenseOutputs(NamedTuple):
    """What the detector says of each place. Both are batch x rows x columns x something, in float32."""

    logits: tf.Tensor  # by class: whether an object's centre is here
    distances: tf.Tensor  # in pixels, from the place's centre to that object's left, top, right and bottom edge

    def flipped(self, axes: Sequence[int]) -> "DenseOutputs":
        """The outputs for the images flipped along these axes, of which 0 runs from top to bottom."""
        left, top, right, bottom = tf.unstack(self.distances, 4, -1)
        if flipping.HORIZONTAL in axes:
            left, right = right, left
        if flipping.VERTICAL in axes:
            top, bottom = bottom, top
        parts = (self.logits, tf.stack([left, top, right, bottom], -1))
        return DenseOutputs(*(tf.reverse(part, [1 + axis for axis in axes]) for part in parts))


class Detector(keras.Model):
    """From normalized images to `DenseOutputs`.

    Args:
        channels: Of the input.
        classes: How many there are.
        body: A pretrained backbone that takes one tile, if there is to be one.
        depth: Of its feature map.

    Attributes:
        flip_axes: Those of the second view that is averaged with the first (test-time augmentation); none for one view.
    """

    def __init__(self, channels: int, classes: int, body: BackboneBody | None = None, depth: int = 0) -> None:
        super().__init__(autocast=False)
        self.flip_axes: tuple[int, ...] = ()
        self.body = body
        if body:
            self.projection = ConvUnit(depth, _WIDTH, side=1)
        self.stem = [ConvUnit(channels, 32, side=4, stride=4), ConvUnit(32, _FINE_WIDTH, side=4, stride=2)]
        self.down = [ConvUnit(width, _WIDTH, side=2, stride=2) for width in (_FINE_WIDTH, _WIDTH)]
        self.across = [ConvUnit(_WIDTH, _WIDTH) for _ in range(2)]
        self.bottom = [ConvUnit(_WIDTH, _WIDTH) for _ in range(3)]
        self.up = [ConvUnit(_WIDTH, 4 * width, side=1) for width in (_WIDTH, _FINE_WIDTH)]
        self.merging = [ConvUnit(_FINE_WIDTH, _FINE_WIDTH) for _ in range(2)]
        # The classes come last, where a warm start expects the weights that change with them.
        self.box_head = _head(4, bias=0.5)
        self.class_head = _head(classes, bias=math.log(_FIRST_SCORE / (1 - _FIRST_SCORE)))
        self.built = True

    def call(
        self, images: tf.Tensor, training: bool = False, features: Any = None, saves_memory: bool = False
    ) -> DenseOutputs:
        """Runs the network.

        Args:
            images: A batch of whole images, or of tiles.
            training: Whether batch norm and the backbone are being trained.
            features: The backbone's map of these images, if it has been computed already.
            saves_memory: Whether the backbone gets a few tiles at a time, in a loop that not every format can hold.
        """
        images = _padded_to(images, CELL)
        if not self.flip_axes:
            return self._one_view(images, training, features, saves_memory)
        views = tf.concat([images, tf.reverse(images, [1 + axis for axis in self.flip_axes])], 0)
        halves = (tf.split(part, 2) for part in self._one_view(views, training, None, saves_memory))
        plain, flipped = map(DenseOutputs._make, zip(*halves, strict=True))
        pairs = zip(plain, flipped.flipped(self.flip_axes), strict=True)
        return DenseOutputs(*((first + second) / 2 for first, second in pairs))

    def _one_view(self, images: tf.Tensor, training: bool, features: Any, saves_memory: bool) -> DenseOutputs:
        fine = tf.cast(images, self.compute_dtype)
        for unit in self.stem:
            fine = unit(fine, training=training)
        middle = self.down[0](fine, training=training)
        if self.body:
            features = self._features(images, training, saves_memory) if features is None else features
            middle += self.projection(features, training=training)
        middle += self.across[0](middle, training=training)

        coarse = self.down[1](_padded_to(middle, 2), training=training)
        for unit in self.bottom:
            coarse += unit(coarse, training=training)

        _, rows, columns, _ = middle.shape
        middle += tf.nn.depth_to_space(self.up[0](coarse, training=training), 2)[:, :rows, :columns]
        middle += self.across[1](middle, training=training)
        fine += tf.nn.depth_to_space(self.up[1](middle, training=training), 2)
        for unit in self.merging:
            fine = unit(fine, training=training)
        # An object that is smaller than a place need not cover the place's centre, so a distance may be negative.
        distances = CELL * tf.exp(tf.minimum(self.box_head(fine), _LARGEST_LOG)) - STRIDE / 2
        return DenseOutputs(self.class_head(fine), distances)

    def _features(self, images: tf.Tensor, training: bool, saves_memory: bool) -> tf.Tensor:
        body = self.body
        assert body
        tiling = Tiling(images.shape[1:3])

        def map_of(tiles: tf.Tensor) -> tf.Tensor:
            return body(tiles, training=training, with_map=True).map

        if not saves_memory:
            return tiling.join(map_of(tiling.cut(images)))
        maps = in_pieces(map_of, tiling.cut(images), _TILES_AT_ONCE, tf.float32)
        return tiling.join(tf.ensure_shape(maps, [None, *tiling.grid, self.projection.kernel.shape[2]]))


def _head(outputs: int, bias: float) -> keras.Layer:
    head = keras.layers.Conv2D(
        outputs,
        1,
        kernel_initializer=keras.initializers.RandomNormal(stddev=0.01),
        bias_initializer=keras.initializers.Constant(bias),
        dtype="float32",
    )
    head.build((None, None, None, _FINE_WIDTH))
    return head


def _padded_to(x: tf.Tensor, multiple: int) -> tf.Tensor:
    below, right = (-side % multiple for side in x.shape[1:3])
    return tf.pad(x, [[0, 0], [0, below], [0, right], [0, 0]]) if below or right else x
