"""Augmentation of whole batches of clips, from uniform numbers drawn beforehand."""

import tensorflow as tf


def shift(waveforms: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """By up to an eighth of their length, with silence coming in."""
    length = waveforms.shape[1]
    starts = tf.cast(noise[:, 1, None] * (2 * (reach := length // 8) + 1), tf.int32)
    return tf.gather(tf.pad(waveforms, [[0, 0], [reach, reach]]), starts + tf.range(length), batch_dims=1)


def gain(waveforms: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """By up to 6 dB either way."""
    return waveforms * 2 ** (2 * noise[:, 2, None] - 1)


def mask(spectrograms: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Blanks up to a tenth of the frames, and of the bands (SpecAugment; Park et al., 2019)."""
    places = (tf.range(side, dtype=tf.float32) / side for side in spectrograms.shape[1:3])
    frames, bands = (
        tf.abs(place - noise[:, at, None]) < 0.05 * noise[:, at + 2, None] for at, place in enumerate(places, 3)
    )
    return tf.where(frames[:, :, None, None] | bands[:, None, :, None], 0.0, spectrograms)


OF_WAVEFORMS = {"shift": shift, "gain": gain}
