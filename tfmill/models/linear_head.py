"""A linear head on pooled features. It is fitted for every fold too, so that each example gets an honest prediction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from tfmill.models.probe_labels import FOLDS, ProbeLabels
from tfmill.models.ridge import Linear
from tfmill.models.rows import Rows

INVERSE_PENALTIES = (0.02, 0.002, 0.2)  # scikit-learn's C, the usual one first
_CHOSEN_ON = 2000  # examples, on which the penalty is chosen
_WORTH_THREADS = 2**22  # values; on fewer, threads only get in each other's way


class CrossValidatedHead(NamedTuple):
    final: Linear  # fitted on all the examples
    without_first_fold: Linear  # from which fine-tuning starts, so that that fold can judge it
    out_of_fold_logits: np.ndarray  # each example's, from the head that was fitted without its fold


def fit(
    features: Rows, labels: ProbeLabels, inverse_penalties: Sequence[float] = INVERSE_PENALTIES
) -> CrossValidatedHead:
    """With the penalty that has the lowest cross-validated loss."""
    if len(inverse_penalties) == 1:
        return _cross_validate(features, labels, inverse_penalties[0])
    sample = labels.first(_CHOSEN_ON)
    heads = {value: _cross_validate(features[:_CHOSEN_ON], sample, value) for value in inverse_penalties}
    best = min(heads, key=lambda value: sample.loss(heads[value].out_of_fold_logits))
    return heads[best] if len(features) <= _CHOSEN_ON else _cross_validate(features, labels, best)


def feature_moments(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean, and its standard deviation with a floor, so that a nearly constant one is not blown up."""
    deviation = features.std(0)
    return features.mean(0), deviation + np.float32(0.1 * deviation.mean() + 1e-12)


def _cross_validate(features: Rows, labels: ProbeLabels, inverse_penalty: float) -> CrossValidatedHead:
    values = features[:].astype(np.float32)
    mean, deviation = feature_moments(values)
    values = (values - mean) / deviation
    with threadpool_limits(1 if values.size < _WORTH_THREADS else None):
        by_fold = [labels.fit(values, labels.folds != fold, inverse_penalty) for fold in range(FOLDS)]
        final = labels.fit(values, np.ones(len(values), bool), inverse_penalty)
    logits = np.zeros((len(values), labels.outputs), np.float32)
    for fold, head in enumerate(by_fold):
        logits[labels.folds == fold] = head(values[labels.folds == fold])
    return CrossValidatedHead(
        final.before_standardizing(mean, deviation), by_fold[0].before_standardizing(mean, deviation), logits
    )
