"""A tagger's metrics. Each is a mean over the tags that the scored examples have."""

from collections.abc import Iterable

import numpy as np

from tfmill.base import counted, figures
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.store.records import Examples
from tfmill.store.results import Check
from tfmill.tasks import overlap
from tfmill.tasks.multilabel.layout import OfTags
from tfmill.tasks.scorer import LUCK, Columns, Defect, Metric, trivial

_KINDS = ("recall", "precision", "f1")
_MOST_SHUFFLED = 2**20  # marks


class Scores(overlap.Overlapping[OfTags]):
    def score(self, outputs: Outputs, examples: Examples, owner: OfTags) -> Columns:
        chances = np.zeros((len(examples), self.layout.outputs + 1), np.float32)
        np.maximum.at(chances.T, self.places(owner), outputs["probabilities"].T)
        return compare(chances[:, :-1], self.layout.marks(examples))

    def metrics(self) -> dict[str, Metric]:
        return {"macro_f1": Metric(macro_f1, 0.01, trials=_trials), "map": Metric(mean_precision, 0.01, trials=_trials)}

    def details(self, columns: Columns) -> dict[str, float]:
        ranked = {f"ap.{self.layout.classes[at]}": one for at, one in _average_precisions(columns).items()}
        return overlap.details(columns, self.layout.classes, _KINDS) | ranked

    def detail_names(self) -> list[str]:
        return [f"{kind}.{name}" for kind in (*_KINDS, "ap") for name in self.layout.classes]

    def beats_trivial(self, columns: Columns) -> Check:
        """Answering each tag's frequency has that for its average precision. The tags given must beat a shuffle too."""
        marks, said, count = marks_of(columns), columns["hit"] | columns["added"], len(columns["hit"])
        ours, frequency = mean_precision(columns), float(marks.mean(0)[marks.any(0)].mean()) if marks.any() else 1.0
        marks, said, random = marks[: (most := _MOST_SHUFFLED // marks.shape[1])], said[:most], np.random.default_rng(0)
        worth = 1 / np.maximum(marks.sum(0) + said.sum(0), 1)  # of a hit, in F1
        shuffled = np.array([(marks & said[random.permutation(len(said))]).sum(0) @ worth for _ in range(999)])
        luck = (1 + np.count_nonzero(shuffled >= (marks & said).sum(0) @ worth - 1e-9)) / 1000
        weakest = overlap.weakest(columns, self.layout.classes, "f1")
        texts = f"map {figures.share(ours, count)}{weakest}", f"answering each tag's frequency ({frequency:.2g})"
        return trivial(bool(luck <= LUCK and ours > frequency), *texts, f" on {counted(count, 'examples')}")

    def constant_answers(self, columns: Columns) -> dict[str, Columns]:
        marks = marks_of(columns)
        return {"always giving every tag": compare(np.ones(marks.shape, np.float32), marks)}

    def defects(self, columns: Columns) -> Iterable[Defect]:
        return overlap.defects(columns, self.layout.classes, "recall")

    def right_answers(self, columns: Columns) -> np.ndarray:
        return np.unique(marks_of(columns), axis=0, return_inverse=True)[1]

    def learned(self, train: Examples) -> list[str]:
        return self.layout.names_where(self.layout.marks(train).any(0))

    def collapses(self, ours: Columns, theirs: Columns, other: OfTags, rival: str, allowed: float) -> Iterable[str]:
        return overlap.collapses(ours, theirs, self.layout.classes, other.classes, "f1", rival, allowed)


def compare(chances: np.ndarray, marks: np.ndarray) -> Columns:
    said = chances >= 0.5
    return {"hit": said & marks, "missed": ~said & marks, "added": said & ~marks, "probabilities": chances}


def marks_of(columns: Columns) -> np.ndarray:
    return np.asarray(columns["hit"] | columns["missed"])


def macro_f1(columns: Columns) -> float:
    present = overlap.present(columns)
    return float(overlap.by_class(columns)["f1"][present].mean()) if present.any() else _left_alone(columns)


def mean_precision(columns: Columns) -> float:
    each = list(_average_precisions(columns).values())
    return float(np.mean(each)) if each else _left_alone(columns)


def _left_alone(columns: Columns) -> float:
    """Where no example has a tag: the share of them that are given none."""
    return float(1 - columns["added"].any(1).mean())


def _average_precisions(columns: Columns) -> dict[int, float]:
    """As scikit-learn's, which takes ten times as long; this runs on hundreds of resamples."""
    found, marks = {}, marks_of(columns)
    for at in np.flatnonzero(marks.any(0)).tolist():
        every, own = np.sort(chances := columns["probabilities"][:, at]), np.sort(chances[marks[:, at]])
        found[at] = float(np.mean((len(own) - own.searchsorted(own)) / (len(every) - every.searchsorted(own))))
    return found


def _trials(columns: Columns) -> float:
    """A mean over tags is as unsure as its rarest tags make it."""
    counts = (counts := marks_of(columns).sum(0))[counts > 0]
    return float(
        min(len(columns["hit"]), len(counts) ** 2 / (1 / counts).sum()) if len(counts) else len(columns["hit"])
    )
