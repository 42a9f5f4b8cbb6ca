"""Vision transformers (ViT and DINOv2) from the weights that Hugging Face publishes.

KerasHub's take one square size each. Fine defects need an image's own shape, so this one takes any size.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfmill.models.layers import resized

Tensors = Mapping[str, np.ndarray]
# What each family calls a block's two norms and two dense layers.
FAMILIES = {
    "dinov2": ("norm1", "norm2", "mlp.fc1", "mlp.fc2"),
    "vit": ("layernorm_before", "layernorm_after", "intermediate.dense", "output.dense"),
}


def is_plain(config: Mapping[str, Any]) -> bool:
    """Whether it has the usual blocks, which DINOv2's largest has not."""
    usual = {"use_swiglu_ffn": False, "qkv_bias": True, "hidden_act": "gelu", "num_channels": 3}
    return all(config.get(key, value) == value for key, value in usual.items())


class Transformer(keras.Layer):
    """From scaled images to one vector for the whole, and a grid of vectors for its patches."""

    def __init__(self, config: Mapping[str, Any], tensors: Tensors) -> None:
        super().__init__()
        family = config["model_type"]
        tensors = {name.removeprefix(f"{family}."): values for name, values in tensors.items()}
        self.patch, self._heads = int(config["patch_size"]), int(config["num_attention_heads"])
        self._epsilon, self._depth = float(config["layer_norm_eps"]), int(config["num_hidden_layers"])
        embedding, places = "embeddings.patch_embeddings.projection", tensors["embeddings.position_embeddings"][0]
        side, kernel = round((len(places) - 1) ** 0.5), tensors[f"{embedding}.weight"].transpose(2, 3, 1, 0)
        self.embedding = self._keep(kernel, tensors[f"{embedding}.bias"])
        self.token = self._keep(tensors["embeddings.cls_token"][0] + places[0])
        self.places = self.add_weight((side, side, places.shape[1]), "zeros", trainable=False, autocast=False)
        self.places.assign(places[1:].reshape(side, side, -1).astype(np.float32))
        blocks = [_block(tensors, f"encoder.layer.{at}", FAMILIES[family]) for at in range(self._depth)]
        # Stacked, and run by one function: tracing and saving take time for each variable and each operation.
        # Kernels are turned here, as TF.js on WebAssembly ignores a fused product's `transpose_b`.
        self.blocks = [self._keep(np.stack([part.T for part in parts]))[0] for parts in zip(*blocks, strict=True)]
        self.last_norm = self._keep(tensors["layernorm.weight"], tensors["layernorm.bias"])
        self.built = True

    def _keep(self, *arrays: np.ndarray) -> list[keras.Variable]:
        def weight(values: np.ndarray) -> keras.Variable:
            return self.add_weight(values.shape, lambda shape, dtype: np.asarray(values, dtype))

        return list(map(weight, arrays))

    def call(self, images: tf.Tensor, in_depth: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """If `in_depth`, the grid also has what two earlier blocks see, which is more of texture and less of things."""
        x = tf.nn.conv2d(images, self.embedding[0], self.patch, "VALID")
        _, rows, columns, width = x.shape
        # Without antialiasing, DINOv2 fails at some sizes: at 112 pixels, the small one loses 7 points on CIFAR-10.
        places = resized(self.places[None], (rows, columns))
        # After a reshape, or TF.js takes the positions for the convolution's bias.
        x = tf.reshape(x, [-1, rows * columns, width]) + tf.cast(tf.reshape(places, [-1, width]), x.dtype)
        x += self.embedding[1]
        x = tf.concat([tf.zeros_like(x[:, :1]) + self.token[0], x], 1)
        count, x = 1 + rows * columns, tf.reshape(x, [-1, width])
        block = tf.function(self._through, autograph=False)
        taps, found = {self._depth * 5 // 12, self._depth * 3 // 4} if in_depth else set(), []
        for at, weights in enumerate(zip(*(tf.unstack(tf.convert_to_tensor(one)) for one in self.blocks), strict=True)):
            found += [self._norm(x, *self.last_norm)] if at in taps else []
            x = block(x, weights, count)
        x = tf.concat([self._norm(x, *self.last_norm), *found], -1)
        x = tf.reshape(x, [-1, count, x.shape[-1]])
        return x[:, 0], tf.reshape(x[:, 1:], [-1, rows, columns, x.shape[-1]])

    def _through(self, x: tf.Tensor, block: Sequence[tf.Tensor], count: int) -> tf.Tensor:
        x += _dense(self._attend(_dense(self._norm(x, *block[:2]), *block[2:4]), count), *block[4:6])
        wide = _dense(self._norm(x, *block[6:8]), *block[8:10])
        # In another shape, or TF.js's converter fuses it with the product into an operation that TF.js cannot run.
        wide = tf.reshape(_gelu(tf.reshape(wide, [-1, count, wide.shape[-1]])), [-1, wide.shape[-1]])
        return x + _dense(wide, *block[10:])

    def _norm(self, x: tf.Tensor, scale: keras.Variable, offset: keras.Variable) -> tf.Tensor:
        wide = tf.cast(x, tf.float32)
        wide -= tf.reduce_mean(wide, -1, True)
        return (
            tf.cast(wide * tf.math.rsqrt(tf.reduce_mean(wide * wide, -1, True) + self._epsilon), x.dtype) * scale
            + offset
        )

    def _attend(self, x: tf.Tensor, count: int) -> tf.Tensor:
        width = x.shape[-1] // 3
        size = width // self._heads
        query, key, value = tf.split(
            tf.transpose(tf.reshape(x, [-1, count, 3 * self._heads, size]), [0, 2, 1, 3]), 3, 1
        )
        mixed = tf.matmul(tf.nn.softmax(tf.matmul(query * size**-0.5, key, transpose_b=True)), value)
        return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, width])


def _dense(x: tf.Tensor, kernel: keras.Variable, bias: keras.Variable) -> tf.Tensor:
    return tf.nn.bias_add(tf.matmul(x, kernel), bias)


def _gelu(x: tf.Tensor) -> tf.Tensor:
    """TensorFlow's own uses Erfc, which TF.js lacks. TFLite knows this form, and no Erf outside it."""
    return (x * 0.5) * (tf.math.erf(x * 0.5**0.5) + 1)


def _block(tensors: Tensors, home: str, names: tuple[str, ...]) -> list[np.ndarray]:
    """Weights and biases: a norm, attention's way in and out, a norm, and two dense layers."""

    def pair(name: str, scaled_by: str = "") -> list[np.ndarray]:
        weight, bias = (tensors[f"{home}.{name}.{part}"] for part in ("weight", "bias"))
        factor = tensors.get(f"{home}.{scaled_by}.lambda1")  # DINOv2's layer scale
        return [weight, bias] if factor is None else [weight * factor[:, None], bias * factor]

    three = [pair(f"attention.attention.{name}") for name in ("query", "key", "value")]
    attention = [np.concatenate(parts) for parts in zip(*three, strict=True)]
    attention += pair("attention.output.dense", "layer_scale1")
    return [*pair(names[0]), *attention, *pair(names[1]), *pair(names[2]), *pair(names[3], "layer_scale2")]
