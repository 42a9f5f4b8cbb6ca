"""A detector's per-example scores, and what is computed from them.

`detections` and `objects` hold the bytes of a small table for each image. `tp`, `fn` and `fp` count by class what
reaches the model's threshold, at an IoU of 0.5.
"""

import numpy as np

from tfmill.tasks.detection import geometry, matching
from tfmill.tasks.detection.geometry import Detections, Objects
from tfmill.tasks.metrics import Columns

SIZES = {"small": 32**2, "medium": 96**2, "large": np.inf}  # COCO's, by the pixels of a box in the original image
_RECALL_LEVELS = np.linspace(0, 1, 101)
_BITS = 1 << np.arange(len(matching.IOU_THRESHOLDS))
_APART = 0.2  # the IoU with every annotated box below which a detection has no label
_USUAL_THRESHOLD = 0.3

_TABLES = {
    "detections": np.dtype(
        [
            ("box", "<f4", 4),
            ("score", "<f4"),
            ("class", "<i2"),
            ("is_right", "<u2"),  # a bit for each threshold of the IoU
            ("is_ignored", "<u2"),  # likewise
            ("is_detected", "?"),
            ("is_unlabelled", "?"),
            ("size", "u1"),
        ]
    ),
    "objects": np.dtype([("class", "<i2"), ("size", "u1"), ("is_found", "?")]),  # without the crowds
}


def of_image(detections: Detections, objects: Objects, classes: int, area_scale: float = 1) -> Columns:
    """The columns of one image. `area_scale` is how many pixels of the original a stored pixel covers."""
    matches = matching.match(detections, objects)

    def sizes(boxes: geometry.Edges) -> np.ndarray:
        return np.asarray(np.digitize(geometry.areas(boxes) * area_scale, list(SIZES.values())))

    found = np.zeros(len(detections.scores), _TABLES["detections"])
    found["box"], found["score"], found["class"], found["is_detected"] = detections
    found["is_right"] = _BITS @ (matches.objects >= 0)
    found["is_ignored"] = _BITS @ matches.is_ignored
    found["size"] = sizes(detections.boxes)
    overlaps = geometry.iou(detections.detected().boxes, objects.boxes, objects.is_crowd)
    found["is_unlabelled"][detections.is_detected] = overlaps.max(1, initial=0) < _APART

    annotated = np.zeros(len(objects.boxes), _TABLES["objects"])
    annotated["class"] = objects.classes
    annotated["size"] = sizes(objects.boxes)
    annotated["is_found"] = np.isin(np.arange(len(annotated)), matches.objects[0, detections.is_detected])
    annotated = annotated[~objects.is_crowd]

    counted = {
        "tp": annotated[annotated["is_found"]],
        "fn": annotated[~annotated["is_found"]],
        "fp": found[is_false_alarm(found)],
    }
    columns = {
        name: np.bincount(rows["class"], minlength=classes)[None].astype(np.int32) for name, rows in counted.items()
    }
    for name, rows in (("detections", found), ("objects", annotated)):
        columns[name] = np.array([rows.tobytes()], object)
    return columns


def joined(of_images: list[Columns]) -> Columns:
    return {name: np.concatenate([columns[name] for columns in of_images]) for name in of_images[0]}


def table(columns: Columns, name: str) -> np.ndarray:
    """The `detections` or the `objects` of all the images."""
    return np.frombuffer(b"".join(columns[name]), _TABLES[name])


def is_false_alarm(detections: np.ndarray) -> np.ndarray:
    return np.asarray(detections["is_detected"] & ((detections["is_right"] | detections["is_ignored"]) & 1 == 0))


def average_precisions(columns: Columns, thresholds: int = len(matching.IOU_THRESHOLDS)) -> dict[int, np.ndarray]:
    """COCO's AP of each class that has objects, at so many of the first thresholds of the IoU."""
    detections = table(columns, "detections")
    object_counts = (columns["tp"] + columns["fn"]).sum(0)
    order = np.lexsort((-detections["score"], detections["class"]))
    starts = np.searchsorted(detections["class"][order], np.arange(len(object_counts) + 1))
    right_bits = detections["is_right"][order]
    ignored_bits = detections["is_ignored"][order]
    by_class = {}
    for class_id in np.flatnonzero(object_counts).tolist():
        rows = slice(starts[class_id], starts[class_id + 1])
        outcomes = ((right_bits[rows] & bit)[ignored_bits[rows] & bit == 0] for bit in _BITS[:thresholds].tolist())
        by_class[class_id] = np.array([_average_precision(one, object_counts[class_id]) for one in outcomes])
    return by_class


def _average_precision(is_right: np.ndarray, objects: int) -> float:
    """The mean over 101 levels of recall of the best precision at that recall or more."""
    ranks = 1 + np.flatnonzero(is_right)
    found = 1 + np.arange(len(ranks))
    best_precisions = np.append(np.maximum.accumulate((found / ranks)[::-1])[::-1], 0)
    return float(best_precisions[np.searchsorted(found / objects, _RECALL_LEVELS)].mean())


def best_threshold(columns: Columns) -> float:
    """The score threshold with the highest mean F1 over the classes. Of many that do as well, it takes the middle."""
    detections = table(columns, "detections")
    detections = detections[detections["is_ignored"] & 1 == 0]
    object_counts = (columns["tp"] + columns["fn"]).sum(0)
    thresholds = np.arange(2, 96) / 100
    f1_sums = np.zeros(len(thresholds))
    for class_id in np.flatnonzero(object_counts):
        of_class = detections[detections["class"] == class_id]
        passes = of_class["score"] >= thresholds[:, None]
        true_positives = (passes & (of_class["is_right"] & 1 > 0)).sum(1)
        f1_sums += 2 * true_positives / (passes.sum(1) + object_counts[class_id])
    if not f1_sums.any():
        return _USUAL_THRESHOLD
    return float(np.quantile(thresholds[f1_sums >= 0.99 * f1_sums.max()], 0.5, method="lower"))
