"""A classifier's metrics."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from tfmill.base import counted, figures
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.store.records import Examples, Records
from tfmill.store.results import Check
from tfmill.tasks.classification import classwise
from tfmill.tasks.classification.layout import OfClasses
from tfmill.tasks.narrowing import Narrowing
from tfmill.tasks.scorer import LUCK, Columns, Defect, Metric, Repeats, never_found, trivial

_MOST_CLASSES_FOR_CURVES = 1000  # beyond that, every example's probabilities would fill the memory


class Scores(Narrowing[OfClasses]):
    def score(self, outputs: Outputs, examples: Examples, owner: OfClasses) -> Columns:
        ids, labels = self.layout.ids, examples.column("label")
        shared = [at for at, name in enumerate(owner.classes) if name in (ids if self.among is None else self.among)]
        places, given = np.array([ids[owner.classes[at]] for at in shared]), outputs["probabilities"][:, shared]
        np.add.at((chances := np.zeros((len(labels), len(ids)), np.float32)).T, places, given.T)
        if len(shared) < len(owner.classes):
            chances /= np.maximum(chances.sum(1, keepdims=True), 1e-30)
        predicted = places[given.argmax(1)]
        every = np.arange(len(labels))
        columns = {
            "label": labels,
            "predicted": predicted,
            "confidence": chances[every, predicted],
            "chance_of_label": chances[every, labels],
        }
        return columns | ({"probabilities": chances} if "pr_auc" in self.metrics() else {})

    def metrics(self) -> dict[str, Metric]:
        curves = {"pr_auc": pr_auc} if len(self.layout.classes) <= _MOST_CLASSES_FOR_CURVES else {}
        return {
            name: Metric(measure, 0.01, trials=_examples if name == "accuracy" else _as_if_balanced)
            for name, measure in (BY_DECISION | curves).items()
        }

    def default_metric(self, train: Examples) -> str:
        return "balanced_accuracy" if self.layout.is_imbalanced(train) else "accuracy"

    def details(self, columns: Columns) -> dict[str, float]:
        present, *figures = _per_class(columns)
        return {
            f"{kind}.{self.layout.classes[at]}": float(value)
            for kind, values in zip(("recall", "precision", "f1"), figures, strict=True)
            for at, value in zip(present, values, strict=True)
        }

    def detail_names(self) -> list[str]:
        return [f"{kind}.{name}" for kind in ("recall", "precision", "f1") for name in self.layout.classes]

    def beats_trivial(self, columns: Columns) -> Check:
        labels, predicted = columns["label"], columns["predicted"]
        counts = np.bincount(labels)
        classes = np.count_nonzero(counts)
        if classes == 1:  # shuffling the answers would change nothing
            return self._beats_guessing(int(np.count_nonzero(labels == predicted)), len(labels))
        weights = 1 / (counts[labels] * classes)
        recall, random = weights[labels == predicted].sum(), np.random.default_rng(0)
        shuffled = np.array([weights[labels == random.permutation(predicted)].sum() for _ in range(999)])
        luck = (1 + np.count_nonzero(shuffled >= recall - 1e-9)) / 1000
        passed = bool(luck <= LUCK and recall > 1 / classes)
        doubt = f" on {counted(len(labels), 'examples')}"
        said = f"mean recall {figures.share(recall, len(labels))}", f"chance ({1 / classes:.2g})"
        if recall > 0.9:
            return trivial(passed, *said, f"{doubt}: too few to tell", "Add data, or raise data.eval_share")
        return trivial(passed, *said, doubt)

    def constant_answers(self, columns: Columns) -> dict[str, Columns]:
        if not np.ptp(labels := columns["label"]):  # nothing could beat the one class that is held out
            return {}
        usual, chances = np.bincount(labels).argmax(), np.broadcast_to(1.0, (len(labels), len(self.layout.classes)))
        constant = {"label": labels, "predicted": np.full_like(labels, usual), "probabilities": chances}
        return {f"always answering {self.layout.classes[usual]}": constant}

    def defects(self, columns: Columns) -> Iterable[Defect]:
        labels, names = columns["label"], self.layout.classes
        real, right = (
            np.bincount(ids, minlength=len(names)) for ids in (labels, labels[labels == columns["predicted"]])
        )
        return never_found(names, right / np.maximum(real, 1), real, "recall")

    def right_answers(self, columns: Columns) -> np.ndarray:
        return columns["label"]

    def _beats_guessing(self, right: int, count: int) -> Check:
        from scipy import special

        chance = 1 / len(self.layout.classes)
        passed = bool(right and special.bdtrc(right - 1, count, chance) <= LUCK)
        return trivial(passed, f"recall {figures.share(right / count, count)}", f"chance ({chance:.2g})")

    def learned(self, train: Examples) -> list[str]:
        return self.layout.names_where(self.layout.counts(train))

    def comparable(self, examples: Examples) -> NDArray[np.bool_]:
        counted = np.array([self.among is None or name in self.among for name in self.layout.classes])
        return np.asarray(counted[examples.column("label")])

    def review(self, records: Records, columns: Columns, repeats: Repeats) -> Iterable[Check]:
        return classwise.copied(records.everything, self.layout.classes, columns, repeats)

    def collapses(self, ours: Columns, theirs: Columns, other: OfClasses, rival: str, allowed: float) -> Iterable[str]:
        return classwise.collapses(ours, theirs, self.layout.classes, other.classes, rival, allowed)

    def swapped(self, columns: Columns) -> str:
        return classwise.swapped(columns, self.layout.classes)


def _examples(columns: Columns) -> float:
    return len(columns["label"])


def _as_if_balanced(columns: Columns) -> float:
    """A mean over classes is as unsure as its smallest classes make it."""
    counts = np.unique(columns["label"], return_counts=True)[1]
    return float(len(counts) ** 2 / (1 / counts).sum())


def _per_class(columns: Columns) -> tuple[np.ndarray, ...]:
    """The classes that have examples, and the recall, precision and F1 of each."""
    # scikit-learn takes fifty times as long, and this runs on thousands of resamples: tuning a threshold on 500
    # examples would take 5.5 s in place of 0.1 s. A test holds the two equal.
    labels, predicted = columns["label"], columns["predicted"]
    size = max(labels.max(), predicted.max()) + 1
    real, said, right = (np.bincount(ids, minlength=size) for ids in (labels, predicted, labels[labels == predicted]))
    present = np.flatnonzero(real)
    real, said, right = real[present], said[present], right[present]
    return present, right / real, right / np.maximum(said, 1), 2 * right / (real + said)


def pr_auc(columns: Columns) -> float:
    """Average precision: of the rarer class if there are two, else the mean over classes."""
    from sklearn.metrics import average_precision_score

    labels, counts = columns["label"], np.bincount(columns["label"])
    present = np.flatnonzero(counts)
    if len(present) == 2:
        present = present[::-1][[counts[present[::-1]].argmin()]]
    return float(np.mean([average_precision_score(labels == at, columns["probabilities"][:, at]) for at in present]))


BY_DECISION: dict[str, Callable[[Columns], float]] = {
    "accuracy": lambda columns: float(np.mean(columns["label"] == columns["predicted"])),
    "balanced_accuracy": lambda columns: float(_per_class(columns)[1].mean()),
    "macro_f1": lambda columns: float(_per_class(columns)[3].mean()),
}
