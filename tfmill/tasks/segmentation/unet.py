"""A small U-Net (Ronneberger et al., 2015)."""

import itertools
from collections.abc import Sequence

import keras
import tensorflow as tf

from tfmill.models.layers import ConvUnit


class UNet(keras.Model):
    """From batch x height x width x channels to logits of the same size. It upsamples by DepthToSpace, which XLA has.

    Args:
        channels: Of the input.
        widths: Of its four levels, each at half the resolution of the one before.
        classes: How many logits each pixel gets.
    """

    def __init__(self, channels: int, widths: Sequence[int], classes: int) -> None:
        super().__init__(autocast=False)
        deepest = widths[-1]
        steps_down = itertools.pairwise((channels, *widths))
        self.down = [ConvUnit(depth, width, side=4, stride=2) for depth, width in steps_down]
        self.across = [ConvUnit(width, width) for width in widths[1:-1]]
        self.middle = [ConvUnit(deepest, deepest) for _ in range(3)]
        self.up = [ConvUnit(below, 4 * width, side=1) for width, below in itertools.pairwise(widths)]
        self.merging = [ConvUnit(width, width) for width in widths[:-1]]
        self.head = keras.layers.Conv2D(4 * classes, 1)
        self.head.build((None, None, None, widths[0]))
        self.built = True

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = images
        skips = []
        for level, down in enumerate(self.down):
            x = down(x, training=training)
            if 0 < level <= len(self.across):
                x = x + self.across[level - 1](x, training=training)
            skips.append(x)
        for unit in self.middle:
            x += unit(x, training=training)
        for up, merging, skip in zip(self.up[::-1], self.merging[::-1], skips[-2::-1], strict=True):
            x = merging(tf.nn.depth_to_space(up(x, training=training), 2) + skip, training=training)
        return tf.nn.depth_to_space(self.head(x), 2)
