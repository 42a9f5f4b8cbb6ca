"""Tunes the logit from which each tag is predicted."""

import numpy as np

from tfmill.tasks.multilabel import cells

FEWEST = 3  # validation examples with a tag, and without it
_RESAMPLES = 25


def tune(logits: np.ndarray, labels: np.ndarray) -> float | None:
    """For one tag's F1 on its known cells, unless there are too few examples.

    It is the median of the best over bootstrap resamples, as the single best follows a few examples too closely.
    """
    is_known = cells.known(labels)
    logits = logits[is_known]
    has_tag = cells.present(labels)[is_known]
    if min(has_tag.sum(), (~has_tag).sum()) < FEWEST:
        return None
    highest_first = np.argsort(-logits, kind="stable")
    logits = logits[highest_first]
    has_tag = has_tag[highest_first]
    random = np.random.default_rng(0)
    best = []
    for _ in range(_RESAMPLES):
        times = random.poisson(1, len(has_tag))
        tp = np.cumsum(times * has_tag)
        positives = np.cumsum(times)
        f1 = (2 * tp / np.maximum(positives + tp[-1], 1))[:-1]
        if tp[-1]:
            tied = np.flatnonzero(f1 >= f1.max() - 1e-12)  # the examples between were not drawn
            best.append((logits[tied[0]] + logits[tied[-1] + 1]) / 2)
    return float(np.median(best))
