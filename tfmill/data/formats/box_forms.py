"""What a box's four numbers mean, where no format says so. Its three usual forms are told apart by what fits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data

UNNAMED_CLASS = "object"  # of boxes that have none
_OVERHANG = 0.02  # of the image's side, by which a box may stick out
_LARGEST_FRACTION = 2  # a larger number is in pixels
_STRAY = 0.02  # the fraction of the boxes that may be faulty in the right form


class BoxForm(NamedTuple):
    """One meaning of a box's four numbers."""

    description: str
    to_corners: Sequence[Sequence[float]]  # the matrix that gives left, top, right and bottom

    def corners(self, numbers: np.ndarray) -> np.ndarray:
        """Converts rows of four numbers."""
        return np.asarray(numbers @ np.transpose(self.to_corners))


FORMS = {  # by the value of data.box_format
    "xyxy": BoxForm("left, top, right and bottom", [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]),
    "xywh": BoxForm("left, top, width and height", [[1, 0, 0, 0], [0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1]]),
    "cxcywh": BoxForm("centre, width and height", [[1, 0, -0.5, 0], [0, 1, 0, -0.5], [1, 0, 0.5, 0], [0, 1, 0, 0.5]]),
}


def are_fractions(numbers: np.ndarray) -> bool:
    """Returns whether boxes are in fractions of their images' sides, and not in pixels."""
    return bool(2 * np.count_nonzero(numbers.max(1, initial=0) > _LARGEST_FRACTION) < len(numbers))


def choose(fractions: np.ndarray, data: Data, where: str, possible: Sequence[str], in_pixels: bool) -> BoxForm:
    """Returns the form that data.box_format names, or else that in which the boxes fit into their images.

    Numbers that are no corners seldom pass for them. Pixels with a width and a height are mostly in COCO's form, so
    they are taken for a centre only if that fits better. Fractions come both ways.

    Args:
        fractions: A row for each box, whose numbers are divided by the image's width and height in turn.
        data: The recipe's `data` section.
        where: What messages call the boxes.
        possible: The names of the forms that the data's titles allow.
        in_pixels: Whether the data has them in pixels.

    Raises:
        Ambiguous: Fractions fit as a corner and as a centre, and the boxes' places are to be learned.
    """
    if data.box_format:
        return FORMS[data.box_format]
    counts = {name: _count_valid(FORMS[name].corners(fractions)) for name in possible}
    enough = max(counts.values()) - int(_STRAY * len(fractions))
    best = max(counts, key=counts.__getitem__)
    if counts.get("xyxy", -1) >= enough:
        return FORMS["xyxy"]
    if counts.get("xywh") == counts.get("cxcywh") == counts[best] and not in_pixels and _needs_places(data):
        readings = [Reading(FORMS[name].description, {"data.box_format": name}) for name in ("xywh", "cxcywh")]
        raise Ambiguous(f"What are the four numbers of a box in {where}?", readings)
    return FORMS[best]


def _needs_places(data: Data) -> bool:
    return wanted(data) in (None, Annotation.BOXES)


def _count_valid(corners: np.ndarray) -> int:
    has_area = (corners[:, 2:] > corners[:, :2]).all(1)
    is_inside = ((corners >= -_OVERHANG) & (corners <= 1 + _OVERHANG)).all(1)
    return int(np.count_nonzero(has_area & is_inside))
