"""Augmentation of whole batches inside the training step, from uniform numbers drawn beforehand."""

import itertools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfmill.config import user_code

Augmentation = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # float images in 0..255, and batch x numbers
FLIP = 0  # which of the numbers decides on a flip
NUMBERS, PARTNER = 18, 17  # the last chooses the image to blend with
MIXUP = "mixup"  # which changes the labels too, so the learner applies it


def _each(values: tf.Tensor) -> tf.Tensor:
    return values[:, None, None, None]


def _mirrored(images: tf.Tensor, numbers: tf.Tensor, axis: int) -> tf.Tensor:
    """The older Select takes whole images, which on a CPU is three times as fast as `tf.where`."""
    return tf.raw_ops.Select(condition=numbers < 0.5, x=tf.reverse(images, [axis]), y=images)


def flip(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    return _mirrored(images, noise[:, FLIP], 2)


def flip_vertical(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    return _mirrored(images, noise[:, 1], 1)


def shift(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """By up to a sixteenth of each side, reflecting at the edges."""
    for axis in (1, 2):
        side = images.shape[axis]
        reach = side // 16
        if reach:
            offsets = tf.cast(noise[:, 1 + axis] * (2 * reach + 1), tf.int32) - reach
            positions = tf.abs(tf.range(side) + offsets[:, None])
            images = tf.gather(images, side - 1 - tf.abs(side - 1 - positions), axis=axis, batch_dims=1)
    return images


def brightness(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    return images + _each(noise[:, 4] - 0.5) * 50


def contrast(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    mean = tf.reduce_mean(images, [1, 2, 3], keepdims=True)
    return mean + (images - mean) * _each(0.8 + 0.4 * noise[:, 5])


def cutout(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Greys out a box of a quarter of each side."""
    places = (tf.range(side, dtype=tf.float32) / side for side in images.shape[1:3])
    rows, columns = (tf.abs(place - noise[:, at, None]) < 0.125 for at, place in enumerate(places, 6))
    return tf.where(rows[:, :, None, None] & columns[:, None, :, None], 127.5, images)


def crop(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Enlarges a part with 70 to 100% of each side."""
    part = 0.7 + 0.3 * noise[:, 8, None, None]
    places = zip(_places(images), images.shape[1:3], (9, 10), strict=True)
    moved = (part * place + (noise[:, at, None, None] - 0.5) * (1 - part) * (side - 1) for place, side, at in places)
    return _sampled(images, *moved)


def rotate(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """By up to 15 degrees, reflecting at the edges."""
    angle, (rows, columns) = (noise[:, 11, None, None] - 0.5) * np.pi / 6, _places(images)
    cosine, sine = tf.cos(angle), tf.sin(angle)
    return _sampled(images, rows * cosine - columns * sine, rows * sine + columns * cosine)


def colour(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Changes the saturation by up to 30%, and each channel's gain by up to 10%."""
    grey = tf.reduce_mean(images, -1, keepdims=True)
    gains = 0.9 + 0.2 * noise[:, None, None, 13 : 13 + images.shape[-1]]
    return (grey + (images - grey) * _each(0.7 + 0.6 * noise[:, 12])) * gains


def mixup(pairs: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Blends images or one-hot labels with those that follow them on the last axis: up to half, and mostly little."""
    own, other = tf.split(pairs, 2, -1)
    return own + tf.reshape(0.5 * noise[:, 16] ** 3, [-1] + [1] * (own.shape.rank - 1)) * (other - own)


def _places(images: tf.Tensor) -> list[tf.Tensor]:
    """Each pixel's row and column, from the middle."""
    return list(
        tf.meshgrid(*(tf.range(side, dtype=tf.float32) - (side - 1) / 2 for side in images.shape[1:3]), indexing="ij")
    )


def _sampled(images: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """Bilinear, by plain gathering: XLA compiles neither of TensorFlow's own operations for it."""
    _, height, width, channels = images.shape

    def neighbours(places: tf.Tensor, side: int) -> list[tuple[tf.Tensor, tf.Tensor]]:
        places = tf.abs(side - 1 - tf.abs(side - 1 - tf.abs(places + (side - 1) / 2)))
        low = tf.floor(places)
        both = ((low, 1 - places + low), (low + 1, places - low))
        return [(tf.minimum(tf.cast(at, tf.int32), side - 1), weight) for at, weight in both]

    flat = tf.reshape(images, [-1, height * width, channels])
    corners = itertools.product(neighbours(rows, height), neighbours(columns, width))
    return tf.add_n([tf.gather(flat, y * width + x, batch_dims=1) * (a * b)[..., None] for (y, a), (x, b) in corners])


_ALL = (flip, flip_vertical, shift, crop, rotate, brightness, contrast, colour, cutout, mixup)
BUILT_IN = {one.__name__: one for one in _ALL}


def named(name: str) -> Augmentation:
    if user_code.is_reference(name):
        function = user_code.callable_or_factory(name)
        options = {"training": True} if hasattr(function, "trainable") else {}  # a Keras layer
        return lambda images, noise: tf.cast(function(images, **options), tf.float32)
    return BUILT_IN[name]
