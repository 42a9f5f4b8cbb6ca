"""Augmentation of whole batches inside the training step, from uniform numbers drawn beforehand."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfmill.core.base import user_code

Augmentation = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # float pictures in 0..255, and batch x numbers
FLIP = 0  # which of the numbers decides on a flip


def _each(values: tf.Tensor) -> tf.Tensor:
    return values[:, None, None, None]


def flip(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    return tf.where(_each(noise[:, FLIP] < 0.5), tf.reverse(images, [2]), images)


def flip_vertical(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    return tf.where(_each(noise[:, 1] < 0.5), tf.reverse(images, [1]), images)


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


BUILT_IN = {one.__name__: one for one in (flip, flip_vertical, shift, brightness, contrast, cutout)}


def named(name: str) -> Augmentation:
    if user_code.is_reference(name):
        function = user_code.callable_or_factory(name)
        options = {"training": True} if hasattr(function, "trainable") else {}  # a Keras layer
        return lambda images, noise: tf.cast(function(images, **options), tf.float32)
    return BUILT_IN[name]


def mirror_is_harmless(pixels: NDArray[np.uint8], labels: NDArray[np.int64]) -> bool:
    """Whether a mirrored picture is as near to its own class as the picture itself.

    True of photos of things, and false of digits, text and arrows: there, mirroring pulls the nearest
    neighbours away from the right class. Also false where all pictures of a class face one way.
    """
    small = tf.image.resize(pixels, [min(side, 16) for side in pixels.shape[1:3]], "area").numpy()
    small -= small.mean((1, 2, 3), keepdims=True)
    small /= np.sqrt((small**2).sum((1, 2, 3), keepdims=True)) + 1e-6
    flat, neighbours = small.reshape(len(small), -1), min(5, len(small) - 1)

    def agreement(queries: NDArray[np.float32]) -> NDArray[np.float64]:
        similarity = queries.reshape(len(small), -1) @ flat.T
        np.fill_diagonal(similarity, -np.inf)
        closest = np.argpartition(-similarity, neighbours - 1, axis=1)[:, :neighbours]
        return np.asarray((labels[closest] == labels[:, None]).mean(1))

    lost = agreement(small) - agreement(small[:, :, ::-1])
    groups = [lost] + [lost[labels == label] for label in np.unique(labels)]
    return not any(g.mean() > max(0.1, 3 * g.std() / np.sqrt(len(g))) for g in groups if len(g) >= 10)
