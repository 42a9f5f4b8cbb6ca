"""wav2vec 2.0 (Baevski et al., 2020), from the weights that Hugging Face publishes.

The base models normalize over a whole clip, so padding would change every frame. A batch must hold clips of one length.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.modalities.audio import framing
from tfmill.models.backbones import blocks
from tfmill.models.backbones.audio_backbone import RATE, AudioEncoder, CtcHead
from tfmill.models.backbones.blocks import Checkpoint

_PREFIX = "wav2vec2."
_WORD_DELIMITER = "|"
_CONVOLUTION_EPSILON = 1e-5
_SAMPLES_PER_FRAME = 320
_FIRST_FRAME = 400  # samples


def has_usual_layers(config: Mapping[str, Any]) -> bool:
    """Whether this module can run the model. MMS has adapters between its blocks."""
    usual = {"hidden_act": "gelu", "feat_extract_activation": "gelu", "add_adapter": False, "adapter_attn_dim": None}
    has_usual_rate = np.prod(config["conv_stride"]) == _SAMPLES_PER_FRAME
    return bool(has_usual_rate) and all(config.get(key, value) == value for key, value in usual.items())


def ctc_head(config: Mapping[str, Any], checkpoint: Checkpoint, vocabulary: Mapping[str, int]) -> CtcHead:
    kernel, bias = blocks.layer_arrays(checkpoint, "lm_head")
    names = {number: " " if name == _WORD_DELIMITER else name for name, number in vocabulary.items()}
    symbols = [names.get(number, "<unk>") for number in range(len(bias))]
    return CtcHead(symbols, config["pad_token_id"], kernel.T.astype(np.float32), bias.astype(np.float32))


class Samples(NamedTuple):
    """Brings waveforms to 16 kHz, and if the model was trained so, to a mean of 0 and a variance of 1."""

    rate: int
    normalizes: bool

    def __call__(self, waveforms: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
        waveforms = framing.resample(waveforms, self.rate, RATE)
        waveforms = blocks.standardized(waveforms, 1e-7) if self.normalizes else waveforms
        return tf.pad(waveforms, [[0, 0], [0, tf.maximum(0, _FIRST_FRAME - framing.length(waveforms))]])


class Wav2Vec2(AudioEncoder):
    """It takes batch x samples. Both layouts work: that of the base models, and that of XLS-R and the `lv60` ones."""

    def __init__(self, config: Mapping[str, Any], checkpoint: Checkpoint) -> None:
        super().__init__(autocast=False)
        checkpoint = {name.removeprefix(_PREFIX): values for name, values in checkpoint.items()}
        self.depth = int(config["num_hidden_layers"])
        self._spans = tuple(zip(config["conv_kernel"], config["conv_stride"], strict=True))
        self._has_group_norm = config["feat_extract_norm"] == "group"
        normalizes_first = bool(config["do_stable_layer_norm"])
        self._encoder = blocks.Encoder(config["num_attention_heads"], config["layer_norm_eps"], normalizes_first)

        def layer(name: str) -> list[np.ndarray]:
            return blocks.layer_arrays(checkpoint, name)

        names = [f"feature_extractor.conv_layers.{at}" for at in range(len(self._spans))]
        convolutions = [layer(f"{name}.conv") for name in names]
        self.convolutions = [self.weights_from(kernel.T.reshape(-1, len(bias)), bias) for kernel, bias in convolutions]
        normalized = names[:1] if self._has_group_norm else names
        self.norms = [self.weights_from(*layer(f"{name}.layer_norm")) for name in normalized]
        self.projection_norm = self.weights_from(*layer("feature_projection.layer_norm"))
        kernel, bias = layer("feature_projection.projection")
        self.projection = self.weights_from(kernel.T, bias)
        self.positions = self.weights_from(*_position_arrays(checkpoint, config["num_conv_pos_embedding_groups"]))
        self.norm = self.weights_from(*layer("encoder.layer_norm"))
        self.blocks = self.stacks_from([_block_arrays(checkpoint, f"encoder.layers.{at}") for at in range(self.depth)])
        self.built = True

    def call(self, inputs: tf.Tensor, depths: Sequence[int]) -> list[tf.Tensor]:
        encoder = self._encoder
        frames = self._convolve(inputs)
        tokens = framing.length(frames)
        x = encoder.layer_norm(tf.reshape(frames, [-1, frames.shape[-1]]), *self.projection_norm)
        x = blocks.dense(x, *self.projection)
        width = x.shape[-1]
        x += tf.reshape(self._embed_positions(tf.reshape(x, [-1, tokens, 1, width])), [-1, width])
        if not encoder.normalizes_first:
            x = encoder.layer_norm(x, *self.norm)
        *earlier, last = encoder.outputs(x, self.blocks, tokens)
        if encoder.normalizes_first:
            last = encoder.layer_norm(last, *self.norm)
        stages = [
            last if depth == self.depth else blocks.standardized(earlier[depth - 1], encoder.epsilon)
            for depth in depths
        ]
        return [tf.reshape(stage, [-1, tokens, width]) for stage in stages]

    def _convolve(self, waveforms: tf.Tensor) -> tf.Tensor:
        """Each convolution is a dense layer on the frames that it spans, which an engine can run in int8."""
        x = tf.expand_dims(waveforms, 2)
        layers = itertools.zip_longest(self._spans, self.convolutions, self.norms)
        for (span, stride), (kernel, bias), norm in layers:
            spans = framing.spans(x, span, stride)
            if norm and self._has_group_norm:
                x = _product_with_group_norm(spans, kernel, *norm)
            else:
                x = blocks.dense(tf.reshape(tf.cast(spans, self.compute_dtype), [-1, spans.shape[-1]]), kernel, bias)
                x = blocks.standardized(x, _CONVOLUTION_EPSILON) * norm[0] + norm[1] if norm else x
                x = tf.reshape(x, [-1, framing.length(spans), x.shape[-1]])
            x = blocks.gelu(x)
        return x

    def _embed_positions(self, x: tf.Tensor) -> tf.Tensor:
        """A wide convolution, group by group: on a CPU, TensorFlow has no gradient for a grouped one."""
        kernels, bias = self.positions
        groups, span = kernels.shape[:2]
        padded = tf.pad(x, [[0, 0], [span // 2, (span - 1) // 2], [0, 0], [0, 0]])
        pairs = zip(tf.split(padded, groups, 3), tf.unstack(tf.convert_to_tensor(kernels)), strict=True)
        return blocks.gelu(tf.concat([tf.nn.conv2d(group, kernel, 1, "VALID") for group, kernel in pairs], 3) + bias)


def _product_with_group_norm(spans: tf.Tensor, kernel: tf.Tensor, scale: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
    """Normalizes each channel over time. Its variance follows from the covariance of the few samples that it spans."""
    kernel, scale, offset = (tf.cast(weight, tf.float32) for weight in (kernel, scale, offset))
    centred = spans - tf.reduce_mean(spans, 1, keepdims=True)
    covariance = tf.matmul(centred, centred, transpose_a=True) / tf.cast(framing.length(spans), tf.float32)
    variance = tf.reduce_sum(tf.matmul(covariance, tf.expand_dims(kernel, 0)) * kernel, 1, keepdims=True)
    return tf.matmul(centred, kernel * scale * tf.math.rsqrt(tf.nn.relu(variance) + _CONVOLUTION_EPSILON)) + offset


def _position_arrays(checkpoint: Checkpoint, groups: int) -> list[np.ndarray]:
    """A kernel for each group, with the weight normalization folded in, and the bias."""
    prefix = "encoder.pos_conv_embed.conv"
    names = ("weight_g", "weight_v")
    if f"{prefix}.{names[0]}" not in checkpoint:  # as PyTorch names them from version 2.1
        names = ("parametrizations.weight.original0", "parametrizations.weight.original1")
    gain, direction = (checkpoint[f"{prefix}.{name}"].astype(np.float32) for name in names)
    kernel = (gain * direction / np.sqrt(np.square(direction).sum((0, 1), keepdims=True))).T
    return [np.stack(np.split(kernel[:, None], groups, 3)), checkpoint[f"{prefix}.bias"]]


def _block_arrays(checkpoint: Checkpoint, prefix: str) -> list[np.ndarray]:
    def layer(name: str) -> list[np.ndarray]:
        return blocks.layer_arrays(checkpoint, f"{prefix}.{name}")

    qkv = blocks.joined([layer(f"attention.{name}_proj") for name in "qkv"])
    mlp = [*layer("feed_forward.intermediate_dense"), *layer("feed_forward.output_dense")]
    return [*layer("layer_norm"), *qkv, *layer("attention.out_proj"), *layer("final_layer_norm"), *mlp]
