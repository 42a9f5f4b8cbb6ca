"""Reads one of YOLO's label files. A row is a class id with a box's centre and size, or with a polygon's corners."""

import math
import re
from collections.abc import Mapping, Sequence

from tfmill.base import InputError, Unreadable
from tfmill.data.formats import outlines
from tfmill.data.formats.base import Tree
from tfmill.data.formats.common import annotated, documents
from tfmill.data.formats.common.annotated import Kind, Shape

_ROW = re.compile(r"\S+(\s+[-+]?[\d.]+(e[-+]?\d+)?){4,}", re.IGNORECASE)
_CLASS_ID = re.compile(r"(\d{1,9})(\.0*)?")
_MAX_FRACTION = 1.5  # an object may reach beyond the image, but a larger number is in pixels
_VISIBILITIES = (0, 1, 2)  # of a keypoint
_SKEW_TOLERANCE = 0.002  # of the image's side


def rows(tree: Tree, file: str) -> dict[int, str]:
    """Returns the lines that are not blank, by their numbers.

    Raises:
        Unreadable: If the file cannot be read as text.
    """
    try:
        return documents.lines(tree, file)
    except InputError as error:
        raise Unreadable(str(error)) from error


def is_row(line: str) -> bool:
    """Returns whether the line is a class followed by four numbers or more."""
    return bool(_ROW.fullmatch(line))


def class_id(line: str) -> int | None:
    """Returns the id with which a row begins, or None if it begins with a name, as KITTI's rows do."""
    match = _CLASS_ID.fullmatch(line.split()[0])
    return int(match[1]) if match else None


def is_label_file(tree: Tree, file: str) -> bool:
    """Returns whether a text file has such a row."""
    try:
        return any(map(is_row, rows(tree, file).values()))
    except Unreadable:
        return False


def are_keypoints(lines: Sequence[str]) -> bool:
    """Returns whether each row is a box followed by triples of a place and a visibility."""
    tails = [line.split()[5:] for line in lines]
    if not tails or any(not tail or len(tail) % 3 for tail in tails):
        return False
    return all(documents.as_number(value) in _VISIBILITIES for tail in tails for value in tail[2::3])


def is_oriented_box(shape: Shape) -> bool:
    """Returns whether the shape is a parallelogram, which a turned rectangle is in fractions of unequal sides."""
    if not isinstance(shape.region, outlines.Polygons) or len(shape.region.polygons[0]) != 8:
        return False
    x0, y0, x1, y1, x2, y2, x3, y3 = shape.region.polygons[0]
    return max(abs(x0 + x2 - x1 - x3), abs(y0 + y2 - y1 - y3)) < _SKEW_TOLERANCE


def read(tree: Tree, file: str, names: Mapping[int, str]) -> list[Shape]:
    """Returns the objects in a label file, in fractions. Without `names`, a class is called by its id.

    Raises:
        Unreadable: If a row is neither a box nor a polygon, or its class has no name.
    """
    shapes = []
    for number, line in rows(tree, file).items():
        try:
            shapes.append(_shape(line, names))
        except Unreadable as reason:
            raise Unreadable(f"line {number} {reason}") from None
    return shapes


def _shape(line: str, names: Mapping[int, str]) -> Shape:
    number = class_id(line)
    values = [documents.as_number(word) for word in line.split()[1:]]
    if number is None or not all(map(math.isfinite, values)):
        raise Unreadable("is not a class id followed by numbers")
    if len(values) < 4 or len(values) % 2:
        raise Unreadable(f"has {len(values)} numbers after the class; a box has 4, and a polygon 2 for each corner")
    if max(map(abs, values)) > _MAX_FRACTION:
        raise Unreadable("is not in fractions of the image's width and height")
    if names and number not in names:
        raise Unreadable(f"has the class {number}, and the names are for {min(names)} to {max(names)}")
    name = names.get(number, str(number))
    if len(values) == 4:
        x, y, width, height = values
        return Shape(Kind.BOX, name, bounds=(x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    return Shape(Kind.OUTLINE, name, outlines.polygon(name, values), annotated.bounds_of([values]))
