"""Labels as a linear probe is fitted to them and judged by them, dealt out to cross-validation folds."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tfmill.config.settings import Train
from tfmill.models.rows import Rows, blocks

FOLDS = 5
ABSENT_LOGIT = -30.0  # for a class without examples
_LOWEST_EXPONENT = -50.0  # below it come subnormal numbers, on which some CPUs are very slow
_LOGIT_SCALES = np.geomspace(0.25, 8, 11).tolist()  # inverse temperatures


def assign_folds(strata: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Stratified group k-fold: deals the groups out to the folds in turn, in the order of their strata."""
    _, first_rows, group_ids = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(first_rows)), strata[first_rows]))
    return np.asarray((np.argsort(order) % FOLDS)[group_ids])


class TrainingLoss(NamedTuple):
    """The weighted loss of several heads on some examples, with its derivatives by the logits."""

    total: float
    gradient: np.ndarray  # heads x outputs x examples
    curvature: np.ndarray  # heads x outputs: the second derivatives, summed over the examples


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
    def training_loss(self, rows: slice, logits: np.ndarray, weights: np.ndarray) -> TrainingLoss:
        """What a head is fitted by. It must be convex in the logits.

        Args:
            rows: Which examples the logits are for.
            logits: Heads x outputs x examples.
            weights: Heads x examples.
        """

    @abc.abstractmethod
    def example_scores(self, logits: Rows) -> np.ndarray:
        """How good each prediction is; 1 at best."""

    def score(self, logits: Rows) -> float:
        return float(self.weights() @ self.example_scores(logits))

    def loss(self, logits: Rows) -> float:
        """What heads are compared by."""
        return 1 - self.score(logits)

    def weights_by_head(self) -> np.ndarray:
        """The examples' weights for the head without each fold, and last, for the head on all of them."""
        return np.stack([self.weights(self.folds != fold) for fold in range(FOLDS + 1)])

    def fixed_bias(self, weights_by_head: np.ndarray) -> np.ndarray:
        """Heads x outputs: a part of the logits that is not learned."""
        return np.zeros((len(weights_by_head), self.outputs), np.float32)

    def weights(self, chosen: np.ndarray | bool = True) -> np.ndarray:
        """Of the chosen examples; they add up to 1."""
        weights = self._balanced(np.broadcast_to(chosen, len(self.labels)).astype(np.float32))
        return np.asarray(weights / max(weights.sum(), 1e-9), np.float32)

    def gain(self, logits: Rows, baseline_logits: Rows) -> tuple[float, float]:
        """How much better the logits score than the baseline's, and the standard error of that, by group."""
        gains = self.weights() * (self.example_scores(logits) - self.example_scores(baseline_logits))
        return float(gains.sum()), float(np.linalg.norm(np.bincount(self.groups, gains)))

    def take(self, rows: slice | np.ndarray) -> Self:
        return dataclasses.replace(self, labels=self.labels[rows], groups=self.groups[rows], folds=self.folds[rows])

    def first(self, count: int) -> Self:
        return self.take(slice(count))

    def with_fewer_outputs(self, most: int) -> tuple[np.ndarray, Self]:
        """A smaller problem of the same kind, with the most frequent outputs: its rows, and their labels."""
        return np.arange(len(self.labels)), self

    def _balanced(self, is_counted: np.ndarray) -> np.ndarray:
        return is_counted


class LocalLabels(ProbeLabels):
    """Labels that one small part of an image can decide, so that multiple-instance learning may suit them."""

    @abc.abstractmethod
    def absent(self, weights: np.ndarray) -> np.ndarray:
        """Which outputs have no example of any weight."""

    def fixed_bias(self, weights_by_head: np.ndarray) -> np.ndarray:
        """It rules out what a head has no example of."""
        return np.where([self.absent(weights) for weights in weights_by_head], np.float32(ABSENT_LOGIT), np.float32(0))


class ClassLabels(LocalLabels):
    """One class id for each example. The head is a multinomial logistic regression."""

    @classmethod
    def strata(cls, labels: np.ndarray) -> np.ndarray:
        return labels

    def training_loss(self, rows: slice, logits: np.ndarray, weights: np.ndarray) -> TrainingLoss:
        of_label = (slice(None), self.labels[rows], np.arange(logits.shape[-1]))
        shifted = logits - logits.max(1, keepdims=True)
        probabilities = np.exp(np.maximum(shifted, _LOWEST_EXPONENT))
        totals = probabilities.sum(1)
        probabilities /= totals[:, None]
        crossentropy = np.log(totals) - shifted[of_label]
        gradient = probabilities * weights[:, None]
        curvature = np.vecdot(gradient, 1 - probabilities)
        gradient[of_label] -= weights
        return TrainingLoss(float(np.sum(weights * crossentropy, dtype=float)), gradient, curvature)

    def example_scores(self, logits: Rows) -> np.ndarray:
        predicted = np.concatenate([logits[block].argmax(1) for block in blocks(logits)])
        return np.asarray(predicted == self.labels, float)

    def loss(self, logits: Rows) -> float:
        """The cross-entropy at the best temperature, bounded so that a few wrong labels do not decide."""
        of_label = self.label_probabilities(logits, _LOGIT_SCALES)
        return float(np.min(-np.log(of_label + 0.01) @ self.weights()))

    def label_probabilities(self, logits: Rows, scales: Sequence[float]) -> np.ndarray:
        """Scales x examples: the probability of each example's label, when its logits are multiplied by the scale."""
        probabilities = np.zeros((len(scales), len(logits)))
        for block in blocks(logits):
            values = logits[block]
            shifted = values - values.max(1, keepdims=True)
            for of_scale, scale in zip(probabilities, scales, strict=True):
                odds = np.exp(shifted * scale)
                of_scale[block] = odds[np.arange(len(odds)), self.labels[block]] / odds.sum(1)
        return probabilities

    def with_fewer_outputs(self, most: int) -> tuple[np.ndarray, Self]:
        kept = np.sort(np.argsort(-np.bincount(self.labels, minlength=self.outputs), kind="stable")[:most])
        rows = np.flatnonzero(np.isin(self.labels, kept))
        class_ids = np.searchsorted(kept, self.labels[rows])
        return rows, dataclasses.replace(self.take(rows), labels=class_ids, outputs=len(kept))

    def absent(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(np.bincount(self.labels, weights, self.outputs) == 0)

    def _balanced(self, is_counted: np.ndarray) -> np.ndarray:
        if not self.is_balanced:
            return is_counted
        return np.asarray(is_counted / np.maximum(np.bincount(self.labels, is_counted), 1)[self.labels])
