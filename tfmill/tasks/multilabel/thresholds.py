"""Tunes the logit from which each tag is given."""

import numpy as np

FEWEST = 3  # validation examples with a tag, and without it
_RESAMPLES = 25


def tune(logits: np.ndarray, marks: np.ndarray) -> float | None:
    """For one tag's F1. The median of the best over resamples: the single best follows a few examples too closely."""
    if min(marks.sum(), (~marks).sum()) < FEWEST:
        return None
    order, random = np.argsort(-logits, kind="stable"), np.random.default_rng(0)
    logits, marks, best = logits[order], marks[order], []
    for _ in range(_RESAMPLES):
        times = random.poisson(1, len(marks))
        hits, given = np.cumsum(times * marks), np.cumsum(times)
        f1 = (2 * hits / np.maximum(given + hits[-1], 1))[:-1]
        if hits[-1]:
            tied = np.flatnonzero(f1 >= f1.max() - 1e-12)  # the examples between were not drawn
            best.append((logits[tied[0]] + logits[tied[-1] + 1]) / 2)
    return float(np.median(best))
