"""Vision transformers from the weights that Hugging Face publishes: ViT (Dosovitskiy et al., 2021) and DINOv2.

KerasHub's take one square size each. Fine defects need an image's own shape, so this one takes any size.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.models.backbones import blocks
from tfmill.models.backbones.backbone import Backbone, Features, ImageFrontEnd
from tfmill.models.backbones.blocks import Checkpoint
from tfmill.models.layers import resize


class BlockNames(NamedTuple):
    """What a family calls the layers of a block, where they differ."""

    attention_norm: str
    mlp_norm: str
    mlp_in: str
    mlp_out: str


FAMILIES = {
    "dinov2": BlockNames("norm1", "norm2", "mlp.fc1", "mlp.fc2"),
    "vit": BlockNames("layernorm_before", "layernorm_after", "intermediate.dense", "output.dense"),
}


def has_usual_blocks(config: Mapping[str, Any]) -> bool:
    """Whether this module can run the model. DINOv2's largest has SwiGLU blocks."""
    usual = {"use_swiglu_ffn": False, "qkv_bias": True, "hidden_act": "gelu", "num_channels": 3}
    return all(config.get(key, value) == value for key, value in usual.items())


class TransformerBackbone(Backbone):
    has_outlier_activations = True  # calibrated to 8 bits, DINOv2 predicts at random
    fine_tuning_rate = 1e-5

    def __init__(self, layer: "VisionTransformer", front_end: ImageFrontEnd, size: tuple[int, int]) -> None:
        super().__init__(layer, front_end, size)
        self.stage_depths = (1, *(depth / layer.depth for depth in layer.tapped_depths))

    def features(self, inputs: tf.Tensor, dense: bool) -> Features:
        class_token, patches = (tf.cast(part, tf.float32) for part in self.layer(inputs, with_earlier_blocks=dense))
        mean = tf.reduce_mean(patches, [1, 2])
        if dense:
            return Features(mean, patches)
        return Features(tf.concat([mean, class_token, tf.reduce_max(patches, [1, 2])], 1), patches)


class VisionTransformer(blocks.PretrainedLayer):
    """From batch x height x width x 3 to the class token, batch x width, and a grid of the patches' tokens."""

    def __init__(self, config: Mapping[str, Any], checkpoint: Checkpoint) -> None:
        super().__init__()
        family = config["model_type"]
        checkpoint = {name.removeprefix(f"{family}."): values for name, values in checkpoint.items()}
        self.patch = int(config["patch_size"])
        self._encoder = blocks.Encoder(int(config["num_attention_heads"]), float(config["layer_norm_eps"]))
        self.depth = int(config["num_hidden_layers"])
        self.tapped_depths = tuple(sorted({self.depth * 5 // 12, self.depth * 3 // 4}))

        projection = "embeddings.patch_embeddings.projection"
        kernel = checkpoint[f"{projection}.weight"].transpose(2, 3, 1, 0)
        self.embedding = self.weights_from(kernel, checkpoint[f"{projection}.bias"])
        positions = checkpoint["embeddings.position_embeddings"][0]
        self.token = self.weights_from(checkpoint["embeddings.cls_token"][0] + positions[0])
        side = round((len(positions) - 1) ** 0.5)
        self.positions = self.add_weight((side, side, positions.shape[1]), "zeros", trainable=False, autocast=False)
        self.positions.assign(positions[1:].reshape(side, side, -1).astype(np.float32))

        arrays = [_block_arrays(checkpoint, f"encoder.layer.{at}", FAMILIES[family]) for at in range(self.depth)]
        self.blocks = self.stacks_from(arrays)
        self.last_norm = self.weights_from(checkpoint["layernorm.weight"], checkpoint["layernorm.bias"])
        self.built = True

    def call(self, images: tf.Tensor, with_earlier_blocks: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """`with_earlier_blocks` adds what two of those see to each token, which is more of texture than of things."""
        x = tf.nn.conv2d(images, self.embedding[0], self.patch, "VALID")
        _, rows, columns, width = x.shape
        # Without antialiasing, DINOv2 fails at some sizes: at 112 pixels, the small one loses 7 points on CIFAR-10.
        positions = resize(self.positions[None], (rows, columns))
        # After a reshape, or TF.js takes the positions for the convolution's bias.
        x = tf.reshape(x, [-1, rows * columns, width]) + tf.cast(tf.reshape(positions, [-1, width]), x.dtype)
        x += self.embedding[1]
        x = tf.concat([tf.zeros_like(x[:, :1]) + self.token[0], x], 1)
        tokens = 1 + rows * columns
        x = tf.reshape(x, [-1, width])

        outputs = [x, *self._encoder.outputs(x, self.blocks, tokens)]
        depths = (self.depth, *self.tapped_depths) if with_earlier_blocks else (self.depth,)
        x = tf.concat([self._encoder.layer_norm(outputs[depth], *self.last_norm) for depth in depths], -1)
        x = tf.reshape(x, [-1, tokens, x.shape[-1]])
        return x[:, 0], tf.reshape(x[:, 1:], [-1, rows, columns, x.shape[-1]])


def _block_arrays(checkpoint: Checkpoint, prefix: str, names: BlockNames) -> list[np.ndarray]:
    """The weight and the bias of each of a block's six layers, in the order that `stacks_from` takes them."""

    def layer(name: str, layer_scale: str = "") -> list[np.ndarray]:
        weight = checkpoint[f"{prefix}.{name}.weight"]
        bias = checkpoint[f"{prefix}.{name}.bias"]
        factor = checkpoint.get(f"{prefix}.{layer_scale}.lambda1")  # DINOv2's layer scale is folded in
        return [weight, bias] if factor is None else [weight * factor[:, None], bias * factor]

    qkv = blocks.joined([layer(f"attention.attention.{name}") for name in ("query", "key", "value")])
    return [
        *layer(names.attention_norm),
        *qkv,
        *layer("attention.output.dense", "layer_scale1"),
        *layer(names.mlp_norm),
        *layer(names.mlp_in),
        *layer(names.mlp_out, "layer_scale2"),
    ]
