"""A speech recognizer on a frozen backbone. A small network on the backbone's frames adapts it to the user's speech."""

import math
from collections.abc import Callable

import keras
import tensorflow as tf

from tfmill.models.backbones import blocks
from tfmill.models.backbones.audio_backbone import DENSE_STAGES
from tfmill.models.transfer import BackboneBody
from tfmill.tasks.transcription.networks import DilatedConvNet
from tfmill.tasks.transcription.pretrained_head import PretrainedHead

_TRUST = 0.5  # the weight of the pretrained head's log-probabilities, which are overconfident on other speech


class Adapter(DilatedConvNet):
    """It adds to the pretrained head's log-probabilities, and starts at zero: training begins at the untouched model.

    Its inputs are the backbone's frames, each followed by those log-probabilities, and each clip's number of frames.
    """

    def __init__(self, depth: int, width: int, dilations: tuple[int, ...], symbols: int) -> None:
        super().__init__(keras.layers.Dense(width), width, dilations, symbols)
        self._depth = depth
        self((tf.zeros((1, 8, depth + symbols)), tf.constant([8])))

    def call(self, inputs: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        frames, lengths = inputs
        stages = tf.split(frames[..., : self._depth], DENSE_STAGES, 2)
        x = self.first(tf.concat([blocks.standardized(stage, 1e-5) for stage in stages], 2))
        return self.convolve(x, lengths) + _TRUST * frames[..., self._depth :]


def with_head(frames: tf.Tensor, head: PretrainedHead | None, symbols: int) -> tf.Tensor:
    """The adapter's input.

    Without a pretrained head, the blank starts out likelier than all characters together. From an even start, training
    can settle on a common letter to fill the frames with, and then gets half of the words wrong for good.
    """
    frames = tf.cast(frames, tf.float32)
    if head:
        return tf.concat([frames, head(frames)], 2)
    prior = tf.one_hot(symbols - 1, symbols, math.log(2 * symbols) / _TRUST, 0.0)
    return tf.concat([frames, tf.zeros_like(frames[..., :1]) + prior], 2)


class PretrainedRecognizer(keras.Model):
    """From a batch of waveforms of one length to logits.

    Args:
        adapter: None leaves the pretrained model untouched. Its weights come first, for a warm start.
        body: The backbone.
        head: The one that it came with, if that suits the transcripts.
        symbols: The characters, and CTC's blank.
    """

    def __init__(self, adapter: Adapter | None, body: BackboneBody, head: PretrainedHead | None, symbols: int) -> None:
        super().__init__(autocast=False, dtype="float32")
        self.adapter = adapter
        self.body = body
        self.has_head = head is not None
        self._symbols = symbols
        self._with_head: Callable[[tf.Tensor], tf.Tensor] = lambda frames: with_head(frames, head, symbols)
        self.built = True

    def call(self, waveforms: tf.Tensor, training: bool = False, with_untouched: bool = False) -> tf.Tensor:
        """`with_untouched` appends the pretrained head's own logits to each frame's."""
        frames = self._with_head(tf.squeeze(self.body(waveforms, with_map=True).map, 2))
        logits = untouched = frames[..., -self._symbols :]
        if self.adapter:
            logits = self.adapter((frames, tf.fill(tf.shape(frames)[:1], tf.shape(frames)[1])))
        return tf.concat([logits, untouched], 2) if with_untouched else logits
