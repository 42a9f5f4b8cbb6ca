"""Tunes a classifier's `PostprocessParams` on examples that did not shape its weights."""

import bisect

import numpy as np
from scipy import special

from tfmill.models import view_averaging
from tfmill.models.network_runner import LabelledOutputs
from tfmill.models.rows import Rows, affordable_rows, blocks
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.tasks.classification import postprocessing
from tfmill.tasks.classification.metrics import OF_DECISIONS

FEWEST_FOR_TEMPERATURE = 20  # validation examples
FEWEST_FOR_THRESHOLD = 5  # of each class
_LOG_TEMPERATURE_STEP = 1e-3
_THRESHOLD_RESAMPLES = 51
_FEWEST_CHANGED = 20  # predictions that the other views change, for those to fade out
_CHANGES_KEPT = 0.95  # the fraction of those that lie where the other views count in full
_FADES_OVER = 0.08  # of the examples


def tune(params: PostprocessParams, outputs: LabelledOutputs, metric: str | None) -> PostprocessParams:
    """Adds the threshold, the views' fading and the temperature, each if there are enough examples for it.

    Without a metric, no threshold is tuned.
    """
    labels = outputs.labels
    logits = outputs.logits
    if metric and logits.shape[1] == 2 and np.bincount(labels, minlength=2).min() >= FEWEST_FOR_THRESHOLD:
        params = params.replace(threshold=threshold(special.softmax(logits, 1)[:, 1], labels, metric))
    if outputs.first_logits is not None and (fading := _fading(outputs.first_logits, logits, params)):
        params = params.replace(views_fade=fading)
    if weight := postprocessing.view_weight(params):
        logits = np.asarray(view_averaging.blend(outputs.first_logits, logits, weight))
    if len(labels) >= FEWEST_FOR_TEMPERATURE:
        params = params.replace(temperature=temperature(postprocessing.with_threshold(logits, params), labels))
    return params


def temperature(logits: Rows, labels: np.ndarray) -> float:
    """Temperature scaling (Guo et al., 2017): the divisor under which the confidence best foretells being right."""
    rows = affordable_rows(logits)
    sample = logits[rows]
    sample = sample - sample.max(1, keepdims=True)
    # As if one more prediction had been wrong, and one right: a few flawless ones are no ground for certainty.
    is_right = ((sample.argmax(1) == labels[rows]) * len(rows) + 1) / (len(rows) + 2)

    def loss(log_temperature: float) -> float:
        scale = float(np.exp(-log_temperature))
        totals = np.concatenate([np.exp(sample[block] * scale, dtype=float).sum(1) for block in blocks(sample)])
        confidence = (1 / totals).clip(1e-9, 1 - 1e-9)
        return float(-np.mean(is_right * np.log(confidence) + (1 - is_right) * np.log1p(-confidence)))

    # Bisection finds where the loss starts to rise, in less time than importing `scipy.optimize` takes.
    grid = np.arange(-4, 4, _LOG_TEMPERATURE_STEP).tolist()
    lowest = bisect.bisect(grid, 0.0, hi=len(grid) - 1, key=lambda at: loss(at + _LOG_TEMPERATURE_STEP) - loss(at))
    return float(np.exp(grid[lowest]))


def threshold(probabilities: np.ndarray, labels: np.ndarray, metric: str) -> float:
    """The probability from which the second of two classes is predicted.

    It is the median of the best over bootstrap resamples, as the single best follows a few examples too closely.
    """
    measure = OF_DECISIONS.get(metric, OF_DECISIONS["macro_f1"])  # PR-AUC has no threshold of its own
    candidates = _candidate_thresholds(probabilities)
    members = [np.flatnonzero(labels == class_id) for class_id in (0, 1)]
    random = np.random.default_rng(0)
    best = []
    for _ in range(_THRESHOLD_RESAMPLES):
        rows = np.concatenate([random.choice(of_class, len(of_class)) for of_class in members])
        scores = [
            measure({"label": labels[rows], "predicted": (probabilities[rows] >= candidate).astype(int)})
            for candidate in candidates
        ]
        best.append(candidates[np.argmax(scores)])
    return float(np.clip(np.median(best), 1e-6, 1 - 1e-6))


def _candidate_thresholds(probabilities: np.ndarray) -> np.ndarray:
    """An even grid, and points between the examples. Those near one half come first, and so win ties."""
    ordered = np.unique(probabilities)
    midpoints = (ordered[1:] + ordered[:-1]) / 2
    spread = np.quantile(midpoints, np.linspace(0, 1, 50), method="nearest") if len(midpoints) else []
    candidates = np.unique(np.concatenate([spread, np.linspace(0.02, 0.98, 49)]))
    return np.asarray(candidates[np.argsort(np.abs(candidates - 0.5), kind="stable")])


def _fading(first_logits: np.ndarray, mean_logits: np.ndarray, params: PostprocessParams) -> tuple[float, float] | None:
    """The confidences of the first view above which the other views seldom change its prediction."""
    first, mean = (postprocessing.with_threshold(logits, params).argmax(1) for logits in (first_logits, mean_logits))
    is_changed = first != mean
    if is_changed.sum() < _FEWEST_CHANGED:
        return None
    confidence = np.asarray(postprocessing.confidence(first_logits, params))[:, 0]
    low = float(np.quantile(confidence[is_changed], _CHANGES_KEPT))
    high = float(np.quantile(confidence, min(1, np.mean(confidence <= low) + _FADES_OVER)))
    return (low, high) if high - low > 0.01 else None
