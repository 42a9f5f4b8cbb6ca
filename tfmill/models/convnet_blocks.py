"""The body of the model `fast`: blocks of convolution, pooling, batch norm and activation."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfmill.models import winograd
from tfmill.models.layers import BatchNorm

Activation = Callable[[tf.Tensor], tf.Tensor]


class Block(keras.layers.Layer):
    """A 3x3 convolution from `depth` to `width` channels, max pooling, batch norm and an activation.

    If it `fuses`, training computes the activation by `fused`.
    """

    def __init__(
        self, depth: int, width: int, pool: Sequence[int], momentum: float, activation: Activation, fuses: bool = False
    ) -> None:
        super().__init__()
        self.kernel = self.add_weight((3, 3, depth, width), _near_identity, name="kernel")
        self.norm = BatchNorm(momentum)
        self.norm.build((width,))
        self._pool = tuple(pool)
        self._activation = activation
        self._fuses = fuses
        self.built = True

    def call(self, x: tf.Tensor, training: bool = False, by_winograd: bool = False) -> tf.Tensor:
        """With `by_winograd`, the batch is the third axis of the input and of the result."""
        x = self._by_winograd(x) if by_winograd else self._pooled(tf.nn.conv2d(x, self.kernel, 1, "SAME"))
        x = self.norm(x, training=training)
        if training and self._fuses and x.shape.is_fully_defined():  # XLA compiles anew for each shape
            return fused(self._activation)(x)
        return self._activation(x)

    def _by_winograd(self, x: tf.Tensor) -> tf.Tensor:
        height, width = (side // size for side, size in zip(x.shape[:2], self._pool, strict=True))
        sides = (height * self._pool[0], width * self._pool[1])  # without an odd row that pooling would drop
        x = winograd.convolve(x, self.kernel, sides)
        return tf.reshape(self._pooled(tf.reshape(x, [1, *sides, -1])), [height, width, -1, x.shape[-1]])

    def _pooled(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.max_pool2d(x, self._pool, self._pool, "VALID") if max(self._pool) > 1 else x


class Body(keras.Model):
    """From inputs to each channel's peak, and if asked for, its mean.

    Where `uses_winograd` agrees, training takes a faster way to the same numbers. Inference never does.
    """

    def __init__(
        self,
        whiten: keras.Layer,
        blocks: Sequence[Block],
        uses_winograd: Callable[[tf.Tensor], bool],
        with_means: bool = False,
    ) -> None:
        super().__init__()
        self.whiten = whiten
        self.blocks = list(blocks)
        self._uses_winograd = uses_winograd
        self._with_means = with_means
        self.built = True

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = tf.nn.relu(self.whiten(x))
        by_winograd = bool(training) and self._uses_winograd(x)
        if by_winograd:
            x = tf.transpose(x, [1, 2, 0, 3])
        for block in self.blocks:
            x = block(x, training=training, by_winograd=by_winograd)
        spatial_axes = [0, 1] if by_winograd else [1, 2]
        peaks = tf.reduce_max(x, spatial_axes)
        return tf.concat([peaks, tf.reduce_mean(x, spatial_axes)], 1) if self._with_means else peaks


def quick_gelu(x: tf.Tensor) -> tf.Tensor:
    """Within 0.03 of GELU, at a quarter of the cost on a CPU."""
    return x * tf.sigmoid(1.702 * x)


@functools.cache
def fused(activation: Activation) -> Activation:
    """The same activation as one XLA kernel, and its gradient as another. Both compute in float32.

    Without that, `quick_gelu` passes over its values eight times a step. XLA's convolutions are slow on a CPU, so the
    whole step is not compiled there.
    """

    @tf.function(jit_compile=True, autograph=False)
    def forward(x: tf.Tensor) -> tf.Tensor:
        return tf.cast(activation(tf.cast(x, tf.float32)), x.dtype)

    @tf.function(jit_compile=True, autograph=False)
    def backward(x: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = forward.python_function(x)
        return tape.gradient(y, x, upstream)

    return tf.custom_gradient(lambda x: (forward(x), functools.partial(backward, x)))  # type: ignore[no-any-return]


def _near_identity(shape: tuple[int, ...], dtype: Any = None) -> tf.Tensor:
    """Dirac initialization: the first filters pass their input through, so a fresh network is shallow in effect."""
    bound = 1 / math.sqrt(math.prod(shape[:3]))
    kernel = np.random.uniform(-bound, bound, shape)  # seeded by keras.utils.set_random_seed
    passing = np.arange(min(shape[2:]))
    kernel[..., passing] = 0
    kernel[1, 1, passing, passing] = 1
    return tf.constant(kernel, dtype)
