"""A multi-label model's metrics. Each is a mean over the tags that the scored examples have."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from tfmill.base import counted, number_format
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.store.records import Examples
from tfmill.store.results import Check
from tfmill.tasks import overlap, significance
from tfmill.tasks.metrics import Columns, Defect, Metric, Metrics, RivalScores
from tfmill.tasks.multilabel import cells
from tfmill.tasks.multilabel.target import MultiLabelTarget

_MOST_PERMUTED = 2**20  # examples times tags


class MultiLabelMetrics(Metrics[Any, MultiLabelTarget]):
    """Its columns are `tp`, `fn`, `fp`, `unknown` and `probabilities`, each of examples x tags.

    An unknown cell is in none of the first three, and counts in no metric.
    """

    PER_CLASS: ClassVar = ("recall", "precision", "f1", "ap")
    OF_PROBABILITIES: ClassVar = ("map", "ap.")

    def score(self, outputs: Outputs, examples: Examples, model_target: MultiLabelTarget) -> Columns:
        probabilities = np.zeros((len(examples), len(self.target.classes) + 1), np.float32)  # the last does not count
        np.maximum.at(probabilities.T, overlap.class_ids_for(self, model_target), outputs["probabilities"].T)
        return compare(probabilities[:, :-1], self.target.multi_hot(examples))

    def definitions(self) -> dict[str, Metric]:
        return {
            "macro_f1": Metric(macro_f1, 0.01, trials=_effective_count),
            "map": Metric(mean_average_precision, 0.01, trials=_effective_count),
        }

    def per_class(self, columns: Columns) -> dict[str, float]:
        names = self.target.classes
        precisions = {f"ap.{names[tag_id]}": value for tag_id, value in _average_precisions(columns).items()}
        return overlap.per_class(columns, names, ("recall", "precision", "f1")) | precisions

    def beats_baseline(self, columns: Columns) -> Check:
        """Predicting each tag's frequency has that for its average precision. The F1 must be significant too."""
        has_tag = _has_tag(columns)
        score = mean_average_precision(columns)
        frequency = float(cells.frequencies(labels_of(columns))[has_tag.any(0)].mean()) if has_tag.any() else 1.0
        passed = _f1_p_value(columns) <= significance.ALPHA and score > frequency
        return significance.baseline_check(
            passed,
            f"map {number_format.fraction(score, len(has_tag))}{overlap.weakest(columns, self.target.classes, 'f1')}",
            f"predicting each tag's frequency ({frequency:.2g})",
            f" on {counted(len(has_tag), 'examples')}",
        )

    def constant_baselines(self, columns: Columns) -> dict[str, Columns]:
        labels = labels_of(columns)
        return {"always giving every tag": compare(np.ones(labels.shape, np.float32), labels)}

    def defects(self, columns: Columns) -> Iterable[Defect]:
        return overlap.defects(columns, self.target.classes, "recall")

    def target_ids(self, columns: Columns) -> np.ndarray:
        return np.unique(labels_of(columns), axis=0, return_inverse=True)[1]

    def collapses(self, columns: Columns, rival: RivalScores, tolerance: float) -> Iterable[str]:
        return overlap.collapses(columns, rival, self.target.classes, "f1", tolerance)


def compare(probabilities: np.ndarray, labels: np.ndarray) -> Columns:
    predicted = probabilities >= 0.5
    has_tag = cells.present(labels)
    return {
        "tp": predicted & has_tag,
        "fn": ~predicted & has_tag,
        "fp": predicted & cells.absent(labels),
        "unknown": ~cells.known(labels),
        "probabilities": probabilities,
    }


def labels_of(columns: Columns) -> np.ndarray:
    """The labels that `compare` was given."""
    return np.where(_is_known(columns), _has_tag(columns), np.int8(cells.UNKNOWN))


def macro_f1(columns: Columns) -> float:
    present = overlap.present(columns)
    return float(overlap.by_class(columns)["f1"][present].mean()) if present.any() else _without_false_tags(columns)


def mean_average_precision(columns: Columns) -> float:
    precisions = list(_average_precisions(columns).values())
    return float(np.mean(precisions)) if precisions else _without_false_tags(columns)


def _has_tag(columns: Columns) -> np.ndarray:
    return np.asarray(columns["tp"] | columns["fn"])


def _is_known(columns: Columns) -> np.ndarray:
    """Scores that an earlier release stored have no such column."""
    return ~columns["unknown"] if "unknown" in columns else np.ones_like(columns["tp"])


def _examples_with_known_cells(columns: Columns) -> int:
    return max(1, int(_is_known(columns).any(1).sum()))


def _without_false_tags(columns: Columns) -> float:
    """The score where no example has a tag: the fraction of them for which none is predicted."""
    return float(1 - columns["fp"].any(1).sum() / _examples_with_known_cells(columns))


def _f1_p_value(columns: Columns) -> float:
    """Of the sum of the tags' F1, when the predictions are dealt to the examples at random."""
    most = _MOST_PERMUTED // columns["tp"].shape[1]
    has_tag = _has_tag(columns)[:most]
    is_known = _is_known(columns)[:most]
    predicted = columns["probabilities"][:most] >= 0.5
    positives = has_tag.sum(0)

    def total_f1(predictions: np.ndarray) -> float:
        worth_of_tp = 1 / np.maximum(positives + (predictions & is_known).sum(0), 1)
        return float((has_tag & predictions).sum(0) @ worth_of_tp)

    return significance.permutation_p_value(
        total_f1(predicted), lambda random: total_f1(predicted[random.permutation(len(predicted))])
    )


def _average_precisions(columns: Columns) -> dict[int, float]:
    """By tag id. It equals scikit-learn's, which takes ten times as long; this runs on hundreds of resamples."""
    has_tag = _has_tag(columns)
    is_known = _is_known(columns)
    precisions = {}
    for tag_id in np.flatnonzero(has_tag.any(0)).tolist():
        probabilities = columns["probabilities"][:, tag_id]
        of_all = np.sort(probabilities[is_known[:, tag_id]])
        of_positives = np.sort(probabilities[has_tag[:, tag_id]])
        positives_above = len(of_positives) - of_positives.searchsorted(of_positives)
        all_above = len(of_all) - of_all.searchsorted(of_positives)
        precisions[tag_id] = float(np.mean(positives_above / all_above))
    return precisions


def _effective_count(columns: Columns) -> float:
    """The effective sample size of a mean over tags, which is as unsure as its rarest tags make it."""
    examples = _examples_with_known_cells(columns)
    counts = _has_tag(columns).sum(0)
    counts = counts[counts > 0]
    return float(min(examples, len(counts) ** 2 / (1 / counts).sum()) if len(counts) else examples)
