"""Whisper's encoder (Radford et al., 2023), from the weights that Hugging Face publishes. It hears any language.

Whisper pads every clip to 30 seconds. Here a clip keeps its own length, and costs that much less.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.modalities.audio import audio_codec, framing
from tfmill.models.backbones import blocks
from tfmill.models.backbones.audio_backbone import RATE, AudioEncoder
from tfmill.models.backbones.blocks import Checkpoint

LONGEST_SECONDS = 30
PREFIX = "model.encoder."
_EPSILON = 1e-5
_BIN_HERTZ = RATE / audio_codec.window(RATE)
_DYNAMIC_RANGE = 8.0  # powers of ten below a clip's peak, at which the spectrogram is cut off


class LogMel(NamedTuple):
    """Whisper's spectrogram. It is computed at the clips' own rate, over the band that Whisper knows: up to 8 kHz."""

    rate: int
    bands: int

    def __call__(self, waveforms: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
        window, hop = audio_codec.window(self.rate), audio_codec.hop(self.rate)
        hertz = np.arange(0, min(self.rate, RATE) / 2 + 1, _BIN_HERTZ)
        angles = 2 * np.pi * np.outer(np.arange(window), hertz) / self.rate
        taper = np.hanning(window + 1)[:-1, None] * RATE / self.rate
        basis = np.concatenate([np.cos(angles), np.sin(angles)], 1) * taper
        filters = np.tile(_slaney_filters(hertz, self.bands), (2, 1))  # which also adds the two squares of a bin

        count = framing.length(waveforms) // hop
        centred = tf.pad(tf.pad(waveforms, [[0, 0], [0, window]]), [[0, 0], [window // 2, 0]], "REFLECT")
        spectrum = framing.frames_times(centred, tf.constant(basis, tf.float32), hop, count)
        power = tf.nn.conv2d(spectrum * spectrum, tf.constant(filters[None, None], tf.float32), 1, "VALID")
        logs = tf.math.log(tf.maximum(power, 1e-10)) / np.log(10)
        return (tf.maximum(logs, tf.reduce_max(logs, [1, 2, 3], keepdims=True) - _DYNAMIC_RANGE) + 4) / 4


class WhisperEncoder(AudioEncoder):
    """It takes batch x frames x 1 x bands, and halves the frames."""

    def __init__(self, config: Mapping[str, Any], checkpoint: Checkpoint) -> None:
        super().__init__()
        checkpoint = {name.removeprefix(PREFIX): values for name, values in checkpoint.items()}
        self.depth = int(config["encoder_layers"])
        self._encoder = blocks.Encoder(int(config["encoder_attention_heads"]), _EPSILON)
        convolutions = [blocks.layer_arrays(checkpoint, name) for name in ("conv1", "conv2")]
        self.convolutions = [self.weights_from(weight.T[:, None], bias) for weight, bias in convolutions]
        positions = checkpoint["embed_positions.weight"]
        self.positions = self.add_weight(positions.shape, "zeros", trainable=False)
        self.positions.assign(positions.astype(np.float32))
        self.blocks = self.stacks_from([_block_arrays(checkpoint, f"layers.{at}") for at in range(self.depth)])
        self.last_norm = self.weights_from(*blocks.layer_arrays(checkpoint, "layer_norm"))
        self.built = True

    def call(self, inputs: tf.Tensor, depths: Sequence[int]) -> list[tf.Tensor]:
        x = inputs
        for stride, (kernel, bias) in enumerate(self.convolutions, 1):
            x = tf.nn.conv2d(tf.pad(x, [[0, 0], [1, 1], [0, 0], [0, 0]]), kernel, [stride, 1], "VALID")
            x = tf.expand_dims(blocks.gelu(tf.squeeze(x, 2) + bias), 2)
        tokens, width = framing.length(x), x.shape[-1]
        x = tf.reshape(tf.squeeze(x, 2) + self.positions[:tokens], [-1, width])
        outputs = list(self._encoder.outputs(x, self.blocks, tokens))
        stages = [
            self._encoder.layer_norm(outputs[-1], *self.last_norm)
            if depth == self.depth
            else blocks.standardized(outputs[depth - 1], _EPSILON)
            for depth in depths
        ]
        return [tf.reshape(stage, [-1, tokens, width]) for stage in stages]


def _block_arrays(checkpoint: Checkpoint, prefix: str) -> list[np.ndarray]:
    def layer(name: str) -> list[np.ndarray]:
        return blocks.layer_arrays(checkpoint, f"{prefix}.{name}")

    qkv = blocks.joined([layer(f"self_attn.{name}_proj") for name in "qkv"])
    attention = [*layer("self_attn_layer_norm"), *qkv, *layer("self_attn.out_proj")]
    return [*attention, *layer("final_layer_norm"), *layer("fc1"), *layer("fc2")]


def _slaney_filters(hertz: np.ndarray, bands: int) -> np.ndarray:
    """Triangles of equal area, on a mel scale that is linear up to 1 kHz and logarithmic above (Slaney, 1998)."""
    mels_per_log = 27 / np.log(6.4)
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) * mels_per_log, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) / mels_per_log))
    lower, centre, upper = edges[:-2], edges[1:-1], edges[2:]
    rising = (hertz[:, None] - lower) / (centre - lower)
    falling = (upper - hertz[:, None]) / (upper - centre)
    return np.asarray(np.maximum(0, np.minimum(rising, falling)) * 2 / (upper - lower))
