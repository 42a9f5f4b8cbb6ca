"""Scores for predictions that are sets, of labels or of pixels, from each class's true and false positives."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfmill.base import number_format
from tfmill.data.target import TargetWithClasses
from tfmill.tasks import significance
from tfmill.tasks.metrics import Columns, Defect, Metrics, RivalScores

COUNTS = ("tp", "fn", "fp")  # the columns, each of examples x classes
_COLLAPSE = 0.5  # the fraction of a class's score that is left
_LEAST_LOSS = 0.2  # of a class's score, that counts
_LEAST_MEAN_LOSS = 0.05  # of the mean over all the classes that two models share


def class_ids_for(metrics: Metrics[Any, Any], model_target: TargetWithClasses) -> np.ndarray:
    """The records' id for each of a model's outputs; one past the last for a class that does not count."""
    ids = metrics.target.ids
    counted = ids if metrics.among is None else metrics.among
    return np.array([ids[name] if name in counted else len(metrics.target.classes) for name in model_target.classes])


def totals(columns: Columns) -> list[np.ndarray]:
    """Each class's true positives, false negatives and false positives."""
    return [columns[name].sum(0, dtype=np.float64) for name in COUNTS]


def present(columns: Columns) -> np.ndarray:
    """Which classes the targets have."""
    tp, fn, _ = totals(columns)
    return np.asarray(tp + fn > 0)


def by_class(columns: Columns) -> dict[str, np.ndarray]:
    tp, fn, fp = totals(columns)
    denominators = {"recall": tp + fn, "precision": tp + fp, "f1": tp + (fn + fp) / 2, "iou": tp + fn + fp}
    return {kind: tp / np.maximum(denominator, 1e-9) for kind, denominator in denominators.items()}


def per_class(columns: Columns, names: Sequence[str], kinds: Sequence[str]) -> dict[str, float]:
    scores = by_class(columns)
    ids = np.flatnonzero(present(columns)).tolist()
    return {f"{kind}.{names[class_id]}": float(scores[kind][class_id]) for kind in kinds for class_id in ids}


def weakest(columns: Columns, names: Sequence[str], kind: str) -> str:
    """A remark for the verdict, since a mean hides a class that is never found."""
    scores = per_class(columns, names, [kind])
    if not scores:
        return ""
    lowest = min(scores, key=scores.__getitem__)
    return f" (the lowest {kind} is {lowest.partition('.')[2]}'s, {scores[lowest]:.2f})"


def defects(columns: Columns, names: Sequence[str], kind: str) -> Iterator[Defect]:
    examples_with_class = np.count_nonzero(columns["tp"] + columns["fn"], 0)
    return significance.never_found(names, by_class(columns)[kind], examples_with_class, kind)


def collapses(columns: Columns, rival: RivalScores, names: Sequence[str], kind: str, tolerance: float) -> Iterator[str]:
    """Classes that lost half their score; or a loss on all the known ones, which a new class's gain would hide."""
    now = by_class(columns)[kind]
    before = by_class(rival.columns)[kind]
    known = set(rival.classes)
    shared = np.flatnonzero(present(columns) & [name in known for name in names])
    more_errors = _errors(columns) - _errors(rival.columns)

    def shown(score: float) -> str:
        return number_format.fraction(score, len(more_errors))

    for class_id in shared.tolist():
        is_halved = now[class_id] <= _COLLAPSE * before[class_id]
        is_large = before[class_id] - now[class_id] > max(_LEAST_LOSS, tolerance)
        if is_halved and is_large and significance.paired_p_value(more_errors[:, class_id]) <= 5 * significance.ALPHA:
            yield (
                f"the {kind} of {names[class_id]} is {shown(now[class_id])}, against {rival.title}'s "
                f"{shown(before[class_id])}. Look at its labels"
            )
    if 0 < len(shared) < present(columns).sum():
        mean_now = now[shared].mean()
        mean_before = before[shared].mean()
        is_large = mean_before - mean_now > max(_LEAST_MEAN_LOSS, tolerance)
        if is_large and significance.is_significant_gain(more_errors[:, shared].sum(1)):
            yield (
                f"the mean {kind} of what {rival.title} knows too is {shown(mean_now)}, against its "
                f"{shown(mean_before)}. Look at their labels"
            )


def _errors(columns: Columns) -> np.ndarray:
    return np.asarray(columns["fn"].astype(np.float64) + columns["fp"])
