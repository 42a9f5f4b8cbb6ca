"""A network's logits, as the mean over the views of the input that training has chosen."""

from collections.abc import Callable

import tensorflow as tf

from tfmill.store.results import Tuned
from tfmill.tasks.preprocessing import Tensors
from tfmill.tasks.serving import Network

Doubt = Callable[[tf.Tensor], tf.Tensor]  # from the first view's logits to a column of how far the others count, 0 to 1


def in_full(
    network: Network, images: tf.Tensor, tuned: Tuned, with_features: bool, doubt: Doubt | None = None
) -> Tensors:
    """The logits, those of the first view alone, and if asked for, its features.

    With `doubt`, the other views are computed only for the examples that they count for.
    """
    found = network(images, in_full=True) if with_features else {"logits": network(images)}
    first = tf.cast(found["logits"], tf.float32)
    if not doubt:
        return found | {"first": first, "logits": _mean(network, images, first, tuned)}
    rows = tf.where((shares := doubt(first))[:, 0] > 0)

    def changes() -> tf.Tensor:
        own = tf.gather_nd(first, rows)
        return tf.scatter_nd(
            rows, _mean(network, tf.gather_nd(images, rows), own, tuned) - own, tf.shape(first, tf.int64)
        )

    change = tf.cond(tf.size(rows) > 0, changes, lambda: tf.zeros_like(first))
    return found | {"first": first, "logits": first + shares * change}


def logits(network: Network, images: tf.Tensor, tuned: Tuned, doubt: Doubt | None = None) -> tf.Tensor:
    """The same as those of `in_full`, in a graph without branches, which every format can hold."""
    found = in_full(network, images, tuned, with_features=False)
    return blended(found["first"], found["logits"], doubt) if doubt else found["logits"]


def blended(first: tf.Tensor, mean: tf.Tensor, doubt: Doubt) -> tf.Tensor:
    return first + doubt(first) * (mean - first)


def _mean(network: Network, images: tf.Tensor, first: tf.Tensor, tuned: Tuned) -> tf.Tensor:
    others = [tf.cast(network(view), tf.float32) for view in _views(images, tuned)[1:]]
    return tf.add_n([first, *others]) / (1 + len(others))


def _views(images: tf.Tensor, tuned: Tuned) -> list[tf.Tensor]:
    def mirrored(view: tf.Tensor) -> tf.Tensor:
        return tf.reverse(view, [2]) if tuned.get("mirror") else view

    views = [images, mirrored(images)] if tuned.get("mirror") else [images]
    if tuned.get("shift"):  # by one pixel, along the diagonal
        padded = tf.pad(images, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
        views += [padded[:, :-2, :-2], mirrored(padded[:, 2:, 2:])]
    return views
