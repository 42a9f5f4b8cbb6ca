"""A network's logits, as the mean over the views of the input that training has chosen."""

import tensorflow as tf

from tfmill.core.store.results import Tuned
from tfmill.core.tasks.preprocessing import Tensors
from tfmill.core.tasks.serving import Network


def in_full(network: Network, images: tf.Tensor, tuned: Tuned, with_features: bool) -> Tensors:
    """The mean logits of the views, and if asked for, the features of the first."""
    each = [
        network(view, in_full=True) if with_features else {"logits": network(view)} for view in _views(images, tuned)
    ]
    return each[0] | {"logits": tf.add_n([tf.cast(one["logits"], tf.float32) for one in each]) / len(each)}


def logits(network: Network, images: tf.Tensor, tuned: Tuned) -> tf.Tensor:
    return in_full(network, images, tuned, with_features=False)["logits"]


def _views(images: tf.Tensor, tuned: Tuned) -> list[tf.Tensor]:
    def mirrored(view: tf.Tensor) -> tf.Tensor:
        return tf.reverse(view, [2]) if tuned.get("mirror") else view

    views = [images, mirrored(images)] if tuned.get("mirror") else [images]
    if tuned.get("shift"):  # by one pixel, along the diagonal
        padded = tf.pad(images, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
        views += [padded[:, :-2, :-2], mirrored(padded[:, 2:, 2:])]
    return views
