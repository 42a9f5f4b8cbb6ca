"""A classifier's losses, by name."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tfmill.config import user_code

Loss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # one-hot labels and logits, to one loss per example
SMOOTHING, LIGHT_SMOOTHING = 0.2, 0.1


def crossentropy(labels: tf.Tensor, logits: tf.Tensor, smoothing: float = 0.0) -> tf.Tensor:
    targets = labels * (1 - smoothing) + smoothing / labels.shape[-1]
    return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), -1)


def focal(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    plain = crossentropy(labels, logits)
    return (1 - tf.exp(-plain)) ** 2 * plain


BUILT_IN: dict[str, Loss] = {
    "crossentropy": crossentropy,
    "categorical_crossentropy": crossentropy,
    "sparse_categorical_crossentropy": crossentropy,
    "smoothed_crossentropy": functools.partial(crossentropy, smoothing=SMOOTHING),
    "lightly_smoothed_crossentropy": functools.partial(crossentropy, smoothing=LIGHT_SMOOTHING),
    "focal": focal,
}


def named(name: str) -> Loss:
    if name in BUILT_IN:
        return BUILT_IN[name]
    function: Any = user_code.callable_or_factory(name) if user_code.is_reference(name) else keras.losses.get(name)
    is_object = isinstance(function, keras.losses.Loss)
    wants_logits = is_object and function.get_config().get("from_logits", False)
    wants_ids = is_object and function.name.startswith("sparse")
    per_example = function.call if is_object else function
    return lambda labels, logits: per_example(
        tf.argmax(labels, -1) if wants_ids else labels, logits if wants_logits else tf.nn.softmax(logits)
    )
