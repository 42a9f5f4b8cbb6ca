"""Precision-recall curves, as scikit-learn defines them. Importing that would take a tenth of a small run's time."""

import numpy as np


def curve(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the precision and the recall at each distinct threshold, from the point (1, 0) to full recall.

    Args:
        is_positive: Each example's truth, as booleans.
        scores: Each example's score, which is higher for a positive one.
    """
    order = np.argsort(-scores)
    last_of_ties = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    tp = np.cumsum(is_positive[order])[last_of_ties]
    precision = tp / (last_of_ties + 1)
    recall = tp / tp[-1] if tp[-1] else np.ones(len(tp))
    return np.append(1.0, precision), np.append(0.0, recall)


def average_precision(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Returns the mean of the `curve`'s precisions, each weighted by the recall that its threshold adds."""
    precision, recall = curve(is_positive, scores)
    return float(np.diff(recall) @ precision[1:])
