"""What is shown of a classifier and its data."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import ClassVar

import numpy as np

from tfmill.base import counted, figures
from tfmill.config.settings import Train
from tfmill.modalities.blocks import Block, Table, picture
from tfmill.store.records import Examples, Records
from tfmill.store.results import Evaluated, Trained
from tfmill.tasks import charts
from tfmill.tasks.classification import advice, heat
from tfmill.tasks.classification.calibration import Reliability
from tfmill.tasks.classification.layout import OfClasses
from tfmill.tasks.headed.presenter import Showing
from tfmill.tasks.inputs.picture import SHOWN
from tfmill.tasks.scorer import Columns
from tfmill.tasks.serving import Model

_KINDS = ("recall", "precision", "f1")
_CURVES = 6
_MOST_IN_MATRIX = 120
_MOST_ROWS = 200
_TO_JUDGE = 0.9  # the mean recall, and the confidence, below which the model's word against a label is no evidence


class Results(Showing[OfClasses]):
    LABEL: ClassVar = "class_name"

    def counts(self, records: Records) -> dict[str, dict[str, int]]:
        counts = {split: self.layout.counts(records.split(split)).tolist() for split in records.splits}
        return {split: dict(zip(self.layout.classes, each, strict=True)) for split, each in counts.items()}

    def results(self, examples: Examples, columns: Columns, details: dict[str, float], model: Model) -> Iterator[Block]:
        names, labels, predicted = self.layout.classes, columns["label"], columns["predicted"]
        wrong = np.flatnonzero(labels != predicted)
        if len(names) <= _MOST_IN_MATRIX:
            matrix = np.bincount(labels * len(names) + predicted, minlength=len(names) ** 2).reshape(len(names), -1)
            yield charts.confusion(matrix, names)
        counts = self.layout.counts(examples)
        if len(names) > charts.MOST_NUMBERED and len(wrong):
            pairs = Counter(zip(labels[wrong].tolist(), predicted[wrong].tolist(), strict=True)).most_common(15)
            rows = [[names[real], names[said], f"{n:,}", f"{n / counts[real]:.0%}"] for (real, said), n in pairs]
            yield Table("Most confused", ["Class", "Taken for", "Times", "Share"], rows)
        scored = sorted((name for name in names if f"recall.{name}" in details), key=lambda name: details[f"f1.{name}"])
        families = np.unique(np.stack([labels, np.unique(examples.column("fold"), return_inverse=True)[1]]), axis=1)
        rows, trials = [], np.bincount(families[0])
        for name in scored[:_MOST_ROWS]:
            count, (recall, *others) = counts[self.layout.ids[name]], (details[f"{kind}.{name}"] for kind in _KINDS)
            with_interval = figures.with_interval(recall, figures.wilson(recall, trials[self.layout.ids[name]]))
            rows.append([name, f"{count:,}", with_interval, *(figures.share(value, count) for value in others)])
        yield Table("Scores by class", ["Class", "Examples", "Recall", "Precision", "F1"], rows, "Weakest first.")

        yield from self._curves(columns, [name for name in scored if len(scored) > 1][:_CURVES])

        def caption(at: int) -> list[str]:
            return [f"labelled {names[labels[at]]}", f"said {names[predicted[at]]} {columns['confidence'][at]:.0%}"]

        surest = wrong[np.argsort(-columns["confidence"][wrong], kind="stable")]
        has_heat = bool(self.layout.picture_bits())
        note = f"Of {len(wrong):,} in all.{' Each is followed by where the model looked.' * has_heat}" * bool(
            len(wrong)
        )
        mistakes = self.gallery("Most confident mistakes", note, examples, surest, caption)
        for place, (card, at) in enumerate(zip(mistakes.cards, surest, strict=False) if has_heat else ()):
            pixels = self.input.parse(examples.read([at])).numpy()[0]
            warmth = heat.over(pixels, heat.of(model, pixels, predicted[at]))
            mistakes.cards[place] = card._replace(pictures=[*card.pictures, picture(warmth, SHOWN)])
        yield mistakes
        if np.mean([details[f"recall.{name}"] for name in scored]) < _TO_JUDGE:
            return
        # Confident learning (Northcutt et al., 2021): as sure of the other class as it is of that class's own examples.
        usual = np.bincount(labels, columns["chance_of_label"], len(names)) / np.maximum(counts, 1)
        doubted = wrong[columns["confidence"][wrong] >= np.maximum(usual[predicted[wrong]], _TO_JUDGE)]
        doubted = doubted[np.argsort(columns["chance_of_label"][doubted], kind="stable")]
        reason = "where the model is as sure of another class as it usually is when right"
        note = f"{counted(len(doubted), 'held-out examples')} {reason}."
        yield self.gallery("Likely wrong labels", note, examples, doubted, caption)

    def advice(self, train: Examples, scored: Evaluated, trained: Trained, settings: Train) -> Iterable[list[str]]:
        return advice.steps(self.layout, train, scored, trained, settings)

    def _curves(self, columns: Columns, weakest: list[str]) -> Iterator[Block]:
        from sklearn.metrics import precision_recall_curve

        bins = Reliability.of(columns["confidence"], columns["label"] == columns["predicted"])
        note = f"Answers, grouped by their probability. The expected calibration error is {bins.error:.3f}."
        note += " Points from so few answers scatter by chance." * (len(columns["label"]) < 1000)
        yield charts.shares("Reliability", note, ("probability", "share that is right"), {"": bins[:2]}, ideal=True)
        if "probabilities" in columns and weakest:
            series = {}
            for name, at in zip(weakest, map(self.layout.ids.get, weakest), strict=True):
                precision, recall, _ = precision_recall_curve(columns["label"] == at, columns["probabilities"][:, at])
                series[name] = recall[:: 1 + len(recall) // 400], precision[:: 1 + len(recall) // 400]
            note = "Each class against the rest" + ", for the weakest." * (len(self.layout.classes) > _CURVES)
            yield charts.shares("Precision and recall", note.rstrip(".") + ".", ("recall", "precision"), series)
