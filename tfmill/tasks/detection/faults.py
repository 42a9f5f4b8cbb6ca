"""Boxes that are empty, reversed or outside their image: what becomes of them, and what the user is told."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfmill.base import InputError, counted, short_list, text
from tfmill.store.records import Examples
from tfmill.tasks.detection import geometry

_PIXEL = 1.001  # Pascal VOC makes a box from x to the same x one pixel wide
_MOSTLY_WRONG = 1 / 3  # of the boxes
_FEWEST_WRONG = 10
_FINDINGS = {  # by the index's column that counts them
    "empty_boxes": "boxes are no more than a pixel wide or high, and are left out",
    "reversed_boxes": "boxes are reversed, and are read from the other corner",
    "outside_boxes": "boxes are outside the image, and are left out",
    "overhanging_boxes": "boxes are partly outside the image, and are cut at its edge",
}


class Repaired(NamedTuple):
    fractions: geometry.Edges  # of the image's sides
    is_usable: np.ndarray
    counts: dict[str, int]  # of each kind of fault


def repair(fractions: geometry.Edges, size: tuple[int, ...]) -> Repaired:
    """Turns and cuts the boxes of an image of this height and width, and marks those of which nothing is left."""
    pixel = _PIXEL / np.array(size[::-1])
    fractions = np.where(np.isfinite(fractions).all(1, keepdims=True), fractions, 0)
    ordered = np.sort(fractions.reshape(-1, 2, 2), 1).reshape(-1, 4)
    inside = ordered.clip(0, 1)
    is_empty = (geometry.sides(ordered) <= pixel).any(1)
    is_usable = (geometry.sides(inside) > pixel).all(1)
    is_reversed = is_usable & (ordered != fractions).any(1)
    overhangs = is_usable & (np.abs(ordered - inside) > np.tile(pixel, 2)).any(1)
    kinds = (is_empty, is_reversed, ~is_usable & ~is_empty, overhangs)
    return Repaired(inside, is_usable, {name: int(kind.sum()) for name, kind in zip(_FINDINGS, kinds, strict=True)})


def totals(examples: Examples) -> dict[str, int]:
    """How many boxes have each kind of fault that occurs."""
    counts = {column.removesuffix("_boxes"): int(examples.column(column).sum()) for column in _FINDINGS}
    return {kind: count for kind, count in counts.items() if count}


def warnings(examples: Examples, usable_boxes: int) -> Iterator[str]:
    """A sentence for each kind of fault, with the images that have it.

    Raises:
        InputError: So many boxes have one fault that their numbers must mean something else.
    """
    counts = totals(examples)
    all_boxes = usable_boxes + counts.get("empty", 0) + counts.get("outside", 0)
    for column, finding in _FINDINGS.items():
        in_image = examples.column(column)
        count = int(in_image.sum())
        names = short_list(sorted(examples.column("source")[in_image > 0], key=text.natural_sort_key), 10)
        if column != "overhanging_boxes" and count >= max(_FEWEST_WRONG, _MOSTLY_WRONG * all_boxes):
            raise InputError(
                f"Of {all_boxes:,} boxes, {count:,} are {column.removesuffix('_boxes')}, such as in {names}.",
                "Check that their numbers are in the format's order and unit, and that the images have not been "
                "resized or turned since they were annotated.",
            )
        if count:
            yield f"{counted(count, finding)}: in {names}."
