"""One prediction from all the windows of an example: multiple-instance learning, as only the whole has a label.

The features are pooled, and the head comes after. So one window can decide, however many others there are, and
pooling continues what a convolutional network does within a window. A network that shows no features has its
outputs pooled.
"""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import keras
import tensorflow as tf

from tfmill.modalities.windows import Windows
from tfmill.models.head_config import HeadConfig
from tfmill.models.layers import Activations

Pooling = Callable[[Windows], tf.Tensor]  # from a vector for each window to one for each example


@runtime_checkable
class ShowsFeatures(Protocol):
    """A network in two parts, between which windows are pooled."""

    def features(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        """A vector for each input."""

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        """The network's outputs for such vectors."""


def peaks(windows: Windows) -> tf.Tensor:
    """Each feature's largest value."""
    return tf.math.unsorted_segment_max(*windows)


def means(windows: Windows) -> tf.Tensor:
    """Each feature's mean."""
    return tf.math.unsorted_segment_mean(*windows)


def peaks_and_means(windows: Windows) -> tf.Tensor:
    """For features whose first half are a window's peaks, and whose second half are its means."""
    first, second = (windows._replace(values=half) for half in tf.split(windows.values, 2, 1))
    return tf.concat([peaks(first), means(second)], 1)


def usual(head: HeadConfig) -> Pooling:
    """A class or a tag may show anywhere, while a number describes the whole."""
    return means if head.measures else peaks


def run(network: keras.Model, inputs: Windows, pooling: Pooling, training: bool = False) -> Activations:
    """Calls a network on each window, and gives a row for each example."""
    shows_features = isinstance(network, ShowsFeatures)
    first_part = network.features if shows_features else network
    if training:  # batch norm needs them all at once
        of_windows = inputs._replace(values=tf.cast(first_part(inputs.values, training=True), tf.float32))
    else:
        of_windows = inputs.map(lambda values: first_part(values, training=False))
    pooled = pooling(of_windows)
    return Activations(network.logits(pooled), pooled) if shows_features else Activations(pooled)
