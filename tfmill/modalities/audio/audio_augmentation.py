"""Augmentations of batches of clips. Each reads columns of its own from the random numbers."""

import tensorflow as tf

from tfmill.modalities.augmentation import Augmentation

MASK = "mask"  # which works on the spectrogram
FEATURE_MASK_NUMBERS = 256  # that `mask_features` reads
_DROPOUT = 0.2
_MASKED_FRAMES = 3  # at most, on each side of a centre


def shift(waveforms: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """By up to an eighth of their length. What leaves at one end comes in at the other, so that no call is lost."""
    length = waveforms.shape[1]
    reach = length // 8
    starts = tf.cast(noise[:, 1, None] * (2 * reach + 1), tf.int32)
    wrapped = tf.concat([waveforms[:, -reach:], waveforms, waveforms[:, :reach]], 1)
    return tf.gather(wrapped, starts + tf.range(length), batch_dims=1)


def gain(waveforms: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """By up to 6 dB either way."""
    return waveforms * 2 ** (2 * noise[:, 2, None] - 1)


OF_WAVEFORMS: dict[str, Augmentation] = {"shift": shift, "gain": gain}


def mask(spectrograms: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Blanks up to a tenth of the frames, and of the bands (SpecAugment; Park et al., 2019)."""
    times, bands = (tf.range(side, dtype=tf.float32) / side for side in spectrograms.shape[1:3])
    masked_frames = _around(times, noise[:, 3], 0.05 * noise[:, 5])
    masked_bands = _around(bands, noise[:, 4], 0.05 * noise[:, 6])
    return tf.where(masked_frames[:, :, None, None] | masked_bands[:, None, :, None], 0.0, spectrograms)


def mask_samples(waveforms: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Blanks the same stretch of time, for a backbone that makes its own spectrogram."""
    times = tf.range(waveforms.shape[1], dtype=tf.float32) / waveforms.shape[1]
    return tf.where(_around(times, noise[:, 3], 0.05 * noise[:, 5]), 0.0, waveforms)


def mask_features(features: tf.Tensor, frames: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Blanks a few of a backbone's frames, and a fifth of its channels throughout a clip (spatial dropout)."""
    times = tf.range(tf.shape(features)[1], dtype=tf.float32)
    masked_frames = _around(times, noise[:, 0] * tf.cast(frames, tf.float32), noise[:, 1] * _MASKED_FRAMES)
    of_channels = tf.gather(noise, 2 + tf.range(features.shape[2]) % (FEATURE_MASK_NUMBERS - 2), axis=1)
    return tf.where(masked_frames[:, :, None] | (of_channels < _DROPOUT)[:, None], 0.0, features)


def mask_padded(spectrograms: tf.Tensor, frames: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """SpecAugment for clips of so many `frames` each, with a change of loudness. The padding stays zero."""
    times = tf.range(tf.shape(spectrograms)[1], dtype=tf.float32)
    bands = tf.range(spectrograms.shape[2], dtype=tf.float32)
    lengths = tf.cast(frames, tf.float32)
    masked_frames = _around(times, noise[:, 0] * lengths, noise[:, 1] * tf.minimum(lengths / 12, 8))
    masked_frames |= times >= lengths[:, None]
    masked_bands = _around(bands, noise[:, 2] * spectrograms.shape[2], noise[:, 3] * 4)
    louder = spectrograms + (noise[:, 4, None, None] - 0.5)
    return tf.where(masked_frames[:, :, None] | masked_bands[:, None], 0.0, louder)


def _around(positions: tf.Tensor, centres: tf.Tensor, reaches: tf.Tensor) -> tf.Tensor:
    """For each clip, which positions lie within its reach of its centre."""
    return tf.abs(positions - centres[:, None]) < reaches[:, None]
