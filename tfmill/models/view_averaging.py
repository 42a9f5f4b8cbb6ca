"""Test-time augmentation: a network's logits, averaged over mirrored and shifted views of its input."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfmill.modalities.modality import FixedSizeModality
from tfmill.models.estimator import FittedModel
from tfmill.models.layers import Activations

# From the first view's logits to a column that says how far the other views count, from 0 to 1.
ViewWeight = Callable[[tf.Tensor], tf.Tensor]


class Averaged(NamedTuple):
    logits: tf.Tensor
    first_logits: tf.Tensor  # of the unchanged input alone
    features: tf.Tensor | None  # of the unchanged input, if they were asked for


class Averager:
    """Runs a fitted network on the views that its `params` name."""

    def __init__(self, fitted: FittedModel, modality: FixedSizeModality[Any]) -> None:
        self._fitted = fitted
        self._modality = modality

    def run(self, inputs: tf.Tensor, with_features: bool = False, view_weight: ViewWeight | None = None) -> Averaged:
        """With a `view_weight`, the other views are computed only for the examples that they count for."""
        fitted = self._fitted
        first = fitted.infer(inputs, with_activations=True) if with_features else Activations(fitted.infer(inputs))
        first_logits = tf.cast(first.logits, tf.float32)
        if not view_weight:
            return Averaged(self._mean(inputs, first_logits), first_logits, first.features)
        weights = view_weight(first_logits)
        rows = tf.where(weights[:, 0] > 0)

        def changes() -> tf.Tensor:
            chosen_logits = tf.gather_nd(first_logits, rows)
            change = self._mean(tf.gather_nd(inputs, rows), chosen_logits) - chosen_logits
            return tf.scatter_nd(rows, change, tf.shape(first_logits, tf.int64))

        change = tf.cond(tf.size(rows) > 0, changes, lambda: tf.zeros_like(first_logits))
        return Averaged(first_logits + weights * change, first_logits, first.features)

    def logits(self, inputs: tf.Tensor, view_weight: ViewWeight | None = None) -> tf.Tensor:
        """The same logits as `run` gives, in a graph without branches, which every export format can hold."""
        averaged = self.run(inputs)
        return blend(averaged.first_logits, averaged.logits, view_weight) if view_weight else averaged.logits

    def _mean(self, inputs: tf.Tensor, first_logits: tf.Tensor) -> tf.Tensor:
        views = self._modality.test_time_views(inputs, self._fitted.params.mirror, self._fitted.params.shift)
        other_logits = [tf.cast(self._fitted.infer(view), tf.float32) for view in views]
        return tf.add_n([first_logits, *other_logits]) / (1 + len(views))


def blend(first_logits: tf.Tensor, mean_logits: tf.Tensor, view_weight: ViewWeight) -> tf.Tensor:
    return first_logits + view_weight(first_logits) * (mean_logits - first_logits)
