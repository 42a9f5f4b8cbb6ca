"""A small U-Net (Ronneberger et al., 2015). Coarse logits from a frozen backbone may join it at its bottleneck."""

import itertools
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfmill.modalities.image.grid_spec import CELL
from tfmill.models.layers import ConvUnit, resize
from tfmill.models.ridge import Linear
from tfmill.models.transfer import BackboneBody


class UNet(keras.Model):
    """From batch x height x width x channels to logits of the same size. It upsamples by DepthToSpace, which XLA has.

    Args:
        channels: Of the input.
        widths: Of its four levels, each at half the resolution of the one before.
        classes: How many logits each pixel gets.
        body: A frozen backbone, if coarse logits are to join.
        coarse_head: The linear map from that backbone's features to the coarse logits.
    """

    def __init__(
        self,
        channels: int,
        widths: Sequence[int],
        classes: int,
        body: BackboneBody | None = None,
        coarse_head: Linear | None = None,
    ) -> None:
        super().__init__(autocast=False)
        deepest = widths[-1]
        self.body = body
        if body and coarse_head:
            body.trainable = False
            self.joining = ConvUnit(len(coarse_head.bias), deepest, side=5)
            # The head is no weight of ours, or a warm start would bring back one that other data gave.
            self._coarse_logits: Any = lambda x: coarse_logits(body(x, with_map=True).map, coarse_head, x.shape[1:])
        steps_down = itertools.pairwise((channels, *widths))
        self.down = [ConvUnit(depth, width, side=4, stride=2) for depth, width in steps_down]
        self.across = [ConvUnit(width, width) for width in widths[1:-1]]
        self.middle = [ConvUnit(deepest, deepest) for _ in range(3)]
        self.up = [ConvUnit(below, 4 * width, side=1) for width, below in itertools.pairwise(widths)]
        self.merging = [ConvUnit(width, width) for width in widths[:-1]]
        self.head = keras.layers.Conv2D(4 * classes, 1)
        self.head.build((None, None, None, widths[0]))
        self.built = True

    def call(self, images: tf.Tensor, training: bool = False, coarse: Any = None) -> tf.Tensor:
        """`coarse` are the coarse logits for just these pixels, if they have been computed already."""
        x = images
        skips = []
        for level, down in enumerate(self.down):
            x = down(x, training=training)
            if 0 < level <= len(self.across):
                x = x + self.across[level - 1](x, training=training)
            skips.append(x)
        if self.body:
            x += self.joining(self._coarse_logits(images) if coarse is None else coarse, training=training)
        for unit in self.middle:
            x += unit(x, training=training)
        for up, merging, skip in zip(self.up[::-1], self.merging[::-1], skips[-2::-1], strict=True):
            x = merging(tf.nn.depth_to_space(up(x, training=training), 2) + skip, training=training)
        return tf.nn.depth_to_space(self.head(x), 2)


def coarse_logits(feature_map: tf.Tensor, head: Linear, shape: tuple[int, ...]) -> tf.Tensor:
    """Applies the head to each cell of a backbone's map, and resizes that to the bottleneck for images of `shape`."""
    logits = tf.reshape(feature_map, [-1, feature_map.shape[-1]]) @ head.kernel + head.bias
    grid = tf.reshape(logits, [-1, *feature_map.shape[1:3], len(head.bias)])
    return resize(grid, (shape[0] // CELL, shape[1] // CELL))
