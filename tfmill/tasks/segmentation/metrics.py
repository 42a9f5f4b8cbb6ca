"""Intersection over union, of all the pixels of all masks at their full size."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from tfmill.base import counted
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.image import image_codec, mask_codec
from tfmill.store.records import Examples
from tfmill.store.results import Check
from tfmill.tasks import overlap, significance
from tfmill.tasks.metrics import Columns, Defect, Metric, Metrics, RivalScores, rows
from tfmill.tasks.segmentation import masks
from tfmill.tasks.segmentation.target import SegmentationTarget, full_mask

_LEAST_LEAD = 0.01  # of miou, over the strongest baseline


class SegmentationMetrics(Metrics[Any, SegmentationTarget]):
    """Its columns are `tp`, `fn` and `fp` in pixels, and `shuffled`: the same against another example's mask."""

    PER_CLASS: ClassVar = ("iou", "recall", "precision")

    def score(self, outputs: Outputs, examples: Examples, model_target: SegmentationTarget) -> Columns:
        record_ids = overlap.class_ids_for(self, model_target).astype(np.uint8)
        classes = len(self.target.classes)
        counts = []
        shuffled = []
        for row, (record, partner) in enumerate(zip(examples.read(), examples.read_partners(), strict=True)):
            mask = full_mask(record)
            other_mask = full_mask(partner)
            predicted = record_ids[masks.in_outputs(outputs, row, mask.shape)]
            resized = image_codec.resized(predicted[..., None], other_mask.shape, Image.Resampling.NEAREST)[..., 0]
            counts.append(pixel_counts(predicted, mask, classes))
            shuffled.append(pixel_counts(resized, other_mask, classes))
        return as_columns(counts) | {"shuffled": np.stack(shuffled)}

    def definitions(self) -> dict[str, Metric]:
        return {"miou": Metric(miou, 0.01, range=(0, 1))}

    def per_class(self, columns: Columns) -> dict[str, float]:
        return overlap.per_class(columns, self.target.classes, self.PER_CLASS)

    def beats_baseline(self, columns: Columns) -> Check:
        """By a bootstrap of its lead over the strongest baseline."""
        count = len(columns["tp"])

        def lead(random: np.random.Generator) -> float:
            resample = rows(columns, random.integers(0, count, count))
            has_two_classes = overlap.present(resample).sum() > 1
            return miou(resample) - max(_baselines(resample).values()) if has_two_classes else np.nan

        leads = significance.resampled(lead)
        leads = leads[~np.isnan(leads)]
        title, strongest = max(_baselines(columns).items(), key=lambda baseline: baseline[1])
        return significance.baseline_check(
            bool(len(leads) and np.quantile(leads, significance.ALPHA) > _LEAST_LEAD),
            f"miou {miou(columns):.2f}{overlap.weakest(columns, self.target.classes, 'iou')}",
            f"{title} ({strongest:.2f})",
            f" on {counted(count, 'images')}",
        )

    def defects(self, columns: Columns) -> Iterable[Defect]:
        return overlap.defects(columns, self.target.classes, "iou")

    def collapses(self, columns: Columns, rival: RivalScores, tolerance: float) -> Iterable[str]:
        return overlap.collapses(columns, rival, self.target.classes, "iou", tolerance)


def pixel_counts(predicted: np.ndarray, mask: mask_codec.Ids, classes: int) -> np.ndarray:
    """One mask's true positives, false negatives and false positives: 3 x classes. Ignored pixels count for none."""
    pairs = mask.astype(np.uint16) << 8 | predicted
    confusion = np.bincount(pairs.ravel(), minlength=2**16).reshape(256, 256)[:classes]
    tp = confusion.diagonal()
    return np.stack([tp, confusion.sum(1) - tp, confusion.sum(0)[:classes] - tp])


def as_columns(counts: list[np.ndarray] | np.ndarray) -> Columns:
    """From each example's `pixel_counts`."""
    return dict(zip(overlap.COUNTS, np.asarray(counts).swapaxes(0, 1), strict=True))


def miou(columns: Columns) -> float:
    """The mean over the classes that the masks show, the background among them."""
    present = overlap.present(columns)
    return float(overlap.by_class(columns)["iou"][present].mean()) if present.any() else 0.0


def _baselines(columns: Columns) -> dict[str, float]:
    """By title, the miou of the predictions that ignore the image. The last knows where things usually are."""
    present = overlap.present(columns)
    tp, fn, fp = (total[present] for total in overlap.totals(columns))
    pixels = (tp + fn).sum()
    if not pixels:
        return {"all background": 1.0}
    actual = (tp + fn) / pixels
    predicted = (tp + fp) / pixels
    baselines = {
        "all background": float(actual.max() / len(actual)),
        "chance": float(np.mean(actual * predicted / (actual + predicted - actual * predicted))),
    }
    if len(columns["tp"]) > 1:
        baselines["its own masks, shuffled"] = miou(as_columns(columns["shuffled"]))
    return baselines
