"""Tags, as a head on frozen features is fitted to them: a logistic regression for each."""

import numpy as np
import tensorflow as tf
from scipy import optimize, special

from tfmill.models.labelled import NEVER, Labelled, Linear
from tfmill.tasks.multilabel import scorer

_HEAVIEST = 10.0


def lifts(marks: np.ndarray) -> np.ndarray:
    """How much more an example counts for a tag if it has it: the root of the odds against that."""
    counts = marks.sum(0)
    return np.asarray(np.sqrt((len(marks) - counts) / np.maximum(counts, 1)).clip(1, _HEAVIEST), np.float32)


def crossentropy(logits: np.ndarray, marks: np.ndarray) -> np.ndarray:
    return np.asarray(np.logaddexp(0, np.where(marks, -logits, logits)))


class Tagged(Labelled):
    @classmethod
    def kinds(cls, labels: np.ndarray) -> np.ndarray:
        """By each example's rarest tag."""
        rank = np.argsort(np.argsort(-labels.sum(0), kind="stable")).astype(np.int16) + 1
        return np.asarray((labels * rank).max(1))

    def worth(self, counted: np.ndarray) -> np.ndarray:
        return counted

    def merits(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(((logits >= 0) == self.labels).mean(1))

    def score(self, logits: np.ndarray) -> float:
        return scorer.mean_precision(scorer.compare(special.expit(logits), self.labels))

    def loss(self, logits: np.ndarray) -> float:
        return 1 - self.score(logits)

    def fit(self, values: np.ndarray, chosen: np.ndarray, penalty: float) -> Linear:
        """All tags at once, which takes about as long as one."""
        given, marks = np.pad(values[chosen], [(0, 0), (0, 1)], constant_values=1), self.labels[chosen]
        weights = np.where(marks, self._lifts(), np.float32(1))
        decay = np.append(np.full(values.shape[1], 1 / penalty, np.float32), np.float32(0.01))[:, None]

        def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
            logits = given @ (both := flat.reshape(-1, self.classes).astype(np.float32))
            total = (weights * crossentropy(logits, marks)).sum(dtype=float) + (decay * both**2).sum(dtype=float) / 2
            return total, (given.T @ (weights * (special.expit(logits) - marks)) + decay * both).ravel().astype(float)

        start = np.zeros(given.shape[1] * self.classes)
        found = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 100})
        both, present = found.x.reshape(-1, self.classes).astype(np.float32), marks.any(0)
        return Linear(both[:-1] * present, np.where(present, both[-1], np.float32(NEVER)))

    def absent(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(weights @ self.labels == 0)

    def spot_losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        marks = tf.broadcast_to(tf.cast(labels, tf.float32)[:, None], tf.shape(logits))
        return tf.reduce_sum(tf.nn.weighted_cross_entropy_with_logits(marks, logits, self._lifts()), -1)

    def _lifts(self) -> np.ndarray:
        return lifts(self.labels) if self.is_balanced else np.ones(self.classes, np.float32)
