"""Augmentations of batches of float images in 0..255. Each reads columns of its own from the random numbers."""

import itertools

import numpy as np
import tensorflow as tf

from tfmill.modalities.augmentation import FLIP_NUMBER, Augmentation


def flip(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    return _half_reversed(images, noise[:, FLIP_NUMBER], axis=2)


def flip_vertical(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    return _half_reversed(images, noise[:, 1], axis=1)


def shift(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """By up to a sixteenth of each side, reflecting at the edges."""
    for axis in (1, 2):
        side = images.shape[axis]
        reach = side // 16
        if reach:
            offsets = tf.cast(noise[:, 1 + axis] * (2 * reach + 1), tf.int32) - reach
            positions = tf.abs(tf.range(side) + offsets[:, None])
            reflected = side - 1 - tf.abs(side - 1 - positions)
            images = tf.gather(images, reflected, axis=axis, batch_dims=1)
    return images


def brightness(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """By up to 25 levels either way."""
    return images + _per_image(noise[:, 4] - 0.5) * 50


def contrast(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """By up to 20% either way."""
    mean = tf.reduce_mean(images, [1, 2, 3], keepdims=True)
    return mean + (images - mean) * _per_image(0.8 + 0.4 * noise[:, 5])


def cutout(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Greys out a box of a quarter of each side (DeVries and Taylor, 2017)."""
    rows, columns = (tf.range(side, dtype=tf.float32) / side for side in images.shape[1:3])
    in_rows = tf.abs(rows - noise[:, 6, None]) < 0.125
    in_columns = tf.abs(columns - noise[:, 7, None]) < 0.125
    return tf.where(in_rows[:, :, None, None] & in_columns[:, None, :, None], 127.5, images)


def crop(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Enlarges a part with 70 to 100% of each side."""
    height, width = images.shape[1:3]
    rows, columns = _centred_grid(images)
    kept = 0.7 + 0.3 * noise[:, 8, None, None]
    rows = kept * rows + (noise[:, 9, None, None] - 0.5) * (1 - kept) * (height - 1)
    columns = kept * columns + (noise[:, 10, None, None] - 0.5) * (1 - kept) * (width - 1)
    return _bilinear(images, rows, columns)


def rotate(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """By up to 15 degrees, reflecting at the edges."""
    angle = (noise[:, 11, None, None] - 0.5) * np.pi / 6
    cosine = tf.cos(angle)
    sine = tf.sin(angle)
    rows, columns = _centred_grid(images)
    return _bilinear(images, rows * cosine - columns * sine, rows * sine + columns * cosine)


def colour(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Changes the saturation by up to 30%, and each channel's gain by up to 10%."""
    grey = tf.reduce_mean(images, -1, keepdims=True)
    columns = 13 + np.arange(images.shape[-1]) % 3  # further bands share the three numbers
    gains = 0.9 + 0.2 * tf.gather(noise, columns, axis=1)[:, None, None]
    return (grey + (images - grey) * _per_image(0.7 + 0.6 * noise[:, 12])) * gains


BUILT_IN: dict[str, Augmentation] = {
    function.__name__: function
    for function in (flip, flip_vertical, shift, crop, rotate, brightness, contrast, colour, cutout)
}


def _per_image(values: tf.Tensor) -> tf.Tensor:
    return values[:, None, None, None]


def _half_reversed(images: tf.Tensor, numbers: tf.Tensor, axis: int) -> tf.Tensor:
    # The older Select takes whole images, which on a CPU is three times as fast as `tf.where`.
    return tf.raw_ops.Select(condition=numbers < 0.5, x=tf.reverse(images, [axis]), y=images)


def _centred_grid(images: tf.Tensor) -> list[tf.Tensor]:
    """Each pixel's row and column, counted from the middle."""
    axes = (tf.range(side, dtype=tf.float32) - (side - 1) / 2 for side in images.shape[1:3])
    return list(tf.meshgrid(*axes, indexing="ij"))


def _bilinear(images: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """Samples the images at these centred positions by gathering, as XLA compiles neither of TensorFlow's own ways."""
    _, height, width, channels = images.shape
    flat = tf.reshape(images, [-1, height * width, channels])
    corners = itertools.product(_neighbours(rows, height), _neighbours(columns, width))
    weighted = [
        tf.gather(flat, row * width + column, batch_dims=1) * (row_weight * column_weight)[..., None]
        for (row, row_weight), (column, column_weight) in corners
    ]
    return tf.add_n(weighted)


def _neighbours(positions: tf.Tensor, side: int) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """The two pixels next to each centred position along one axis, with their weights. The edges reflect."""
    positions = tf.abs(side - 1 - tf.abs(side - 1 - tf.abs(positions + (side - 1) / 2)))
    low = tf.floor(positions)
    both = ((low, 1 - positions + low), (low + 1, positions - low))
    return [(tf.minimum(tf.cast(index, tf.int32), side - 1), weight) for index, weight in both]
