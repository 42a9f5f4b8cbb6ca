"""Layers that the built-in networks share."""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

_EPSILON = 1e-5


class BatchNorm(keras.layers.Layer):
    """Batch normalization without a scale, on TensorFlow's fused kernel.

    Keras 3.15 builds its own from small operations, which on a CPU slows the whole step by a fifth.
    """

    def __init__(self, momentum: float, **options: Any) -> None:
        super().__init__(**options)
        self.momentum = momentum

    def build(self, shape: tuple[int, ...]) -> None:
        def weight(name: str, initializer: str, trainable: bool) -> keras.Variable:
            return self.add_weight((shape[-1],), initializer, trainable=trainable, autocast=False, name=name)

        self.beta = weight("beta", "zeros", trainable=True)
        self.mean = weight("moving_mean", "zeros", trainable=False)
        self.variance = weight("moving_variance", "ones", trainable=False)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:  # a product and a sum, which TensorFlow and TFLite fold into the convolution
            scale = tf.math.rsqrt(self.variance + _EPSILON)
            return x * tf.cast(scale, x.dtype) + tf.cast(self.beta - self.mean * scale, x.dtype)
        y, mean, variance = tf.compat.v1.nn.fused_batch_norm(x, tf.ones(self.beta.shape), self.beta, epsilon=_EPSILON)
        for moving, of_batch in ((self.mean, mean), (self.variance, variance)):
            moving.assign(self.momentum * moving + (1 - self.momentum) * of_batch)
        return y

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape


class ConvUnit(keras.Layer):
    """Convolution, batch norm and ReLU."""

    def __init__(self, depth: int, width: int, side: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.kernel = self.add_weight((side, side, depth, width), "he_normal", name="kernel")
        self.norm = BatchNorm(0.9)
        self.norm.build((width,))
        self._stride = stride
        self.built = True

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.nn.relu(self.norm(tf.nn.conv2d(x, self.kernel, self._stride, "SAME"), training=training))


class Activations(NamedTuple):
    """What a network with a head computes on the way to its logits."""

    logits: tf.Tensor
    features: tf.Tensor | None = None  # the vector that the head gets
    class_maps: tf.Tensor | None = None  # batch x rows x columns x outputs: each cell's share in the logits


class NetworkWithHead(keras.Model):
    """A body that gives a vector of features, and a linear head. Another run can take the body alone."""

    def __init__(
        self, body: keras.Layer, head: keras.Layer, width: int, logit_scale: float = 1.0, **options: Any
    ) -> None:
        super().__init__(autocast=False, **options)
        self.body = body
        self.head = head
        self._logit_scale = logit_scale
        head.build((None, width))
        self.built = True

    def call(self, inputs: tf.Tensor, training: bool = False, with_activations: bool = False) -> Any:
        activations = self._activations(inputs, training)
        return activations if with_activations else activations.logits

    def features(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.body(inputs, training=training)

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        return self.head(features) * self._logit_scale

    def _activations(self, inputs: tf.Tensor, training: bool) -> Activations:
        features = self.features(inputs, training)
        return Activations(self.logits(features), features)


def batch_norm_momentum(batch_size: int, steps: int) -> float:
    """Averages over about 500 examples or more, but over a quarter of a short run, so that the initial values fade."""
    return max(0.6, 1 - max(batch_size / 500, 4 / steps))


def resize(images: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
    """Bicubic and antialiased. It multiplies by matrices, since TFLite and TF.js have no such operation."""
    _, height, width, channels = images.shape
    if (height, width) == tuple(size):
        return images
    new_height, new_width = size
    rows = tf.reshape(tf.transpose(images, [0, 3, 1, 2]), [-1, width]) @ _resize_matrix(width, new_width)
    planes = tf.transpose(tf.reshape(rows, [-1, height, new_width]), [0, 2, 1])
    columns = tf.reshape(planes, [-1, height]) @ _resize_matrix(height, new_height)
    return tf.transpose(tf.reshape(columns, [-1, channels, new_width, new_height]), [0, 3, 2, 1])


def _resize_matrix(old_length: int, new_length: int) -> np.ndarray:
    identity = Image.fromarray(np.eye(old_length, dtype=np.float32))
    return np.asarray(identity.resize((new_length, old_length), Image.Resampling.BICUBIC))
