"""What the report shows of a segmentation model: masks laid over their photos."""

from collections.abc import Iterator

import numpy as np

from tfmill.modalities import previews
from tfmill.modalities.image import image_codec, mask_codec
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.tasks.blocks import Block, Card, Gallery, Table
from tfmill.tasks.colours import COLOURS
from tfmill.tasks.metrics import rows
from tfmill.tasks.report import Report, Results
from tfmill.tasks.segmentation.metrics import miou
from tfmill.tasks.segmentation.target import SegmentationTarget, small_mask

_SHOWN = 6
_SIDE = 256  # pixels


class SegmentationReport(Report[ImageSpec, SegmentationTarget]):
    def card(self, record: bytes, caption: list[str]) -> Card:
        return Card(caption, [previews.image_url(overlay(self.spec.input.values(record), small_mask(record)), _SIDE)])

    def results(self, results: Results) -> Iterator[Block]:
        shows_class = results.columns["tp"] + results.columns["fn"] > 0
        yield self._scores_by_class(results.per_class, shows_class.sum(0))
        scores = np.array([miou(rows(results.columns, np.array([row]))) for row in range(len(results.examples))])
        worst_first = np.argsort(scores, kind="stable")
        has_foreground = shows_class.sum(1) > 1
        yield self._gallery("Worst", results, worst_first[:_SHOWN], scores)
        others = worst_first[_SHOWN:]
        if len(best := others[has_foreground[others]][::-1][:_SHOWN]):
            yield self._gallery("Best", results, best, scores)

    def _scores_by_class(self, per_class: dict[str, float], image_counts: np.ndarray) -> Table:
        table = []
        for class_id, name in enumerate(self.target.classes):
            if f"iou.{name}" in per_class:
                colour = list(COLOURS)[(class_id - 1) % len(COLOURS)] if class_id else "none"
                scores = (f"{per_class[f'{kind}.{name}']:.2f}" for kind in ("iou", "recall", "precision"))
                table.append([name, colour, f"{image_counts[class_id]:,}", *scores])
        return Table(
            "Scores by class", ["Class", "Colour", "Images", "IoU", "Recall", "Precision"], table, "Of pixels."
        )

    def _gallery(self, title: str, results: Results, chosen: np.ndarray, scores: np.ndarray) -> Gallery:
        cards = []
        for row, record in zip(chosen, results.examples.read(chosen), strict=True):
            pixels = self.spec.input.values(record)
            predicted = results.model("tensor", {"pixels": pixels[None]})["mask"][0]
            images = (pixels, overlay(pixels, small_mask(record)), overlay(pixels, predicted))
            caption = [f"miou {scores[row]:.2f}", results.examples.column("source")[row]]
            cards.append(Card(caption, [previews.image_url(image, _SIDE) for image in images]))
        return Gallery(title, cards, "The photo, its mask, and the model's prediction.")


def overlay(pixels: image_codec.Pixels, mask: mask_codec.Ids) -> image_codec.Pixels:
    """Tints each class. The first is left as it is, and ignored pixels are whitened."""
    tints = np.resize(np.roll(list(COLOURS.values()), 1, 0), (256, 3))
    tints[mask_codec.IGNORED] = 255
    pixels = image_codec.with_channels(pixels, 3)
    return np.asarray(np.where(mask[..., None] > 0, (pixels + tints[mask]) // 2, pixels), np.uint8)
