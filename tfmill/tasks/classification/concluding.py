"""What a classifier's signatures need beyond its weights, from answers on examples that did not shape those."""

import numpy as np
from scipy import special

from tfmill.store.results import Tuned
from tfmill.tasks.classification import calibration, serving, threshold
from tfmill.tasks.headed import views
from tfmill.tasks.headed.asker import Answers

_FEWEST_CHANGED = 20
_KEPT = 0.95  # of the answers that the other views change, so many lie where those count in full
_FADES_OVER = 0.08  # of the examples


def decided(answers: Answers, metric: str | None) -> Tuned:
    """The threshold, the views' fading and the temperature, each if there are enough answers for it.

    No metric, no threshold.
    """
    labels, logits, tuned = answers.labels, answers.logits, Tuned()
    if metric and logits.shape[1] == 2 and np.bincount(labels, minlength=2).min() >= threshold.FEWEST:
        tuned["threshold"] = threshold.tune(special.softmax(logits, 1)[:, 1], labels, metric)
    if answers.first is not None and (fading := _fading(answers.first, logits, tuned)):
        tuned[serving.FADING] = list(fading)
        if doubt := serving.doubt(tuned):
            logits = np.asarray(views.blended(answers.first, logits, doubt))
    if len(labels) >= calibration.FEWEST:
        tuned["temperature"] = calibration.temperature(serving.shifted(logits, tuned), labels)
    return tuned


def _fading(first: np.ndarray, mean: np.ndarray, tuned: Tuned) -> tuple[float, float] | None:
    """The confidences of the first view above which the other views seldom change its answer."""
    is_changed = serving.shifted(first, tuned).argmax(1) != serving.shifted(mean, tuned).argmax(1)
    if is_changed.sum() < _FEWEST_CHANGED:
        return None
    sure = np.asarray(serving.confidence(first, tuned))[:, 0]
    low = float(np.quantile(sure[is_changed], _KEPT))
    high = float(np.quantile(sure, min(1, np.mean(sure <= low) + _FADES_OVER)))
    return (low, high) if high - low > 0.01 else None
