"""A classifier's losses, by name. Each takes one-hot targets and logits."""

import functools

import tensorflow as tf

from tfmill.models import losses
from tfmill.models.losses import Loss

SMOOTHING = 0.2
LIGHT_SMOOTHING = 0.1


def crossentropy(targets: tf.Tensor, logits: tf.Tensor, smoothing: float = 0.0) -> tf.Tensor:
    smoothed = targets * (1 - smoothing) + smoothing / targets.shape[-1]
    return -tf.reduce_sum(smoothed * tf.nn.log_softmax(logits), -1)


def focal(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """The focal loss (Lin et al., 2017), with gamma = 2."""
    loss = crossentropy(targets, logits)
    return (1 - tf.exp(-loss)) ** 2 * loss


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
    external = losses.lookup(name)

    def loss(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        labels = tf.argmax(targets, -1) if external.takes_ids else targets
        return external.per_example(labels, logits if external.takes_logits else tf.nn.softmax(logits))

    return loss
