"""COCO's mean average precision, and the precision and recall of what reaches the model's threshold."""

import functools
from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from tfmill.base import counted
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.store.records import Examples
from tfmill.store.results import Check
from tfmill.tasks import overlap, significance
from tfmill.tasks.detection import geometry, matching, scores, target
from tfmill.tasks.detection.geometry import Detections
from tfmill.tasks.detection.target import DetectionTarget
from tfmill.tasks.metrics import Columns, Defect, Metric, Metrics, RivalScores


class DetectionMetrics(Metrics[ImageSpec, DetectionTarget]):
    """Its columns are those of `scores`, and `shuffled`: how many detections fit another example's objects."""

    PER_CLASS: ClassVar = ("ap", "ap50", "precision", "recall")

    def score(self, outputs: Outputs, examples: Examples, model_target: DetectionTarget) -> Columns:
        record_ids = overlap.class_ids_for(self, model_target)
        classes = len(self.target.classes)
        sizes = target.source_sizes(examples)
        frames = target.frames(examples, self.spec.input)
        of_images = []
        for row, (record, partner) in enumerate(zip(examples.read(), examples.read_partners(), strict=True)):
            found = Detections.of_rows(outputs["candidates"][row])
            found = found._replace(classes=record_ids[found.classes]).within(frames[row])
            found = found.where(found.classes < classes)
            area_scale = float(np.prod(sizes[row]) / geometry.areas(np.array(frames[row])))
            columns = scores.of_image(found, target.objects_in(record), classes, area_scale)
            by_chance = matching.match(found.detected(), target.objects_in(partner)).objects[0]
            of_images.append(columns | {"shuffled": np.array([(by_chance >= 0).sum()])})
        return scores.joined(of_images)

    def definitions(self) -> dict[str, Metric]:
        return {
            "map": Metric(mean_ap, 0.01, range=(0, 1), quantization_tolerance=0.02),
            "map50": Metric(functools.partial(mean_ap, thresholds=1), 0.01, range=(0, 1), quantization_tolerance=0.02),
            "precision": Metric(functools.partial(_fraction_right, errors="fp"), 0.02, range=(0, 1)),
            "recall": Metric(functools.partial(_fraction_right, errors="fn"), 0.02, range=(0, 1)),
        }

    def per_class(self, columns: Columns) -> dict[str, float]:
        names = self.target.classes
        by_class = scores.average_precisions(columns)
        return {
            **{f"ap.{names[class_id]}": float(by_iou.mean()) for class_id, by_iou in by_class.items()},
            **{f"ap50.{names[class_id]}": float(by_iou[0]) for class_id, by_iou in by_class.items()},
            **overlap.per_class(columns, names, ("precision", "recall")),
        }

    def support(self, columns: Columns) -> dict[str, int]:
        tp, fn, fp = (columns[name].sum(0) for name in overlap.COUNTS)
        support = dict.fromkeys(("map", "map50", "recall"), int((tp + fn).sum())) | {"precision": int((tp + fp).sum())}
        for kind in self.PER_CLASS:
            counts = tp + (fp if kind == "precision" else fn)
            support |= {f"{kind}.{name}": int(count) for name, count in zip(self.target.classes, counts, strict=True)}
        return support

    def beats_baseline(self, columns: Columns) -> Check:
        """Its boxes must fit their own images better than others, or it knows only where things usually are."""
        from scipy import special

        found = columns["tp"].sum(1)
        by_chance = int(columns["shuffled"].sum())
        # A sign test of the objects, and not of the images: a few large ones may hold thousands.
        p_value = special.bdtr(by_chance, found.sum() + by_chance, 0.5) if found.any() else 1
        objects = int(found.sum() + columns["fn"].sum())
        weakest = overlap.weakest(columns, self.target.classes, "recall")
        return significance.baseline_check(
            bool(p_value <= significance.ALPHA),
            f"finding {found.sum():,} of {counted(objects, 'objects')}{weakest}",
            f"the {by_chance:,} that its boxes find in other images",
            f" on {counted(len(found), 'images')}",
        )

    def defects(self, columns: Columns) -> Iterable[Defect]:
        return overlap.defects(columns, self.target.classes, "recall")

    def collapses(self, columns: Columns, rival: RivalScores, tolerance: float) -> Iterable[str]:
        return overlap.collapses(columns, rival, self.target.classes, "f1", tolerance)


def mean_ap(columns: Columns, thresholds: int = len(matching.IOU_THRESHOLDS)) -> float:
    """Images without any object have no AP. For a slice of such, it is the fraction of them without a detection."""
    by_class = scores.average_precisions(columns, thresholds)
    return float(np.mean(list(by_class.values())) if by_class else np.mean(~columns["fp"].any(1)))


def _fraction_right(columns: Columns, errors: str) -> float:
    """Precision or recall, over all objects. With nothing to divide by, it is 1 only if there is no error at all."""
    right = int(columns["tp"].sum())
    total = right + int(columns[errors].sum())
    return right / total if total else float(not (columns["fn"].any() or columns["fp"].any()))
