"""What the report shows of a classifier, and what it advises."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfmill.base import counted, number_format
from tfmill.config.settings import Train
from tfmill.modalities import previews
from tfmill.modalities.image.image_spec import PREVIEW_SIDE
from tfmill.models import model_selection
from tfmill.store.records import Examples
from tfmill.store.results import Evaluated, Trained
from tfmill.tasks import charts, precision_recall
from tfmill.tasks.blocks import Block, Gallery, Table
from tfmill.tasks.classification.reliability import Reliability
from tfmill.tasks.classification.target import ClassificationTarget
from tfmill.tasks.metrics import Columns
from tfmill.tasks.report import Advice, Report, Results, gallery

_MOST_CURVES = 6
_MOST_IN_MATRIX = 120  # classes
_MOST_ROWS = 200
_TO_JUDGE = 0.9  # the mean recall, and the confidence, below which the model's word against a label is no evidence
_GOOD_SCORE = 0.98  # from which nothing more is advised
_WIDE_INTERVAL = 0.1


class ClassificationReport(Report[Any, ClassificationTarget]):
    def results(self, results: Results) -> Iterator[Block]:
        per_class = results.per_class
        scored = [name for name in self.target.classes if f"recall.{name}" in per_class]
        weakest_first = sorted(scored, key=lambda name: per_class[f"f1.{name}"])
        yield from self._confusion(results)
        yield self._scores_by_class(results, weakest_first)
        yield _reliability_diagram(results.columns)
        if "probabilities" in results.columns and len(scored) > 1:
            yield self._precision_recall_curves(results.columns, weakest_first[:_MOST_CURVES])
        yield self._mistakes(results)
        if np.mean([per_class[f"recall.{name}"] for name in scored]) >= _TO_JUDGE:
            yield self._likely_wrong_labels(results)

    def advice(self, train: Examples, scored: Evaluated, trained: Trained, settings: Train) -> Iterator[Advice]:
        inputs = self.spec.input.NOUN
        doubtful = {*(issue.digest for issue in trained.examined.suspects), *trained.examined.strays}
        if doubtful:
            reason = f"{counted(len(doubtful), inputs)} may be mislabelled or stray; see Data."
            yield Advice(f"Check the doubtful training {inputs}", reason)
        if scored.metrics[scored.metric] < _GOOD_SCORE:
            yield from self._for_a_better_score(train, scored, trained, settings)
        low, high = scored.intervals.get(scored.metric, (0, 0))
        if high - low > _WIDE_INTERVAL:
            yield Advice(f"Hold out more {inputs}", f"The score is known only roughly: {scored.shown(scored.metric)}.")

    def _for_a_better_score(
        self, train: Examples, scored: Evaluated, trained: Trained, settings: Train
    ) -> Iterator[Advice]:
        inputs = self.spec.input.NOUN
        model = model_selection.suggest(self.spec.input, len(self.target.classes), len(train)).model
        if not trained.backbone and model != model_selection.FAST and model not in trained.trials:
            yield Advice(f"--set train.model={model}", "On such data a pretrained model is usually much better.")
        keys = {name: f"recall.{name}" for name in self.target.classes}
        recalls = {name: scored.details[key] for name, key in keys.items() if key in scored.details}
        weakest = min(recalls, key=recalls.__getitem__)
        examples = counted(int(self.target.class_counts(train)[self.target.ids[weakest]]), f"training {inputs}")
        yield Advice(
            f"Add {inputs} of {weakest}", f"It has the lowest recall, {recalls[weakest]:.0%}, from {examples}."
        )
        if settings.preset != "best":
            yield Advice("--set train.preset=best", "It looks more closely, so it trains and predicts more slowly.")
        if trained.backbone and not trained.history:
            reason = "Fine-tuning was not tried. It can help where the data is unlike what the backbone was trained on."
            yield Advice("--set train.freeze=false", reason)
        if trained.view and trained.view.spots:
            was_shrunk = train.column("source_width") > 1.5 * self.spec.input.shape[1]
            if was_shrunk.mean() > 0.5:
                yield Advice("Raise data.image_size, or crop the images", "Small spots matter here, and were shrunk.")

    def _confusion(self, results: Results) -> Iterator[Block]:
        names = self.target.classes
        labels = results.columns["label"]
        predicted = results.columns["predicted"]
        if len(names) <= _MOST_IN_MATRIX:
            matrix = np.bincount(labels * len(names) + predicted, minlength=len(names) ** 2).reshape(len(names), -1)
            yield charts.confusion(matrix, names)
        is_wrong = labels != predicted
        if len(names) > charts.MOST_NUMBERED and is_wrong.any():
            counts = np.bincount(labels)
            pairs = Counter(zip(labels[is_wrong].tolist(), predicted[is_wrong].tolist(), strict=True))
            rows = [
                [names[label], names[taken_for], f"{times:,}", f"{times / counts[label]:.0%}"]
                for (label, taken_for), times in pairs.most_common(15)
            ]
            yield Table("Most confused", ["Class", "Taken for", "Times", "Fraction"], rows)

    def _scores_by_class(self, results: Results, names: list[str]) -> Table:
        labels = results.columns["label"]
        counts = np.bincount(labels)
        groups = np.unique(results.examples.column("fold"), return_inverse=True)[1]
        groups_per_class = np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0])
        rows = []
        for name in names[:_MOST_ROWS]:
            class_id = self.target.ids[name]
            count = counts[class_id]
            recall, precision, f1 = (results.per_class[f"{kind}.{name}"] for kind in ("recall", "precision", "f1"))
            with_interval = number_format.with_interval(
                recall, number_format.wilson_interval(recall, groups_per_class[class_id])
            )
            rows.append(
                [
                    name,
                    f"{count:,}",
                    with_interval,
                    number_format.fraction(precision, count),
                    number_format.fraction(f1, count),
                ]
            )
        return Table("Scores by class", ["Class", "Examples", "Recall", "Precision", "F1"], rows, "Weakest first.")

    def _precision_recall_curves(self, columns: Columns, names: list[str]) -> Block:
        curves = {}
        for name in names:
            class_id = self.target.ids[name]
            is_class = columns["label"] == class_id
            precision, recall = precision_recall.curve(is_class, columns["probabilities"][:, class_id])
            step = 1 + len(recall) // 400
            curves[name] = (recall[::step], precision[::step])
        which = ", for the weakest" if len(self.target.classes) > _MOST_CURVES else ""
        note = f"Each class against the rest{which}."
        return charts.fractions("Precision and recall", note, ("recall", "precision"), curves)

    def _mistakes(self, results: Results) -> Gallery:
        columns = results.columns
        wrong = np.flatnonzero(columns["label"] != columns["predicted"])
        surest_first = wrong[np.argsort(-columns["confidence"][wrong], kind="stable")]
        note = f"Of {len(wrong):,} in all." if len(wrong) else ""
        mistakes = self._gallery("Most confident mistakes", note, results, surest_first)
        modality = self.spec.input.MODALITY(self.spec.input)
        cards = []
        for card, row in zip(mistakes.cards, surest_first, strict=False):
            values = self.spec.input.values(results.examples.read([row])[0])
            found = modality.saliency(results.model, values, columns["predicted"][row])
            if found is None:
                return mistakes
            cards.append(card._replace(images=[*card.images, previews.image_url(found.heat_map, PREVIEW_SIDE)]))
        return Gallery(mistakes.title, cards, f"{note} Each is followed by its saliency map." if cards else note)

    def _likely_wrong_labels(self, results: Results) -> Gallery:
        """Confident learning (Northcutt et al., 2021): as sure of another class as of that class's own examples."""
        columns = results.columns
        labels = columns["label"]
        classes = len(self.target.classes)
        counts = np.bincount(labels, minlength=classes)
        usual_confidence = np.bincount(labels, columns["probability_of_label"], classes) / np.maximum(counts, 1)
        is_sure = columns["confidence"] >= np.maximum(usual_confidence[columns["predicted"]], _TO_JUDGE)
        rows = np.flatnonzero((labels != columns["predicted"]) & is_sure)
        rows = rows[np.argsort(columns["probability_of_label"][rows], kind="stable")]
        reason = "where the model is as sure of another class as it usually is when right"
        return self._gallery(
            "Likely wrong labels", f"{counted(len(rows), 'held-out examples')} {reason}.", results, rows
        )

    def _gallery(self, title: str, note: str, results: Results, rows: np.ndarray) -> Gallery:
        names = self.target.classes
        columns = results.columns

        def caption(row: int) -> list[str]:
            predicted = f"predicted {names[columns['predicted'][row]]} {columns['confidence'][row]:.0%}"
            return [f"labelled {names[columns['label'][row]]}", predicted]

        return gallery(self, title, note, results.examples, rows, caption)


def _reliability_diagram(columns: Columns) -> Block:
    bins = Reliability.of(columns["confidence"], columns["label"] == columns["predicted"])
    note = f"Predictions, grouped by their probability. The expected calibration error is {bins.error:.3f}."
    if len(columns["label"]) < 1000:
        note += " Points from so few predictions scatter by chance."
    points = {"": (bins.confidence, bins.accuracy)}
    return charts.fractions("Reliability", note, ("probability", "fraction that is right"), points, on_diagonal=True)
