"""Labels as a linear probe is fitted to them and judged by them, dealt out to cross-validation folds."""

import abc
import dataclasses
import warnings
from typing import Self

import numpy as np
import tensorflow as tf
from scipy import special

from tfmill.config.settings import Train
from tfmill.models.ridge import Linear

FOLDS = 5
ABSENT_LOGIT = -30.0  # for a class without examples


def assign_folds(strata: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Stratified group k-fold: deals the groups out to the folds in turn, in the order of their strata."""
    _, first_rows, group_ids = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(first_rows)), strata[first_rows]))
    return np.asarray((np.argsort(order) % FOLDS)[group_ids])


@dataclasses.dataclass(frozen=True)
class ProbeLabels(abc.ABC):
    """The training labels of one kind of target.

    Attributes:
        labels: One row for each example.
        groups: Numbered from 0. Near-duplicates share one, and so share a fold.
        folds: Each example's cross-validation fold.
        outputs: How many numbers the head gives.
        is_balanced: Whether rare classes count for more.
    """

    labels: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    outputs: int
    is_balanced: bool

    @classmethod
    def of(cls, labels: np.ndarray, groups: np.ndarray, outputs: int, settings: Train) -> Self:
        group_ids = np.unique(groups, return_inverse=True)[1]
        folds = assign_folds(cls.strata(labels), groups, settings.seed)
        return cls(labels, group_ids, folds, outputs, settings.balance != "none")

    @classmethod
    @abc.abstractmethod
    def strata(cls, labels: np.ndarray) -> np.ndarray:
        """A value for each example, whose range each fold should cover."""

    @abc.abstractmethod
    def fit(self, features: np.ndarray, chosen: np.ndarray, inverse_penalty: float) -> Linear:
        """Fits a head on the chosen rows. `inverse_penalty` is scikit-learn's C."""

    @abc.abstractmethod
    def example_scores(self, logits: np.ndarray) -> np.ndarray:
        """How good each prediction is; 1 at best."""

    def score(self, logits: np.ndarray) -> float:
        return float(self.weights() @ self.example_scores(logits))

    def loss(self, logits: np.ndarray) -> float:
        """What heads are compared by."""
        return 1 - self.score(logits)

    def weights(self, chosen: np.ndarray | bool = True) -> np.ndarray:
        """Of the chosen examples; they add up to 1."""
        weights = self._balanced(np.broadcast_to(chosen, len(self.labels)).astype(np.float32))
        return np.asarray(weights / max(weights.sum(), 1e-9), np.float32)

    def gain(self, logits: np.ndarray, baseline_logits: np.ndarray) -> tuple[float, float]:
        """How much better the logits score than the baseline's, and the standard error of that, by group."""
        gains = self.weights() * (self.example_scores(logits) - self.example_scores(baseline_logits))
        return float(gains.sum()), float(np.linalg.norm(np.bincount(self.groups, gains)))

    def take(self, rows: slice | np.ndarray) -> Self:
        return dataclasses.replace(self, labels=self.labels[rows], groups=self.groups[rows], folds=self.folds[rows])

    def first(self, count: int) -> Self:
        return self.take(slice(count))

    def _balanced(self, is_counted: np.ndarray) -> np.ndarray:
        return is_counted


class LocalLabels(ProbeLabels):
    """Labels that one small part of an image can decide, so that multiple-instance learning may suit them."""

    @abc.abstractmethod
    def absent(self, weights: np.ndarray) -> np.ndarray:
        """Which outputs have no example of any weight."""

    @abc.abstractmethod
    def losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """For several heads at once: from logits of batch x heads x outputs to batch x heads."""


class ClassLabels(LocalLabels):
    """One class id for each example. The head is a multinomial logistic regression."""

    @classmethod
    def strata(cls, labels: np.ndarray) -> np.ndarray:
        return labels

    def fit(self, features: np.ndarray, chosen: np.ndarray, inverse_penalty: float) -> Linear:
        from sklearn.linear_model import LogisticRegression

        kernel = np.zeros((features.shape[1], self.outputs), np.float32)
        bias = np.full(self.outputs, ABSENT_LOGIT, np.float32)
        present = np.unique(self.labels[chosen])
        bias[present] = 0
        if len(present) > 1:
            weights = self.weights(chosen)[chosen] * chosen.sum()
            with warnings.catch_warnings(action="ignore"):  # the last digits of the weights do not matter
                fitted = LogisticRegression(C=inverse_penalty).fit(features[chosen], self.labels[chosen], weights)
            with_weights = present[-len(fitted.coef_) :]  # of two classes, only the second has any
            kernel[:, with_weights] = fitted.coef_.T
            bias[with_weights] = fitted.intercept_
        return Linear(kernel, bias)

    def example_scores(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(logits.argmax(1) == self.labels, float)

    def loss(self, logits: np.ndarray) -> float:
        """The cross-entropy at the best temperature, bounded so that a few wrong labels do not decide."""
        losses = []
        for scale in np.geomspace(0.25, 8, 11):
            of_label = special.softmax(logits * scale, 1)[np.arange(len(logits)), self.labels]
            losses.append(float(self.weights() @ -np.log(of_label + 0.01)))
        return min(losses)

    def absent(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(np.bincount(self.labels, weights, self.outputs) == 0)

    def losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return -tf.reduce_sum(tf.nn.log_softmax(logits) * tf.one_hot(labels, self.outputs)[:, None], -1)

    def _balanced(self, is_counted: np.ndarray) -> np.ndarray:
        if not self.is_balanced:
            return is_counted
        return np.asarray(is_counted / np.maximum(np.bincount(self.labels, is_counted), 1)[self.labels])
