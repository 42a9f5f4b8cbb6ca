"""Temperature scaling (Guo et al., 2017): one divisor of the logits, which changes no answer."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

FEWEST = 20  # validation examples
_BINS = 15


def temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The one under which the probability of an answer best foretells whether it is right."""
    logits = logits.astype(np.float64) - logits.max(1, keepdims=True)
    # As if one more answer had been wrong, and one right: a few flawless ones are no ground for certainty.
    is_right = ((logits.argmax(1) == labels) * len(labels) + 1) / (len(labels) + 2)

    def loss(exponent: float) -> float:
        sure = np.exp(-special.logsumexp(logits / np.exp(exponent), axis=1)).clip(1e-9, 1 - 1e-9)
        return float(-np.mean(is_right * np.log(sure) + (1 - is_right) * np.log1p(-sure)))

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-4, 4), method="bounded").x))


class Reliability(NamedTuple):
    """For each bin of probability that has answers: their mean probability, the share that is right, their number."""

    said: np.ndarray
    right: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, confidence: np.ndarray, is_right: np.ndarray) -> "Reliability":
        bins = np.unique(np.minimum((confidence * _BINS).astype(int), _BINS - 1), return_inverse=True)[1]
        counts = np.bincount(bins)
        return cls(np.bincount(bins, confidence) / counts, np.bincount(bins, is_right) / counts, counts)

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.average(np.abs(self.said - self.right), weights=self.counts))
