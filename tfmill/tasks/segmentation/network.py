"""A decoder on a feature pyramid, for a pretrained backbone."""

from typing import Any

import tensorflow as tf

from tfmill.models.dense.pyramid import FINE_WIDTH, STEM_WIDTH, STRIDE, Head, PyramidNetwork
from tfmill.models.layers import ConvUnit
from tfmill.models.transfer import BackboneBody

_LAST_STRIDE = STRIDE // 2


class Segmenter(PyramidNetwork):
    """From normalized images of whole cells to logits of the same size. It upsamples by DepthToSpace, which XLA has."""

    def __init__(self, channels: int, classes: int, body: BackboneBody, depth: int) -> None:
        super().__init__(channels, body, depth)
        self.last_up = ConvUnit(FINE_WIDTH, 4 * STEM_WIDTH, side=1)
        self.last_merging = ConvUnit(STEM_WIDTH, STEM_WIDTH)
        self.head = Head(STEM_WIDTH, _LAST_STRIDE**2 * classes)
        self.built = True

    def call(
        self, images: tf.Tensor, training: bool = False, features: Any = None, saves_memory: bool = False
    ) -> tf.Tensor:
        """The arguments are those of `levels`."""
        if not self.flip_axes:
            return self._one_view(images, training, features, saves_memory)
        axes = [1 + axis for axis in self.flip_axes]
        views = tf.concat([images, tf.reverse(images, axes)], 0)
        plain, flipped = tf.split(self._one_view(views, training, None, saves_memory), 2)
        return (plain + tf.reverse(flipped, axes)) / 2

    def _one_view(self, images: tf.Tensor, training: bool, features: Any, saves_memory: bool) -> tf.Tensor:
        stem, fine = self.levels(images, training, features, saves_memory)
        x = stem + tf.nn.depth_to_space(self.last_up(fine, training=training), 2)
        return tf.nn.depth_to_space(self.head(self.last_merging(x, training=training)), _LAST_STRIDE)
