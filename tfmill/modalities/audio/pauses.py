"""Cuts long speech into windows at its pauses. Windows need no overlap then, and no word is heard twice or by halves.

A cut depends only on the samples since the one before it. So a graph and a stream cut a recording in the same places.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow as tf

from tfmill.modalities.audio import audio_codec
from tfmill.modalities.audio.audio_codec import Waveform
from tfmill.modalities.audio.audio_spec import SPEECH_WINDOW_SECONDS
from tfmill.modalities.audio.recordings import Segment

_EARLIEST, _LATEST = 500, 1000  # steps into a window: 10 to 20 seconds, as attention takes time with its square
_PAUSE = np.hanning(17).astype(np.float32)  # the weights of the steps around a cut


def step(rate: int) -> int:
    """The samples in 20 ms, which is one frame of a speech model's output. Cuts fall between frames."""
    return 2 * audio_codec.hop(rate)


def first_window_length(waveform: tf.Tensor, rate: int) -> tf.Tensor:
    """All the samples if a network can hear them at once, and else those up to the quietest moment."""

    def up_to_a_pause() -> tf.Tensor:
        steps = tf.reshape(waveform[_EARLIEST * step(rate) : _LATEST * step(rate)], [1, -1, step(rate)])
        loudness = tf.nn.conv1d(tf.math.reduce_std(steps, 2, keepdims=True), _PAUSE[:, None, None], 1, "VALID")
        return (_EARLIEST + len(_PAUSE) // 2 + tf.argmin(loudness[0, :, 0], output_type=tf.int32)) * step(rate)

    return tf.cond(tf.size(waveform) > SPEECH_WINDOW_SECONDS * rate, up_to_a_pause, lambda: tf.size(waveform))


def windows(blocks: Iterable[Waveform], rate: int) -> Iterator[Segment]:
    """Yields the windows of a recording that arrives in blocks."""
    held = np.zeros(0, np.float32)
    start = 0
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) > SPEECH_WINDOW_SECONDS * rate:
            length = int(first_window_length(tf.constant(held[: SPEECH_WINDOW_SECONDS * rate + 1]), rate))
            yield Segment.at(start, held[:length], rate)
            held = held[length:]
            start += length
    yield Segment.at(start, held, rate)
