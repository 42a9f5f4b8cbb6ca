"""Labels as a linear head is fitted to them and judged by them. These are classes; other targets override that."""

import dataclasses
import warnings
from typing import ClassVar, NamedTuple, Self

import numpy as np
import tensorflow as tf
from scipy import special

from tfmill.config.settings import Train

FOLDS = 5
NEVER = -30.0  # the logit of a class without examples


class Linear(NamedTuple):
    kernel: np.ndarray
    bias: np.ndarray


@dataclasses.dataclass(frozen=True)
class Labelled:
    HAS_SPOTS: ClassVar[bool] = True  # whether one spot of an image can decide

    labels: np.ndarray
    families: np.ndarray
    folds: np.ndarray
    classes: int
    is_balanced: bool  # whether each class counts the same

    @classmethod
    def of(cls, labels: np.ndarray, families: np.ndarray, classes: int, settings: Train) -> Self:
        """Deals the families of each kind out to the folds in turn."""
        _, firsts, family = np.unique(families, return_index=True, return_inverse=True)
        order = np.lexsort((np.random.default_rng(settings.seed).random(len(firsts)), cls.kinds(labels)[firsts]))
        return cls(labels, family, (np.argsort(order) % FOLDS)[family], classes, settings.balance != "none")

    @classmethod
    def kinds(cls, labels: np.ndarray) -> np.ndarray:
        return labels

    def first(self, count: int) -> Self:
        return self.take(slice(count))

    def take(self, rows: slice | np.ndarray) -> Self:
        return dataclasses.replace(self, labels=self.labels[rows], families=self.families[rows], folds=self.folds[rows])

    def weights(self, chosen: np.ndarray | bool = True) -> np.ndarray:
        """Of the chosen examples; they add up to 1."""
        each = self.worth(np.broadcast_to(chosen, len(self.labels)).astype(np.float32))
        return np.asarray(each / max(each.sum(), 1e-9), np.float32)

    def worth(self, counted: np.ndarray) -> np.ndarray:
        return counted / np.maximum(np.bincount(self.labels, counted), 1)[self.labels] if self.is_balanced else counted

    def merits(self, logits: np.ndarray) -> np.ndarray:
        """How good each answer is; 1 at best."""
        return np.asarray(logits.argmax(1) == self.labels, float)

    def score(self, logits: np.ndarray) -> float:
        return float(self.weights() @ self.merits(logits))

    def gain(self, ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
        """How much better our logits are than theirs, and the standard error of that, counting a family once."""
        each = self.weights() * (self.merits(ours) - self.merits(theirs))
        return float(each.sum()), float(np.linalg.norm(np.bincount(self.families, each)))

    def loss(self, logits: np.ndarray) -> float:
        """At the temperature that suits them, and bounded, so that a few wrong labels do not decide."""
        chances = (special.softmax(logits * scale, 1) for scale in np.geomspace(0.25, 8, 11))
        own = (each[np.arange(len(logits)), self.labels] for each in chances)
        return min(float(self.weights() @ -np.log(each + 0.01)) for each in own)

    def fit(self, values: np.ndarray, chosen: np.ndarray, penalty: float) -> Linear:
        """On the chosen rows. `penalty` is scikit-learn's C."""
        from sklearn.linear_model import LogisticRegression

        kernel, bias = np.zeros((values.shape[1], self.classes), np.float32), np.full(self.classes, NEVER, np.float32)
        bias[present := np.unique(self.labels[chosen])] = 0
        if len(present) > 1:
            with warnings.catch_warnings(action="ignore"):  # the last digits of the weights do not matter
                weights = self.weights(chosen)[chosen] * chosen.sum()
                fitted = LogisticRegression(C=penalty).fit(values[chosen], self.labels[chosen], weights)
            own = present[-len(fitted.coef_) :]  # of two classes, only the second has weights
            kernel[:, own], bias[own] = fitted.coef_.T, fitted.intercept_
        return Linear(kernel, bias)

    def absent(self, weights: np.ndarray) -> np.ndarray:
        """The outputs that have no example of any weight."""
        return np.asarray(np.bincount(self.labels, weights, self.classes) == 0)

    def spot_losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """From batch x heads x outputs to batch x heads."""
        return -tf.reduce_sum(tf.nn.log_softmax(logits) * tf.one_hot(labels, self.classes)[:, None], -1)
