"""What the report shows of a detector: scores by class and size, the worst images, and likely gaps in the labels."""

from collections.abc import Iterator

import numpy as np

from tfmill.base import counted, number_format
from tfmill.modalities import previews
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.tasks.blocks import Block, Card, Gallery, Table
from tfmill.tasks.colours import COLOURS
from tfmill.tasks.detection import drawing, geometry, scores, target
from tfmill.tasks.detection.target import DetectionTarget
from tfmill.tasks.metrics import Columns, rows
from tfmill.tasks.report import Report, Results

_WORST_SHOWN = 6
_GAPS_SHOWN = 12
_SIDE = 480  # pixels
_CROP_SIDE = 192
_CONFIDENT = 0.25  # the quantile of the right detections' scores from which a wrong one is taken seriously


class DetectionReport(Report[ImageSpec, DetectionTarget]):
    def card(self, record: bytes, caption: list[str]) -> Card:
        return Card(caption, [self._annotated(record)])

    def results(self, results: Results) -> Iterator[Block]:
        yield self._scores_by_class(results)
        yield self._scores_by_size(results.columns)
        for gallery in (self._worst(results), self._likely_gaps(results)):
            if gallery.cards:
                yield gallery

    def _scores_by_class(self, results: Results) -> Table:
        object_counts = (results.columns["tp"] + results.columns["fn"]).sum(0)
        table = []
        for class_id in np.flatnonzero(object_counts):
            name = self.target.classes[class_id]
            keys = (f"{kind}.{name}" for kind in ("ap", "ap50", "precision", "recall"))
            figures = (number_format.with_interval(results.per_class[key], results.intervals.get(key)) for key in keys)
            table.append([name, list(COLOURS)[class_id % len(COLOURS)], f"{object_counts[class_id]:,}", *figures])
        header = ["Class", "Colour", "Objects", "AP", "AP50", "Precision", "Recall"]
        note = "Precision and recall are of the detections that reach the model's threshold, at an IoU of 0.5."
        return Table("Scores by class", header, table, note)

    def _scores_by_size(self, columns: Columns) -> Table:
        objects = scores.table(columns, "objects")
        detections = scores.table(columns, "detections")
        false_alarms = detections[scores.is_false_alarm(detections)]
        table = []
        for class_id, name in enumerate(self.target.classes):
            for size, size_name in enumerate(scores.SIZES):
                is_found = objects["is_found"][(objects["class"] == class_id) & (objects["size"] == size)]
                wrong = np.count_nonzero((false_alarms["class"] == class_id) & (false_alarms["size"] == size))
                if len(is_found) or wrong:
                    fractions = (_fraction(is_found.sum(), total) for total in (is_found.sum() + wrong, len(is_found)))
                    table.append([name, size_name, f"{len(is_found):,}", *fractions])
        note = "A small box has under 32x32 pixels of the original image, and a large one 96x96 or more."
        return Table("Scores by class and size", ["Class", "Size", "Objects", "Precision", "Recall"], table, note)

    def _worst(self, results: Results) -> Gallery:
        found, missed, wrong = (results.columns[name].sum(1) for name in ("tp", "fn", "fp"))
        errors = missed + wrong
        worst_first = np.lexsort((-errors, -errors / (2 * found + errors + 1)))
        chosen = worst_first[errors[worst_first] > 0][:_WORST_SHOWN]
        cards = []
        for row, record in zip(chosen, results.examples.read(chosen), strict=True):
            detections = _detections_in(results.columns, row)
            predicted = self._drawn(self.spec.input.values(record), detections[detections["is_detected"]], _SIDE)
            outcome = f"{found[row]:,} found, {missed[row]:,} missed, {counted(int(wrong[row]), 'false alarms')}"
            cards.append(Card([outcome, results.examples.column("source")[row]], [self._annotated(record), predicted]))
        return Gallery("Worst", cards, "The annotated boxes, and then the model's.")

    def _likely_gaps(self, results: Results) -> Gallery:
        everything = scores.table(results.columns, "detections")
        right_scores = everything["score"][everything["is_detected"] & (everything["is_right"] > 0)]
        lowest = np.quantile(right_scores, _CONFIDENT) if len(right_scores) else np.inf
        gaps = []
        for row in range(len(results.examples)):
            detections = _detections_in(results.columns, row)
            gaps += [(one, row) for one in detections[detections["is_unlabelled"] & (detections["score"] >= lowest)]]
        gaps.sort(key=lambda gap: -gap[0]["score"])
        cards = [self._gap_card(results, row, detection) for detection, row in gaps[:_GAPS_SHOWN]]
        note = (
            f"Confident detections that have no label: {len(gaps):,}. Where the model is right, add the box. "
            "An object without one is trained on as background, and scored as a false alarm."
        )
        return Gallery("Likely gaps in the annotations", cards, note)

    def _gap_card(self, results: Results, row: int, detection: np.void) -> Card:
        example = results.examples.take([row])
        pixels = self.spec.input.values(example.read()[0])
        box = detection["box"]
        margin = geometry.sides(box).max() / 2 + 8
        around = geometry.clipped(box + margin * np.array([-1, -1, 1, 1]), geometry.whole(pixels.shape))
        left, top, right, bottom = around.astype(int)
        in_crop = np.array([detection])
        in_crop["box"] -= [left, top, left, top]
        fractions = geometry.to_fractions(box, target.frames(example, self.spec.input)[0])
        in_original = geometry.from_fractions(fractions, geometry.whole(target.source_sizes(example)[0]))
        caption = [
            f"{self.target.classes[detection['class']]} {detection['score']:.2f}",
            example.column("source")[0],
            f"box {', '.join(f'{edge:.0f}' for edge in in_original)}",
        ]
        return Card(caption, [self._drawn(pixels[top:bottom, left:right], in_crop, _CROP_SIDE)])

    def _annotated(self, record: bytes) -> str:
        objects = target.objects_in(record)
        names = [self.target.classes[class_id] for class_id in objects.classes]
        captions = [
            f"{name} (crowd)" if is_crowd else name for name, is_crowd in zip(names, objects.is_crowd, strict=True)
        ]
        image = drawing.draw(self.spec.input.values(record), objects.boxes, objects.classes, captions, _SIDE)
        return previews.photo_url(image)

    def _drawn(self, pixels: np.ndarray, detections: np.ndarray, long_side: int) -> str:
        captions = [f"{self.target.classes[one['class']]} {one['score']:.2f}" for one in detections]
        return previews.photo_url(drawing.draw(pixels, detections["box"], detections["class"], captions, long_side))


def _detections_in(columns: Columns, row: int) -> np.ndarray:
    return scores.table(rows(columns, np.array([row])), "detections")


def _fraction(count: int, total: int) -> str:
    return f"{count / total:.2f}" if total else ""
