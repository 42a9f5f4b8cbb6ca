"""Boxes in packed examples: a field of four numbers for each object, beside a field of the objects' classes.

No schema says what the four numbers are. Hugging Face's guide takes COCO's form, and many data sets have corners.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfmill.data.formats.tables.sheet import title_key

_BOX_TITLES = ("bbox", "bboxes", "box", "boxes")
_CLASS_TITLES = ("category", "categories", "label", "labels", "categoryid", "class", "classes", "classid", "name")
_OVERHANG = 0.02  # of the image's side, by which a box may stick out


class BoxForm(NamedTuple):
    """One meaning of a box's four numbers."""

    description: str
    to_corners: Sequence[Sequence[float]]  # the matrix that gives left, top, right and bottom

    def corners(self, numbers: np.ndarray) -> np.ndarray:
        """Converts rows of four numbers."""
        return np.asarray(numbers @ np.transpose(self.to_corners))


# Where several fit equally well, the first is taken. Numbers that are not corners seldom pass for them.
_FORMS = (
    BoxForm("left, top, right and bottom", [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]),
    BoxForm("left, top, width and height", [[1, 0, 0, 0], [0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1]]),
    BoxForm("centre, width and height", [[1, 0, -0.5, 0], [0, 1, 0, -0.5], [1, 0, 0.5, 0], [0, 1, 0, 0.5]]),
)


def is_box_title(title: str) -> bool:
    """Returns whether a field such as `objects.bbox` holds boxes."""
    return _last_part(title) in _BOX_TITLES


def needs(title: str) -> bool:
    """Returns whether a field is of use for reading boxes."""
    return _last_part(title) in (*_BOX_TITLES, *_CLASS_TITLES)


def belongs_to(title: str, box_title: str) -> bool:
    """Returns whether a field describes the objects whose boxes are in `box_title`, and not the whole image."""
    holder = box_title.rpartition(".")[0]
    return title == box_title or (bool(holder) and holder in (title, title.rpartition(".")[0]))


def class_title(box_title: str, titles: Sequence[str]) -> str | None:
    """Returns the field with the classes of these boxes, if there is one."""
    holder = box_title.rpartition(".")[0]
    siblings = {_last_part(title): title for title in titles if title.rpartition(".")[0] == holder}
    return next((siblings[key] for key in _CLASS_TITLES if key in siblings), None)


def best_form(fractions: np.ndarray) -> BoxForm:
    """Returns the form in which the most boxes have an area and lie in their images.

    Args:
        fractions: A row for each box, whose numbers are divided by the image's width and height in turn.
    """

    def count_valid(form: BoxForm) -> int:
        corners = form.corners(fractions)
        has_area = (corners[:, 2:] > corners[:, :2]).all(1)
        is_inside = ((corners >= -_OVERHANG) & (corners <= 1 + _OVERHANG)).all(1)
        return int(np.count_nonzero(has_area & is_inside))

    return max(_FORMS, key=count_valid)


def _last_part(title: str) -> str:
    return title_key(title.rpartition(".")[2])
