"""A small U-Net (Ronneberger et al., 2015). A frozen backbone's hints may join it where it is narrowest."""

import itertools
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfmill.models import transfer
from tfmill.models.labelled import Linear
from tfmill.models.layers import BatchNorm
from tfmill.tasks.segmentation import hints
from tfmill.tasks.serving import Network


class Unit(keras.Layer):
    """Convolution, batch norm and ReLU."""

    def __init__(self, depth: int, width: int, side: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.kernel = self.add_weight((side, side, depth, width), "he_normal", name="kernel")
        self.norm, self._stride = BatchNorm(0.9), stride
        self.norm.build((width,))
        self.built = True

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.nn.relu(self.norm(tf.nn.conv2d(x, self.kernel, self._stride, "SAME"), training=training))


class UNet(keras.Model):
    """Each of the four widths works at half the size of the one before. It enlarges by DepthToSpace, which XLA has."""

    def __init__(
        self,
        channels: int,
        widths: Sequence[int],
        classes: int,
        body: transfer.Body | None = None,
        head: Linear | None = None,
    ) -> None:
        super().__init__(autocast=False)
        self.body, deepest = body, widths[-1]
        if body and head:
            body.trainable = False
            self.joining = Unit(len(head.bias), deepest, 5)
            # The regression is no weight of ours, or a warm start would bring back one that other data gave.
            self._hint: Network = lambda x: hints.of_grid(body(x, with_grid=True)[1], head, x.shape[1:])
        self.down = [Unit(before, width, 4, 2) for before, width in itertools.pairwise((channels, *widths))]
        self.across = [Unit(width, width) for width in widths[1:-1]]
        self.middle = [Unit(deepest, deepest) for _ in range(3)]
        self.up = [Unit(below, 4 * width, 1) for width, below in itertools.pairwise(widths)]
        self.merging = [Unit(width, width) for width in widths[:-1]]
        self.head = keras.layers.Conv2D(4 * classes, 1)
        self.head.build((None, None, None, widths[0]))
        self.built = True

    def call(self, images: tf.Tensor, training: bool = False, maps: Any = None) -> tf.Tensor:
        """`maps` are the hints for just these pixels, if they have been computed already."""
        x, skipped = images, []
        for level, down in enumerate(self.down):
            x = down(x, training=training)
            x = x + self.across[level - 1](x, training=training) if 0 < level <= len(self.across) else x
            skipped.append(x)
        if self.body:
            x += self.joining(self._hint(images) if maps is None else maps, training=training)
        for unit in self.middle:
            x += unit(x, training=training)
        for up, merging, skip in zip(self.up[::-1], self.merging[::-1], skipped[-2::-1], strict=True):
            x = merging(tf.nn.depth_to_space(up(x, training=training), 2) + skip, training=training)
        return tf.nn.depth_to_space(self.head(x), 2)
