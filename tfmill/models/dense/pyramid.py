"""A small feature pyramid, which a pretrained backbone's features may join.

A backbone's cells tell what is there, and are too coarse for small objects and for exact edges. So a few convolutions
of the pixels add finer levels, as in ViT-Adapter (Chen et al., 2023).
"""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfmill.modalities.image.grid_spec import CELL
from tfmill.models.dense.tiling import Tiling
from tfmill.models.layers import ConvUnit
from tfmill.models.transfer import BackboneBody

STRIDE = CELL // 2  # pixels from one place of `Levels.fine` to the next
STEM_WIDTH = 32
FINE_WIDTH = 64
_WIDTH = 128


class Levels(NamedTuple):
    """Both are batch x rows x columns x width."""

    stem: tf.Tensor  # of the pixels alone, at half the `STRIDE`
    fine: tf.Tensor  # of everything


class Head(keras.Layer):
    """A linear map at each place.

    Its kernel is a matrix, so that Adam trains it. Muon would take it if it had as many outputs as inputs, and
    magnify the slight differences between the pixels of a place until a mask is a pattern of dots.
    """

    def __init__(self, depth: int, outputs: int, spread: float = 0, bias: float = 0, **options: Any) -> None:
        super().__init__(**options)
        self.kernel = self.add_weight((depth, outputs), keras.initializers.RandomNormal(stddev=spread), name="kernel")
        self.bias = self.add_weight((outputs,), keras.initializers.Constant(bias), name="bias")
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(
            tf.nn.conv2d(x, tf.reshape(self.kernel, [1, 1, *self.kernel.shape]), 1, "VALID"), self.bias
        )


class PyramidNetwork(keras.Model):
    """A task's network adds its heads. The backbone's weights come first, which is where its optimizer expects them.

    Args:
        channels: Of the input.
        body: A pretrained backbone that takes one tile, if there is to be one.
        depth: Of its feature map.

    Attributes:
        flip_axes: Those of the second view that is averaged with the first (test-time augmentation); none for one view.
    """

    def __init__(self, channels: int, body: BackboneBody | None, depth: int) -> None:
        super().__init__(autocast=False)
        self.flip_axes: tuple[int, ...] = ()
        self.body = body
        if body:
            self.projection = ConvUnit(depth, _WIDTH, side=1)
        self.stem = [
            ConvUnit(channels, STEM_WIDTH, side=4, stride=4),
            ConvUnit(STEM_WIDTH, FINE_WIDTH, side=4, stride=2),
        ]
        self.down = [ConvUnit(width, _WIDTH, side=2, stride=2) for width in (FINE_WIDTH, _WIDTH)]
        self.across = [ConvUnit(_WIDTH, _WIDTH) for _ in range(2)]
        self.bottom = [ConvUnit(_WIDTH, _WIDTH) for _ in range(3)]
        self.up = [ConvUnit(_WIDTH, 4 * width, side=1) for width in (_WIDTH, FINE_WIDTH)]
        self.merging = [ConvUnit(FINE_WIDTH, FINE_WIDTH) for _ in range(2)]

    def levels(self, images: tf.Tensor, training: bool, features: Any, saves_memory: bool) -> Levels:
        """Runs the pyramid.

        Args:
            images: A batch of normalized images, tiles or patches, whose sides are whole cells.
            training: Whether batch norm and the backbone are being trained.
            features: The backbone's map of these images, if it has been computed already.
            saves_memory: Whether the backbone gets a few tiles at a time, in a loop that not every format can hold.
        """
        stem = self.stem[0](tf.cast(images, self.compute_dtype), training=training)
        fine = self.stem[1](stem, training=training)
        middle = self.down[0](fine, training=training)
        if self.body:
            if features is None:
                features = Tiling(images.shape[1:3]).map_of(self.body, images, training, saves_memory)
            middle += self.projection(features, training=training)
        middle += self.across[0](middle, training=training)

        coarse = self.down[1](padded_to(middle, 2), training=training)
        for unit in self.bottom:
            coarse += unit(coarse, training=training)

        _, rows, columns, _ = middle.shape
        middle += tf.nn.depth_to_space(self.up[0](coarse, training=training), 2)[:, :rows, :columns]
        middle += self.across[1](middle, training=training)
        fine += tf.nn.depth_to_space(self.up[1](middle, training=training), 2)
        for unit in self.merging:
            fine = unit(fine, training=training)
        return Levels(stem, fine)


def padded_to(x: tf.Tensor, multiple: int) -> tf.Tensor:
    """With zeros below and to the right."""
    below, right = (-side % multiple for side in x.shape[1:3])
    return tf.pad(x, [[0, 0], [0, below], [0, right], [0, 0]]) if below or right else x
