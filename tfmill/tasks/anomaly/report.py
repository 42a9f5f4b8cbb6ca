"""What the report shows of an anomaly detector: its scores by kind of defect, and heat maps over their photos."""

from collections.abc import Iterator

import numpy as np

from tfmill.modalities import previews
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.tasks import charts
from tfmill.tasks.anomaly import heat_maps, metrics, roc, synthetic
from tfmill.tasks.anomaly.target import AnomalyTarget, defect_mask
from tfmill.tasks.blocks import Block, Card, Gallery, Table
from tfmill.tasks.report import Report, Results

_SHOWN = 4
_SIDE = 256  # pixels
_NOTE = "The photo, and its heat map. Red is over the threshold, which is a score of 1, and yellow is near it."


class AnomalyReport(Report[ImageSpec, AnomalyTarget]):
    def results(self, results: Results) -> Iterator[Block]:
        columns = results.columns
        good, defects = metrics.good_and_defects(columns)
        noun = "Defects" if self.target.kinds else "Synthetic defects"
        if results.per_class:
            yield self._scores_by_kind(results)
        if len(good) and len(defects):
            note = "Each point is a threshold. train.false_alarms chooses the model's."
            yield charts.fractions("ROC curve", note, ("false alarm rate", "recall"), {noun: roc.curve(good, defects)})
        good_rows = np.flatnonzero(columns["label"] == 0)
        defect_rows = np.flatnonzero(columns["label"]) if self.target.kinds else good_rows
        lowest_first = defect_rows[np.argsort(defects, kind="stable")]
        missed = int((defects <= 1).sum())
        found = lowest_first[missed:]
        galleries = {
            f"{noun} that are missed": (lowest_first[:missed], True),
            f"{noun} that are found": (found[:: max(1, len(found) // _SHOWN)], True),
            "Good images with the highest scores": (good_rows[np.argsort(-good, kind="stable")], False),
        }
        for title, (chosen, are_defects) in galleries.items():
            if len(chosen):
                cards = [self._card(results, row, are_defects and not self.target.kinds) for row in chosen[:_SHOWN]]
                yield Gallery(title, cards, _NOTE + (" The third image is the mask." * (len(cards[0].images) > 2)))

    def _scores_by_kind(self, results: Results) -> Table:
        counts = self.target.class_counts(results.examples)
        table = []
        for name, count in zip(self.target.kinds, counts[1:], strict=True):
            if count:
                figures = (results.per_class.get(f"{kind}.{name}") for kind in ("recall", "auroc"))
                table.append([name, f"{count:,}", *("" if figure is None else f"{figure:.2f}" for figure in figures)])
        note = f"Each against the {counts[0]:,} good images."
        return Table("Scores by kind of defect", ["Kind", "Images", "Recall", "AUROC"], table, note)

    def _card(self, results: Results, row: int, is_synthetic: bool) -> Card:
        example = results.examples.take([row])
        (record,) = example.read()
        pixels, mask = self.spec.input.values(record), defect_mask(record)
        if is_synthetic:
            pixels, mask = synthetic.with_defect(pixels)
        heat = results.model("tensor", {"pixels": pixels[None]})["heat"][0]
        images = [pixels, heat_maps.overlay(pixels, heat)]
        if mask is not None:
            images.append(heat_maps.enlarged(mask * np.uint8(255), pixels.shape[:2])[..., None])
        kind = "synthetic defect" if is_synthetic else example.column("class_name")[0]
        caption = [f"{kind}, score {heat.max():.2f}", example.column("source")[0]]
        return Card(caption, [previews.image_url(image, _SIDE) for image in images])
