"""Multi-hot labels as a linear probe is fitted to them: a logistic regression for each tag."""

import dataclasses
import functools
from typing import Self

import numpy as np
from scipy import special

from tfmill.models.probe_labels import LocalLabels, TrainingLoss
from tfmill.models.rows import Rows, affordable_rows, blocks
from tfmill.tasks.multilabel import cells, metrics

_HEAVIEST = 10.0


def positive_weights(labels: np.ndarray) -> np.ndarray:
    """How much more an example counts for a tag if it has it: the root of the odds against that."""
    odds = cells.absent(labels).sum(0) / np.maximum(cells.present(labels).sum(0), 1)
    return np.asarray(np.sqrt(odds).clip(1, _HEAVIEST), np.float32)


def binary_crossentropy(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each cell; 0 for an unknown one."""
    softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
    return np.asarray((softplus - logits * cells.present(labels)) * cells.known(labels))


class MultiHotLabels(LocalLabels):
    @classmethod
    def strata(cls, labels: np.ndarray) -> np.ndarray:
        """By each example's rarest tag."""
        rarity = np.argsort(np.argsort(-cells.present(labels).sum(0), kind="stable")).astype(np.int16) + 1
        return np.concatenate([(cells.present(labels[block]) * rarity).max(1) for block in blocks(labels)])

    def example_scores(self, logits: Rows) -> np.ndarray:
        scores = np.zeros(len(logits))
        for block in blocks(logits):
            labels = self.labels[block]
            is_right = np.where(logits[block] >= 0, cells.present(labels), cells.absent(labels))
            scores[block] = is_right.sum(1) / np.maximum(cells.known(labels).sum(1), 1)
        return scores

    def score(self, logits: Rows) -> float:
        rows = affordable_rows(logits)
        return metrics.mean_average_precision(metrics.compare(special.expit(logits[rows]), self.labels[rows]))

    def training_loss(self, rows: slice, logits: np.ndarray, weights: np.ndarray) -> TrainingLoss:
        labels = np.ascontiguousarray(self.labels[rows].T)
        has_tag = cells.present(labels)
        cell_weights = np.where(has_tag, self._positive_weights[:, None], cells.known(labels)) * weights[:, None]
        total = np.sum(cell_weights * binary_crossentropy(logits, labels), dtype=float)
        probabilities = (1 + np.tanh(logits / 2)) / 2  # the sigmoid, several times as fast as SciPy's
        curvature = np.vecdot(cell_weights, probabilities * (1 - probabilities))
        return TrainingLoss(float(total), cell_weights * (probabilities - has_tag), curvature)

    def with_fewer_outputs(self, most: int) -> tuple[np.ndarray, Self]:
        kept = np.sort(np.argsort(-cells.present(self.labels).sum(0), kind="stable")[:most])
        return np.arange(len(self.labels)), dataclasses.replace(self, labels=self.labels[:, kept], outputs=len(kept))

    def absent(self, weights: np.ndarray) -> np.ndarray:
        totals = sum(weights[block] @ cells.present(self.labels[block]) for block in blocks(self.labels))
        return np.asarray(totals == 0)

    @functools.cached_property
    def _positive_weights(self) -> np.ndarray:
        return positive_weights(self.labels) if self.is_balanced else np.ones(self.outputs, np.float32)
