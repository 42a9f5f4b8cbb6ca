"""A classifier's metrics, and its baselines."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tfmill.base import counted, number_format
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.store.records import Examples, Records
from tfmill.store.results import Check
from tfmill.tasks import precision_recall, significance
from tfmill.tasks.classification import class_faults
from tfmill.tasks.classification.target import ClassificationTarget
from tfmill.tasks.metrics import Columns, Defect, FindRepeats, Metric, Metrics, RivalScores

_MOST_CLASSES_FOR_CURVES = 1000  # beyond that, every example's probabilities would fill the memory


class ClassificationMetrics(Metrics[Any, ClassificationTarget]):
    """Its columns are `label`, `predicted`, `confidence`, `probability_of_label`, and mostly `probabilities`."""

    PER_CLASS: ClassVar = ("recall", "precision", "f1")
    OF_PROBABILITIES: ClassVar = ("pr_auc",)

    def score(self, outputs: Outputs, examples: Examples, model_target: ClassificationTarget) -> Columns:
        ids = self.target.ids
        allowed = ids if self.among is None else self.among
        model_ids = [model_id for model_id, name in enumerate(model_target.classes) if name in allowed]
        record_ids = np.array([ids[model_target.classes[model_id]] for model_id in model_ids])
        of_allowed = outputs["probabilities"][:, model_ids]

        labels = examples.column("label")
        probabilities = np.zeros((len(labels), len(ids)), np.float32)
        np.add.at(probabilities.T, record_ids, of_allowed.T)  # data.rename may have joined two of the model's classes
        if len(model_ids) < len(model_target.classes):
            probabilities /= np.maximum(probabilities.sum(1, keepdims=True), 1e-30)
        predicted = record_ids[of_allowed.argmax(1)]
        rows = np.arange(len(labels))
        columns = {
            "label": labels,
            "predicted": predicted,
            "confidence": probabilities[rows, predicted],
            "probability_of_label": probabilities[rows, labels],
        }
        if "pr_auc" in self.definitions():
            columns["probabilities"] = probabilities
        return columns

    def definitions(self) -> dict[str, Metric]:
        measures = dict(OF_DECISIONS)
        if len(self.target.classes) <= _MOST_CLASSES_FOR_CURVES:
            measures["pr_auc"] = pr_auc
        return {
            name: Metric(measure, 0.01, trials=_example_count if name == "accuracy" else _balanced_count)
            for name, measure in measures.items()
        }

    def default_metric(self, train: Examples) -> str:
        return "balanced_accuracy" if self.target.is_imbalanced(train) else "accuracy"

    def per_class(self, columns: Columns) -> dict[str, float]:
        scores = _class_scores(columns)
        return {
            f"{kind}.{self.target.classes[class_id]}": float(value)
            for kind in self.PER_CLASS
            for class_id, value in zip(scores.ids, getattr(scores, kind), strict=True)
        }

    def beats_baseline(self, columns: Columns) -> Check:
        """By a permutation test of the mean recall."""
        labels = columns["label"]
        predicted = columns["predicted"]
        counts = np.bincount(labels)
        classes = np.count_nonzero(counts)
        if classes == 1:  # permuting the predictions would change nothing
            return self._beats_guessing(int(np.count_nonzero(labels == predicted)), len(labels))
        weights = 1 / (counts[labels] * classes)
        recall = weights[labels == predicted].sum()
        p_value = significance.permutation_p_value(
            recall, lambda random: weights[labels == random.permutation(predicted)].sum()
        )
        passed = bool(p_value <= significance.ALPHA and recall > 1 / classes)
        score = f"mean recall {number_format.fraction(recall, len(labels))}"
        chance = f"chance ({1 / classes:.2g})"
        evidence = f" on {counted(len(labels), 'examples')}"
        if recall > 0.9:
            advice = "Add data, or raise data.eval_share"
            return significance.baseline_check(passed, score, chance, f"{evidence}: too few to tell", advice)
        return significance.baseline_check(passed, score, chance, evidence)

    def constant_baselines(self, columns: Columns) -> dict[str, Columns]:
        labels = columns["label"]
        if not np.ptp(labels):  # nothing could beat the one class that is held out
            return {}
        majority = np.bincount(labels).argmax()
        constant = {
            "label": labels,
            "predicted": np.full_like(labels, majority),
            "probabilities": np.broadcast_to(1.0, (len(labels), len(self.target.classes))),
        }
        return {f"always predicting {self.target.classes[majority]}": constant}

    def defects(self, columns: Columns) -> Iterable[Defect]:
        labels = columns["label"]
        names = self.target.classes
        counts = np.bincount(labels, minlength=len(names))
        right = np.bincount(labels[labels == columns["predicted"]], minlength=len(names))
        return significance.never_found(names, right / np.maximum(counts, 1), counts, "recall")

    def target_ids(self, columns: Columns) -> np.ndarray:
        return columns["label"]

    def collapses(self, columns: Columns, rival: RivalScores, tolerance: float) -> Iterable[str]:
        return class_faults.collapses(columns, rival, self.target.classes, tolerance)

    def swapped_labels(self, columns: Columns) -> str:
        return class_faults.swapped(columns, self.target.classes)

    def data_faults(self, records: Records, columns: Columns, find_repeats: FindRepeats) -> Iterable[Check]:
        return class_faults.copied(records.everything, self.target.classes, columns, find_repeats)

    def _beats_guessing(self, right: int, count: int) -> Check:
        """By a binomial test."""
        from scipy import special

        chance = 1 / len(self.target.classes)
        passed = bool(right and special.bdtrc(right - 1, count, chance) <= significance.ALPHA)
        score = f"recall {number_format.fraction(right / count, count)}"
        return significance.baseline_check(passed, score, f"chance ({chance:.2g})")


class _ClassScores(NamedTuple):
    ids: np.ndarray  # of the classes that have examples
    recall: np.ndarray
    precision: np.ndarray
    f1: np.ndarray


def _class_scores(columns: Columns) -> _ClassScores:
    # scikit-learn takes fifty times as long, and this runs on thousands of resamples: tuning a threshold on 500
    # examples would take 5.5 s in place of 0.1 s. A test holds the two equal.
    labels = columns["label"]
    predicted = columns["predicted"]
    size = max(labels.max(), predicted.max()) + 1
    counts = np.bincount(labels, minlength=size)
    ids = np.flatnonzero(counts)
    actual = counts[ids]
    positives = np.bincount(predicted, minlength=size)[ids]
    tp = np.bincount(labels[labels == predicted], minlength=size)[ids]
    return _ClassScores(ids, tp / actual, tp / np.maximum(positives, 1), 2 * tp / (actual + positives))


def pr_auc(columns: Columns) -> float:
    """Average precision: of the rarer class if there are two, and else the mean over the classes."""
    labels = columns["label"]
    counts = np.bincount(labels)
    ids = np.flatnonzero(counts).tolist()
    if len(ids) == 2:
        ids = [min(reversed(ids), key=counts.__getitem__)]  # the second, if they are equal
    precisions = [
        precision_recall.average_precision(labels == class_id, columns["probabilities"][:, class_id])
        for class_id in ids
    ]
    return float(np.mean(precisions))


def _example_count(columns: Columns) -> float:
    return len(columns["label"])


def _balanced_count(columns: Columns) -> float:
    """The effective sample size of a mean over classes, which is as unsure as its smallest classes make it."""
    counts = np.unique(columns["label"], return_counts=True)[1]
    return float(len(counts) ** 2 / (1 / counts).sum())


OF_DECISIONS: dict[str, Callable[[Columns], float]] = {  # the metrics that need no probabilities
    "accuracy": lambda columns: float(np.mean(columns["label"] == columns["predicted"])),
    "balanced_accuracy": lambda columns: float(_class_scores(columns).recall.mean()),
    "macro_f1": lambda columns: float(_class_scores(columns).f1.mean()),
}
