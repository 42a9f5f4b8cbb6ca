"""Tunes the probability from which the second of two classes is the answer."""

import numpy as np

from tfmill.tasks.classification.scorer import BY_DECISION

FEWEST = 5  # validation examples of each class


def tune(chances: np.ndarray, labels: np.ndarray, metric: str) -> float:
    """The median of the best thresholds over resamples: the single best one follows a few examples too closely."""
    measure = BY_DECISION.get(metric, BY_DECISION["macro_f1"])  # PR-AUC has no threshold of its own
    ordered = np.unique(chances)
    between = (ordered[1:] + ordered[:-1]) / 2
    spread = np.quantile(between, np.linspace(0, 1, 50), method="nearest") if len(between) else []
    candidates = np.unique(np.concatenate([spread, np.linspace(0.02, 0.98, 49)]))
    candidates = candidates[np.argsort(np.abs(candidates - 0.5), kind="stable")]  # ties go to the nearest to 0.5
    random, best = np.random.default_rng(0), []
    for _ in range(51):
        rows = np.concatenate([random.choice(members := np.flatnonzero(labels == at), len(members)) for at in (0, 1)])
        scores = [measure({"label": labels[rows], "predicted": (chances[rows] >= t).astype(int)}) for t in candidates]
        best.append(candidates[np.argmax(scores)])
    return float(np.clip(np.median(best), 1e-6, 1 - 1e-6))
