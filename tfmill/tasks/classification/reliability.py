"""How well a classifier's confidence agrees with how often it is right."""

from typing import NamedTuple, Self

import numpy as np

_BINS = 15


class Reliability(NamedTuple):
    """A reliability diagram, with an entry for each bin of confidence that has predictions."""

    confidence: np.ndarray  # the mean
    accuracy: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, confidence: np.ndarray, is_right: np.ndarray) -> Self:
        bins = np.unique(np.minimum((confidence * _BINS).astype(int), _BINS - 1), return_inverse=True)[1]
        counts = np.bincount(bins)
        return cls(np.bincount(bins, confidence) / counts, np.bincount(bins, is_right) / counts, counts)

    @property
    def error(self) -> float:
        """The expected calibration error (ECE)."""
        return float(np.average(np.abs(self.confidence - self.accuracy), weights=self.counts))
