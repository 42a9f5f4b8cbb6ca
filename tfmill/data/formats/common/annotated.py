"""What the formats that mark objects say about their images, in one form."""

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tfmill.base import text
from tfmill.data.formats.base import Columns, Scan
from tfmill.data.formats.outlines import Region, Size

Bounds = tuple[float, float, float, float]  # left, top, right and bottom


class Kind(enum.StrEnum):
    """The kinds of shape, as messages call them."""

    OUTLINE = "outlines"  # a polygon, an ellipse, a painted mask, or a line of some width
    BOX = "boxes"
    POINT = "points"
    LINE = "lines without a width"
    OTHER = "shapes of other types"


class Shape(NamedTuple):
    """One marked object.

    Attributes:
        kind: How it was drawn.
        label: Its class.
        region: Its pixels in a mask, if the format gives it any.
        bounds: Its box, if it is an object that has one.
        is_crowd: Whether it stands for many objects.
    """

    kind: Kind
    label: str
    region: Region | None = None
    bounds: Bounds | None = None
    is_crowd: bool = False


@dataclass(slots=True)
class AnnotatedImage:
    """An image, and all that one annotation file says about it.

    Attributes:
        annotation_file: That file's name in the tree.
        written: The image's name as that file has it.
        size: The size that is stated for it.
        shapes: Each covers those before it.
        tags: The classes of the image as a whole.
        role: Its split, as `splits` describes.
        name: Its name in the tree, or "" if it is not there.
        file: The full path of an unpacked copy, which is read in place of `name`.
        problem: Why it cannot be used.
        columns: What else is said about it.
        in_fractions: Whether its shapes are in fractions of the upright image, and not in pixels.
    """

    annotation_file: str
    written: str
    size: Size | None = None
    shapes: list[Shape] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    role: str = ""
    name: str = ""
    file: str = ""
    problem: str = ""
    columns: Columns = ()
    in_fractions: bool = False

    @property
    def is_blank(self) -> bool:
        """Whether nothing is marked on it."""
        return not self.shapes and not self.tags


@dataclass
class Contents:
    """What a format's files hold.

    Attributes:
        scan: Still without items. It has the account of the files, and the classes in the data's own order.
        images: Also those that are missing or blank.
    """

    scan: Scan
    images: list[AnnotatedImage] = field(default_factory=list)

    def kinds(self) -> set[Kind]:
        """Returns the kinds of shape that occur."""
        return {shape.kind for image in self.images for shape in image.shapes}


def class_name(written: str) -> str:
    """Returns one spelling for a class."""
    return text.normalize_name(written.strip())


def stated_size(width: float | None, height: float | None) -> Size | None:
    """Returns the size, or None if it is left open. Some tools write 0 or -1 for that."""
    if not width or not height or min(width, height) < 1:
        return None
    return round(width), round(height)


def bounds_of(polygons: Iterable[Sequence[float]]) -> Bounds:
    """Returns the box around polygons, each a list x0, y0, x1, y1 and so on. One must have a corner."""
    xs: list[float] = []
    ys: list[float] = []
    for coordinates in polygons:
        xs += coordinates[::2]
        ys += coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)
