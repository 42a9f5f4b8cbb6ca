"""Boxes around objects, and packing them into an `Item`'s label."""

import json
from collections.abc import Iterable
from typing import NamedTuple


class Box(NamedTuple):
    """A box, in fractions of the upright image's width and height.

    A box that is empty, reversed or outside the image is kept as the data has it, so that the task can count those.

    Attributes:
        label: The object's class.
        left: The left edge, where 0 is the image's left edge and 1 its right.
        top: The top edge, where 0 is the image's top and 1 its bottom.
        right: The right edge.
        bottom: The bottom edge.
        is_crowd: Whether it holds many objects that were not marked one by one.
    """

    label: str
    left: float
    top: float
    right: float
    bottom: float
    is_crowd: bool = False

    @property
    def edges(self) -> tuple[float, float, float, float]:
        return self.left, self.top, self.right, self.bottom


def packed(boxes: Iterable[Box]) -> str:
    """Returns the `Item.label` of an image with these boxes. That of an image without any is not empty.

    Example:
        >>> packed([Box("cat", 0.0, 0.25, 0.5, 1.0)])
        '[["cat", 0.0, 0.25, 0.5, 1.0, false]]'
    """
    return json.dumps(list(boxes), ensure_ascii=False)


def unpacked(label: str) -> list[Box]:
    """Returns the boxes in a label that `packed` wrote."""
    return [Box(*fields) for fields in json.loads(label)]
