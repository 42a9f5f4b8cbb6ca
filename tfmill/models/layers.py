"""Layers that the built-in models share."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from PIL import Image


class BatchNorm(keras.layers.Layer):
    """Batch normalization without a scale. Keras 3.15 builds its own from small operations, which on a CPU
    slows the whole step by a fifth; this one uses TensorFlow's fused kernel."""

    def __init__(self, momentum: float, **options: Any) -> None:
        super().__init__(**options)
        self.momentum = momentum

    def build(self, shape: tuple[int, ...]) -> None:
        def weight(name: str, initializer: str, trainable: bool) -> keras.Variable:
            return self.add_weight((shape[-1],), initializer, trainable=trainable, autocast=False, name=name)

        self.beta = weight("beta", "zeros", True)
        self.mean = weight("moving_mean", "zeros", False)
        self.variance = weight("moving_variance", "ones", False)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:  # a product and a sum, which TensorFlow and TFLite fold into the convolution
            scale = tf.math.rsqrt(self.variance + 1e-5)
            return x * tf.cast(scale, x.dtype) + tf.cast(self.beta - self.mean * scale, x.dtype)
        y, mean, variance = tf.compat.v1.nn.fused_batch_norm(x, tf.ones(self.beta.shape), self.beta, epsilon=1e-5)
        for moving, batch in ((self.mean, mean), (self.variance, variance)):
            moving.assign(self.momentum * moving + (1 - self.momentum) * batch)
        return y

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape


class Headed(keras.Model):
    """A body that gives a vector of features, and a linear head. Another run can take the body alone."""

    def __init__(self, body: keras.Layer, head: keras.Layer, width: int, factor: float = 1.0) -> None:
        super().__init__(autocast=False)
        self.body, self.head, self._factor = body, head, factor
        head.build((None, width))
        self.built = True

    def call(self, inputs: tf.Tensor, training: bool = False, in_full: bool = False) -> tf.Tensor:
        """The logits; or `in_full`, those and the features by name."""
        logits = self.head(features := self.body(inputs, training=training)) * self._factor
        return {"logits": logits, "features": features} if in_full else logits


def momentum_for(batch_size: int, steps: int) -> float:
    """Averages over about 500 examples or more, but over a quarter of a short run, so that the initial values fade."""
    return max(0.6, 1 - max(batch_size / 500, 4 / steps))


def resized(images: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
    """Bicubic and antialiased. As products with matrices, since TFLite and TF.js have no such operation."""
    _, height, width, channels = images.shape
    if (height, width) == tuple(size):
        return images
    planes = tf.reshape(tf.transpose(images, [0, 3, 1, 2]), [-1, width])
    planes = tf.transpose(tf.reshape(planes @ _stretching(width, size[1]), [-1, height, size[1]]), [0, 2, 1])
    planes = tf.reshape(planes, [-1, height]) @ _stretching(height, size[0])
    return tf.transpose(tf.reshape(planes, [-1, channels, size[1], size[0]]), [0, 3, 2, 1])


def _stretching(old: int, new: int) -> np.ndarray:
    return np.asarray(Image.fromarray(np.eye(old, dtype=np.float32)).resize((new, old), Image.Resampling.BICUBIC))
