"""What a classifier's signatures need beyond its weights, from answers on examples that did not shape those."""

import numpy as np
from scipy import special

from tfmill.core.store.results import Tuned
from tfmill.core.tasks.classification import calibration, serving, threshold
from tfmill.core.tasks.headed.asker import Answers


def decided(answers: Answers, metric: str | None) -> Tuned:
    """The threshold and the temperature, each if there are enough answers for it. No metric, no threshold."""
    labels, logits, tuned = answers.labels, answers.logits, Tuned()
    if metric and logits.shape[1] == 2 and np.bincount(labels, minlength=2).min() >= threshold.FEWEST:
        tuned["threshold"] = threshold.tune(special.softmax(logits, 1)[:, 1], labels, metric)
    if len(labels) >= calibration.FEWEST:
        tuned["temperature"] = calibration.temperature(serving.shifted(logits, tuned), labels)
    return tuned
