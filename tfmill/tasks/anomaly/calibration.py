"""From the scores of good images that a bank has not seen: which of them are suspect, and where the threshold lies."""

import math

import numpy as np
from scipy import special

_BEYOND_FENCE = 0.00135  # of the values of a normal distribution, as beyond three standard deviations
_MAD_EFFICIENCY = 0.37  # what each value is worth to the median absolute deviation, against the standard deviation
_MOST_OUTLIERS = 0.1  # of the images
_FEWEST_SCORES = 20  # among which one can stand out
_LEAST_SCORE = 1e-4  # above what rounding leaves of the distance between equal patches


def outliers(scores: np.ndarray) -> np.ndarray:
    """The rows of the scores that lie far above the others, the highest first."""
    logs = _logs(scores)
    highest_first = np.argsort(-logs, kind="stable")
    return np.asarray(highest_first[logs[highest_first] > _fence(logs)])


def threshold(scores: np.ndarray, groups: np.ndarray, false_alarms: float) -> float:
    """The score that a new good image passes with the probability `false_alarms`: a conformal quantile.

    Outliers count among the false alarms, in case they are good. In case they are not, the threshold stays below them.
    """
    logs = _logs(scores)
    fence = _fence(logs)
    rank = math.ceil((len(logs) + 1) * (1 - false_alarms) - 1e-9)
    if rank <= len(logs):
        return float(np.exp(min(np.sort(logs)[rank - 1], fence)))
    trusted = logs[logs <= fence]
    # So few images do not reach that far into the tail. It is taken to be log-normal, with Student's prediction bound.
    count = max(2, len(np.unique(groups[logs <= fence])))
    reach = special.stdtrit(count - 1, 1 - false_alarms) * trusted.std(ddof=1) * math.sqrt(1 + 1 / count)
    return float(np.exp(max(trusted.mean() + reach, trusted.max())))


def _fence(logs: np.ndarray) -> float:
    """Above it lie the outliers. Few values tell their spread poorly, so it is then further out."""
    if len(logs) < _FEWEST_SCORES:
        return math.inf
    median = np.median(logs)
    spread = max(np.median(np.abs(logs - median)) / special.ndtri(0.75), 0.01)
    reach = special.stdtrit(_MAD_EFFICIENCY * len(logs), 1 - _BEYOND_FENCE) * spread
    return float(max(median + reach, np.quantile(logs, 1 - _MOST_OUTLIERS, method="higher")))


def _logs(scores: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(np.maximum(scores, _LEAST_SCORE), dtype=np.float64))
