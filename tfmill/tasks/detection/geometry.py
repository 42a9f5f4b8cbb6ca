"""Boxes as arrays. A box is its left, top, right and bottom edge, and (0, 0) is the top left corner of an image."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

Edges = np.ndarray  # boxes x 4


class Objects(NamedTuple):
    """What is annotated in one image."""

    boxes: Edges
    classes: np.ndarray  # ids
    is_crowd: np.ndarray  # whether a box holds objects that need not be found, and are no error if they are

    def where(self, mask: np.ndarray) -> Self:
        return type(self)(*(values[mask] for values in self))

    def within(self, bounds: Sequence[float]) -> Self:
        """Cut at the edges of a box, and without those of which that leaves nothing."""
        boxes = clipped(self.boxes, bounds)
        return self._replace(boxes=boxes).where(areas(boxes) > 0)

    def without_crowds(self) -> Self:
        return self.where(~self.is_crowd)


class Detections(NamedTuple):
    """What a model finds in one image, the highest score first."""

    boxes: Edges
    scores: np.ndarray
    classes: np.ndarray  # ids
    is_detected: np.ndarray  # whether the score reaches the model's threshold; the others count only towards AP

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> Self:
        """From what `decoding.candidates` gives for one image, without the rows that only fill it up."""
        rows = rows[rows[:, 4] > 0]
        return cls(rows[:, :4], rows[:, 4], np.rint(rows[:, 5]).astype(np.int64), rows[:, 6] > 0)

    def where(self, mask: np.ndarray) -> Self:
        return type(self)(*(values[mask] for values in self))

    def detected(self) -> Self:
        return self.where(self.is_detected)

    def within(self, bounds: Sequence[float]) -> Self:
        """Cut at the edges of a box, and without those of which that leaves nothing."""
        boxes = clipped(self.boxes, bounds)
        return self._replace(boxes=boxes).where(areas(boxes) > 0)


def sides(boxes: Edges) -> np.ndarray:
    """The width and height of each box."""
    return np.asarray(boxes[..., 2:] - boxes[..., :2])


def centres(boxes: Edges) -> np.ndarray:
    return np.asarray(boxes[..., :2] + sides(boxes) / 2)


def areas(boxes: Edges) -> np.ndarray:
    return np.asarray(sides(boxes).clip(0).prod(-1))


def clipped(boxes: Edges, bounds: Sequence[float] | np.ndarray) -> Edges:
    """The part of each box that lies within another."""
    return np.asarray(boxes.clip(np.tile(bounds[:2], 2), np.tile(bounds[2:], 2)))


def to_fractions(boxes: Edges, bounds: Sequence[float] | np.ndarray) -> Edges:
    """Boxes as fractions of another box, from its top left corner."""
    return np.asarray((boxes - np.tile(bounds[:2], 2)) / np.tile(sides(np.asarray(bounds)), 2))


def from_fractions(fractions: Edges, bounds: Sequence[float] | np.ndarray) -> Edges:
    return np.asarray(fractions * np.tile(sides(np.asarray(bounds)), 2) + np.tile(bounds[:2], 2))


def whole(size: Sequence[int]) -> np.ndarray:
    """The box around an image of this height and width."""
    return np.array([0, 0, size[1], size[0]], np.float64)


def iou(boxes: Edges, others: Edges, is_crowd: np.ndarray | bool = False) -> np.ndarray:
    """Intersection over union, boxes x others. With a crowd it is the fraction of the box inside it, as in COCO."""
    top_left = np.maximum(boxes[:, None, :2], others[:, :2])
    bottom_right = np.minimum(boxes[:, None, 2:], others[:, 2:])
    intersections = (bottom_right - top_left).clip(0).prod(-1)
    own_areas = areas(boxes)[:, None]
    unions = np.where(is_crowd, own_areas, own_areas + areas(others) - intersections)
    return np.asarray(intersections / np.maximum(unions, 1e-12))
