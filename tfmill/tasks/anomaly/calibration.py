"""From the scores of good images that a bank has not seen: which of them are suspect, and where the threshold lies."""

import math

import numpy as np
from scipy import special

_OUTLIER_SPREADS = 3.0  # above the median; a normal distribution has one value in 740 there
_MOST_OUTLIERS = 0.1  # of the images
_FEWEST_SCORES = 20  # among which one can stand out
_LEAST_SCORE = 1e-4  # above what rounding leaves of the distance between equal patches


def outliers(scores: np.ndarray) -> np.ndarray:
    """The rows of the scores that lie far above the others, the highest first."""
    if len(scores) < _FEWEST_SCORES:
        return np.zeros(0, np.int64)
    logs = _logs(scores)
    median = np.median(logs)
    spread = max(np.median(np.abs(logs - median)) / special.ndtri(0.75), 0.01)
    highest = np.argsort(-logs, kind="stable")[: int(_MOST_OUTLIERS * len(logs))]
    return np.asarray(highest[logs[highest] > median + _OUTLIER_SPREADS * spread])


def threshold(scores: np.ndarray, is_suspect: np.ndarray, groups: np.ndarray, false_alarms: float) -> float:
    """The score that a new good image passes with the probability `false_alarms`: a conformal quantile.

    Suspects count among the false alarms, in case they are good. In case they are not, the threshold is never taken
    from one of them.
    """
    trusted = np.sort(_logs(scores[~is_suspect]))
    rank = math.ceil((len(scores) + 1) * (1 - false_alarms) - 1e-9)
    if rank <= len(trusted):
        return float(np.exp(trusted[rank - 1]))
    if (len(trusted) + 1) * false_alarms >= 1:
        return float(np.exp(trusted[-1]))
    # So few images do not reach that far into the tail. It is taken to be log-normal, with Student's prediction bound.
    count = max(2, len(np.unique(groups[~is_suspect])))
    reach = special.stdtrit(count - 1, 1 - false_alarms) * trusted.std(ddof=1) * math.sqrt(1 + 1 / count)
    return float(np.exp(max(trusted.mean() + reach, trusted[-1])))


def _logs(scores: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(np.maximum(scores, _LEAST_SCORE), dtype=np.float64))
