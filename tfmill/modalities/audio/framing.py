"""Filters that slide along waveforms, made only of operations that every runtime has. A length need not be static.

TFLite cannot add an axis by slicing where sides are free, so the graphs for audio use `tf.expand_dims`.
"""

import fractions
import math

import numpy as np
import tensorflow as tf

# The filter of scipy.signal.resample_poly, which ingest uses.
ZERO_CROSSINGS = 10
KAISER_BETA = 5.0
_LONGEST_PERIOD = 441  # samples, after which the phases of resampling repeat; 44,100 Hz takes that many


def length(sequences: tf.Tensor) -> tf.Tensor | int:
    """Of the second axis: a plain number if it is static."""
    return sequences.shape[1] or tf.shape(sequences)[1]


def frames_times(waveforms: tf.Tensor, matrix: tf.Tensor, hop: int, count: tf.Tensor | int) -> tf.Tensor:
    """Multiplies each of the first frames by a matrix, and gives batch x `count` x 1 x its columns.

    The samples of a hop are the convolution's channels. On a CPU, that is several times faster than one channel with
    a stride.
    """
    window = matrix.shape[0]
    hops_per_frame = math.ceil(window / hop)
    kernel = tf.reshape(tf.pad(matrix, [[0, hops_per_frame * hop - window], [0, 0]]), [hops_per_frame, 1, hop, -1])
    hops = count + hops_per_frame - 1
    padded = tf.pad(waveforms, [[0, 0], [0, hop]])[:, : hops * hop]
    return tf.nn.conv2d(tf.reshape(padded, [-1, hops, 1, hop]), kernel, 1, "VALID")


def spans(sequences: tf.Tensor, span: int, stride: int) -> tf.Tensor:
    """What a convolution without padding sees at each step: from batch x length x depth to a row of `span` x depth."""
    depth = sequences.shape[-1]
    count = (length(sequences) - span) // stride + 1
    positions = tf.expand_dims(tf.range(count), 1) * stride + tf.range(span)
    return tf.reshape(tf.gather(sequences, positions, axis=1), [-1, count, span * depth])


def resample(waveforms: tf.Tensor, rate: int, wanted: int) -> tf.Tensor:
    """Converts a batch between two static rates, by polyphase filtering."""
    up, down = fractions.Fraction(wanted, rate).limit_denominator(_LONGEST_PERIOD).as_integer_ratio()
    if up == down:
        return waveforms
    cutoff = min(1, up / down)
    radius = math.ceil(ZERO_CROSSINGS / cutoff)
    distances = (np.arange(-radius, down + radius)[:, None] - np.arange(up) * down / up) * cutoff
    inside = np.maximum(1 - (distances / ZERO_CROSSINGS) ** 2, 0)
    taps = np.sinc(distances) * cutoff * np.where(inside > 0, np.i0(KAISER_BETA * np.sqrt(inside)), 0)
    periods = (length(waveforms) + down - 1) // down
    padded = tf.pad(waveforms, [[0, 0], [radius, radius + down]])
    by_period = frames_times(padded, tf.constant(taps / np.i0(KAISER_BETA), tf.float32), down, periods)
    return tf.reshape(by_period, [-1, periods * up])[:, : (length(waveforms) * up + down - 1) // down]
