"""A transformer's encoder block, which the backbones for images and for audio share."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

Checkpoint = Mapping[str, np.ndarray]


class PretrainedLayer(keras.Layer):
    """A layer whose weights are made from a checkpoint's arrays."""

    def weights_from(self, *arrays: np.ndarray) -> list[keras.Variable]:
        def weight(values: np.ndarray) -> keras.Variable:
            return self.add_weight(values.shape, lambda shape, dtype: np.asarray(values, dtype))

        return list(map(weight, arrays))

    def stacks_from(self, blocks: Sequence[Sequence[np.ndarray]]) -> list[keras.Variable]:
        """The blocks' weights, stacked: tracing and saving take time for each variable and each operation.

        Args:
            blocks: For each, the weight and the bias of its six layers as PyTorch has them: the attention's norm, its
                joined query, key and value, and its output; then the MLP's norm, input and output.
        """
        # Kernels are transposed here, as TF.js on WebAssembly ignores a fused product's `transpose_b`.
        return self.weights_from(*(np.stack([array.T for array in arrays]) for arrays in zip(*blocks, strict=True)))


@dataclasses.dataclass(frozen=True)
class Encoder:
    """Runs stacked blocks.

    Attributes:
        heads: Of the attention.
        epsilon: Of the layer norms.
        normalizes_first: Whether a norm comes before its attention or MLP (pre-norm), and not after the sum.
    """

    heads: int
    epsilon: float
    normalizes_first: bool = True

    def outputs(self, x: tf.Tensor, stacks: Sequence[keras.Variable], tokens: tf.Tensor | int) -> Iterator[tf.Tensor]:
        """Yields what each block gives. `x` has a row for each of the `tokens` of each input."""
        block = tf.function(self._block, autograph=False)
        for weights in zip(*(tf.unstack(tf.convert_to_tensor(stack)) for stack in stacks), strict=True):
            x = block(x, weights, tokens)
            yield x

    def layer_norm(self, x: tf.Tensor, scale: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
        return standardized(x, self.epsilon) * scale + offset

    def _block(self, x: tf.Tensor, weights: Sequence[tf.Tensor], tokens: tf.Tensor | int) -> tf.Tensor:
        attention_norm, qkv, attention_out, mlp_norm, mlp_in, mlp_out = zip(weights[::2], weights[1::2], strict=True)

        def attend(x: tf.Tensor) -> tf.Tensor:
            return dense(self._attention(dense(x, *qkv), tokens), *attention_out)

        def mlp(x: tf.Tensor) -> tf.Tensor:
            hidden = dense(x, *mlp_in)
            width = hidden.shape[-1]
            # In another shape, or TF.js's converter fuses it with the product into an operation that TF.js cannot run.
            return dense(tf.reshape(gelu(tf.reshape(hidden, [-1, tokens, width])), [-1, width]), *mlp_out)

        for layer, norm in ((attend, attention_norm), (mlp, mlp_norm)):
            x = x + layer(self.layer_norm(x, *norm)) if self.normalizes_first else self.layer_norm(x + layer(x), *norm)
        return x

    def _attention(self, qkv: tf.Tensor, tokens: tf.Tensor | int) -> tf.Tensor:
        width = qkv.shape[-1] // 3
        head_width = width // self.heads
        by_head = tf.transpose(tf.reshape(qkv, [-1, tokens, 3 * self.heads, head_width]), [0, 2, 1, 3])
        query, key, value = tf.split(by_head, 3, 1)
        weights = tf.nn.softmax(tf.matmul(query * head_width**-0.5, key, transpose_b=True))
        return tf.reshape(tf.transpose(tf.matmul(weights, value), [0, 2, 1, 3]), [-1, width])


def standardized(x: tf.Tensor, epsilon: float) -> tf.Tensor:
    """With a mean of 0 and a variance of 1 along the last axis."""
    centred = tf.cast(x, tf.float32)
    centred -= tf.reduce_mean(centred, -1, keepdims=True)
    variance = tf.reduce_mean(centred * centred, -1, keepdims=True)
    return tf.cast(centred * tf.math.rsqrt(variance + epsilon), x.dtype)


def dense(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.nn.bias_add(tf.matmul(x, kernel), bias)


def gelu(x: tf.Tensor) -> tf.Tensor:
    """TensorFlow's own uses Erfc, which TF.js lacks. TFLite knows this form, and no Erf outside it."""
    return (x * 0.5) * (tf.math.erf(x * 0.5**0.5) + 1)


def joined(layers: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """The weight and the bias of one layer that gives the outputs of several."""
    return [np.concatenate(arrays) for arrays in zip(*layers, strict=True)]


def layer_arrays(checkpoint: Checkpoint, name: str) -> list[np.ndarray]:
    """A layer's weight and its bias, which is zero if it has none."""
    weight = checkpoint[f"{name}.weight"]
    return [weight, checkpoint.get(f"{name}.bias", np.zeros(len(weight), weight.dtype))]
