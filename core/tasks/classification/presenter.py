"""What is shown of a classifier and its data."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import ClassVar

import numpy as np

from tfmill.core.base import counted, figures
from tfmill.core.formats import charts
from tfmill.core.formats.blocks import Block, Card, Gallery, Table, picture
from tfmill.core.formats.records import Examples, Records
from tfmill.core.recipe.settings import Train
from tfmill.core.store.results import Evaluated, Trained
from tfmill.core.tasks.classification import advice, heat
from tfmill.core.tasks.classification.calibration import Reliability
from tfmill.core.tasks.classification.layout import Classes
from tfmill.core.tasks.classification.preprocessing import parse
from tfmill.core.tasks.presenter import Facts, Presenter, size_tally, tally
from tfmill.core.tasks.scorer import Columns
from tfmill.core.tasks.serving import Model

_KINDS = ("recall", "precision", "f1")
_SHOWN = 24
_LARGE = 320  # pixels
_CURVES = 6
_MOST_IN_MATRIX = 120
_MOST_ROWS = 200


class Pictures(Presenter[Classes]):
    LABEL: ClassVar = "class_name"

    def facts(self, records: Records) -> Facts:
        examples = records.everything
        return {"sizes": size_tally(examples, "source_"), "formats": tally(examples.column("format"))}

    def counts(self, records: Records) -> dict[str, dict[str, int]]:
        counts = {split: self.layout.counts(records.split(split)).tolist() for split in records.splits}
        return {split: dict(zip(self.layout.classes, each, strict=True)) for split, each in counts.items()}

    def card(self, record: bytes, caption: list[str]) -> Card:
        return Card(caption, [picture(parse([record], self.layout).numpy()[0], _LARGE)])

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

        def gallery(title: str, note: str, chosen: np.ndarray) -> Gallery:
            shown, sure = examples.take(chosen[:_SHOWN]), columns["confidence"]
            captions = (
                [f"labelled {names[labels[at]]}", f"said {names[predicted[at]]} {sure[at]:.0%}", source]
                for at, source in zip(chosen, shown.column("source"), strict=False)
            )
            return Gallery(title, list(map(self.card, shown.read(), captions)), note)

        surest = wrong[np.argsort(-columns["confidence"][wrong], kind="stable")]
        note = f"Of {len(wrong):,} in all. Each is followed by where the model looked." if len(wrong) else ""
        mistakes = gallery("Most confident mistakes", note, surest)
        for place, (card, at) in enumerate(zip(mistakes.cards, surest, strict=False)):
            pixels = parse(examples.read([at]), self.layout).numpy()[0]
            warmth = heat.over(pixels, heat.of(model, pixels, predicted[at]))
            mistakes.cards[place] = card._replace(pictures=[*card.pictures, picture(warmth, _LARGE)])
        yield mistakes
        # Confident learning (Northcutt et al., 2021): as sure of the other class as it is of that class's own examples.
        usual = np.bincount(labels, columns["chance_of_label"], len(names)) / np.maximum(counts, 1)
        doubted = wrong[columns["confidence"][wrong] >= np.maximum(usual[predicted[wrong]], 0.5)]
        doubted = doubted[np.argsort(columns["chance_of_label"][doubted], kind="stable")]
        reason = "where the model is as sure of another class as it usually is when right"
        reason += ". A weak model mostly lists its own mistakes here"
        yield gallery("Likely wrong labels", f"{counted(len(doubted), 'held-out examples')} {reason}.", doubted)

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
