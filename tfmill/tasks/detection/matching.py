"""Matches one image's detections with its annotated objects, by the rules of COCO's evaluation."""

from typing import NamedTuple

import numpy as np

from tfmill.tasks.detection import geometry
from tfmill.tasks.detection.geometry import Detections, Objects

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_COCO_LIMIT = 100  # detections of a class that count in an image, unless it has more objects than that


class Matches(NamedTuple):
    """Both are thresholds x detections."""

    objects: np.ndarray  # the row of the object that a detection has found, or -1
    is_ignored: np.ndarray  # whether it is neither right nor wrong: it lies in a crowd, or is past the limit


def match(detections: Detections, objects: Objects) -> Matches:
    """From the highest score down, each detection takes the free object of its class that it overlaps most."""
    shape = (len(IOU_THRESHOLDS), len(detections.scores))
    matches = Matches(np.full(shape, -1), np.zeros(shape, bool))
    limit = _COCO_LIMIT if len(objects.boxes) <= _COCO_LIMIT else None
    for class_id in np.unique(detections.classes):
        ranked = np.flatnonzero(detections.classes == class_id)
        rows = np.flatnonzero(objects.classes == class_id)
        is_crowd = objects.is_crowd[rows]
        overlaps = geometry.iou(detections.boxes[ranked[:limit]], objects.boxes[rows], is_crowd)
        matches.is_ignored[:, ranked[len(overlaps) :]] = True
        is_free = np.tile(~is_crowd, (len(IOU_THRESHOLDS), 1))
        for rank in np.flatnonzero(overlaps.max(1, initial=0) >= IOU_THRESHOLDS[0]):
            is_near = overlaps[rank] >= IOU_THRESHOLDS[:, None]
            offered = overlaps[rank] * (is_near & is_free)
            best = len(rows) - 1 - offered[:, ::-1].argmax(1)  # of equals, the last
            is_found = offered.any(1)
            is_free[is_found, best[is_found]] = False
            matches.objects[is_found, ranked[rank]] = rows[best[is_found]]
            matches.is_ignored[:, ranked[rank]] = ~is_found & (is_near & is_crowd).any(1)
    return matches
