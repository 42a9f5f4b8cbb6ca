"""A fully convolutional network that adds a correction to its input, in the manner of EDSR (Lim et al., 2017)."""

from typing import Any

import keras
import tensorflow as tf


class ResidualNet(keras.Model):
    """Unless it enlarges, it works at half the resolution, which is four times cheaper.

    Args:
        channels: Of the input.
        target_channels: Of the output.
        scale: How many times it enlarges each side.
        width: Of the convolutions.
        blocks: How many residual blocks of two convolutions it has.
    """

    def __init__(self, channels: int, target_channels: int, scale: int, width: int, blocks: int) -> None:
        super().__init__(autocast=False)
        self._channels = channels
        self._target_channels = target_channels
        self._scale = scale
        self._stride = 2 if scale == 1 else 1

        def convolution(filters: int, **options: Any) -> keras.Layer:
            return keras.layers.Conv2D(filters, 3, padding="same", **options)

        self.first = keras.layers.Conv2D(width, 3 * self._stride, self._stride, "same")
        self.opening = [convolution(width, activation="relu") for _ in range(blocks)]
        self.closing = [convolution(width, kernel_initializer="zeros") for _ in range(blocks)]
        self.last = convolution(target_channels * (self._stride * scale) ** 2, kernel_initializer="zeros")
        self(tf.zeros((1, 4, 4, channels)))

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        height = tf.shape(inputs)[1]
        width = tf.shape(inputs)[2]
        x = inputs
        if self._stride > 1:
            x = tf.pad(x, [[0, 0], [0, height % 2], [0, width % 2], [0, 0]], "SYMMETRIC")
            x = tf.reshape(x, [-1, height + height % 2, width + width % 2, self._channels])  # tells TFLite the channels
        x = self.first(x)
        for opening, closing in zip(self.opening, self.closing, strict=True):
            x += closing(opening(x))
        correction = tf.nn.depth_to_space(tf.cast(self.last(x), tf.float32), self._stride * self._scale)
        if self._scale > 1:
            inputs = tf.image.resize(inputs, [height * self._scale, width * self._scale])
        if self._channels > self._target_channels:
            inputs = tf.reduce_mean(inputs, -1, keepdims=True)
        return inputs + correction[:, : height * self._scale, : width * self._scale]
