"""Multi-hot labels as a linear probe is fitted to them: a logistic regression for each tag."""

import numpy as np
import tensorflow as tf
from scipy import optimize, special

from tfmill.models.probe_labels import ABSENT_LOGIT, LocalLabels
from tfmill.models.ridge import Linear
from tfmill.tasks.multilabel import cells, metrics

_HEAVIEST = 10.0
_BIAS_PENALTY = 0.01


def positive_weights(labels: np.ndarray) -> np.ndarray:
    """How much more an example counts for a tag if it has it: the root of the odds against that."""
    odds = cells.absent(labels).sum(0) / np.maximum(cells.present(labels).sum(0), 1)
    return np.asarray(np.sqrt(odds).clip(1, _HEAVIEST), np.float32)


def binary_crossentropy(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each cell; 0 for an unknown one."""
    return np.asarray(np.logaddexp(0, np.where(cells.present(labels), -logits, logits)) * cells.known(labels))


class MultiHotLabels(LocalLabels):
    @classmethod
    def strata(cls, labels: np.ndarray) -> np.ndarray:
        """By each example's rarest tag."""
        has_tag = cells.present(labels)
        rarity = np.argsort(np.argsort(-has_tag.sum(0), kind="stable")).astype(np.int16) + 1
        return np.asarray((has_tag * rarity).max(1))

    def example_scores(self, logits: np.ndarray) -> np.ndarray:
        is_right = np.where(logits >= 0, cells.present(self.labels), cells.absent(self.labels))
        return np.asarray(is_right.sum(1) / np.maximum(cells.known(self.labels).sum(1), 1))

    def score(self, logits: np.ndarray) -> float:
        return metrics.mean_average_precision(metrics.compare(special.expit(logits), self.labels))

    def fit(self, features: np.ndarray, chosen: np.ndarray, inverse_penalty: float) -> Linear:
        """By L-BFGS for all tags at once, which takes about as long as for one."""
        inputs = np.pad(features[chosen], [(0, 0), (0, 1)], constant_values=1)  # the last weight is the bias
        labels = self.labels[chosen]
        has_tag = cells.present(labels)
        weights = np.where(has_tag, self._positive_weights(), np.float32(1)) * cells.known(labels)
        penalties = np.full((inputs.shape[1], 1), 1 / inverse_penalty, np.float32)
        penalties[-1] = _BIAS_PENALTY

        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            parameters = flat.reshape(-1, self.outputs).astype(np.float32)
            logits = inputs @ parameters
            loss = (weights * binary_crossentropy(logits, labels)).sum(dtype=float)
            loss += (penalties * parameters**2).sum(dtype=float) / 2
            gradient = inputs.T @ (weights * (special.expit(logits) - has_tag)) + penalties * parameters
            return loss, gradient.ravel().astype(float)

        start = np.zeros(inputs.shape[1] * self.outputs)
        result = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 100})
        fitted = result.x.reshape(-1, self.outputs).astype(np.float32)
        is_present = has_tag.any(0)
        return Linear(fitted[:-1] * is_present, np.where(is_present, fitted[-1], np.float32(ABSENT_LOGIT)))

    def absent(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(weights @ cells.present(self.labels) == 0)

    def losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        labels = tf.broadcast_to(tf.cast(labels, tf.int32)[:, None], tf.shape(logits))
        targets = tf.cast(labels == cells.PRESENT, tf.float32)
        per_tag = tf.nn.weighted_cross_entropy_with_logits(targets, logits, self._positive_weights())
        return tf.reduce_sum(per_tag * tf.cast(labels != cells.UNKNOWN, tf.float32), -1)

    def _positive_weights(self) -> np.ndarray:
        return positive_weights(self.labels) if self.is_balanced else np.ones(self.outputs, np.float32)
