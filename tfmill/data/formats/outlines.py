"""The regions that were drawn on an image, packed into an `Item`'s label, and the reader that makes a mask of them.

Coordinates are continuous: (0, 0) is the top left corner of the top left pixel.

Example:
    >>> regions = [polygon("crack", [2, 2, 12, 3, 9, 9]), rectangle(IGNORED, 0, 12, 16, 16)]
    >>> item = Item("a.jpg", "", packed(regions, size=(16, 16)), "/data/a.jpg")
    >>> as_segmentation(Scan(Annotation.MASK, [item], read)).classes
    ['background', 'crack']
"""

import itertools
import json
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from tfmill.base import InputError, Unreadable, limits
from tfmill.data.formats import class_order, orientation, rasterizing
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Item, Sample, Scan, read_image, self_contained
from tfmill.io import files
from tfmill.modalities.image import mask_codec, rasters

BACKGROUND = "background"  # the class of pixels in no region. A region of this class erases those before it.
IGNORED = ""  # the label of a region that counts neither in training nor in a score

Size = tuple[int, int]  # a width and a height

_ELLIPSE_CORNERS = 128  # the polygon is then within 0.03% of the radius
_JOINT_CORNERS = 16  # a line's joints are small, and many
_OVERHANG = 1.1  # how far beyond a stated size regions may reach, as a factor, before that size is in doubt


class Polygons(NamedTuple):
    """A region that is the union of polygons, each a list x0, y0, x1, y1 and so on."""

    label: str
    polygons: Sequence[Sequence[float]]


class RunLengths(NamedTuple):
    """A region given as the lengths of runs of pixels, which are outside and inside it in turn.

    Attributes:
        label: Its class.
        counts: The lengths, or COCO's compressed text of them.
        width: The width of the window that the runs fill, in pixels.
        height: The window's height.
        left: Where the window lies in the image.
        top: Likewise.
        by_rows: Whether the runs go along rows. COCO's go down columns.
    """

    label: str
    counts: Sequence[int] | str
    width: int
    height: int
    left: int = 0
    top: int = 0
    by_rows: bool = False


class Bitmap(NamedTuple):
    """A region given as an image file in Base64, which is not black inside it, and that image's place in pixels."""

    label: str
    base64: str
    left: int = 0
    top: int = 0


Region = Polygons | RunLengths | Bitmap
_KINDS = {kind.__name__: kind for kind in (Polygons, RunLengths, Bitmap)}


class Drawing(NamedTuple):
    """All the regions of one image. `packed` describes the attributes."""

    regions: list[Region]
    size: Size | None
    in_fractions: bool
    ignores_exif: bool


def polygon(label: str, coordinates: Sequence[float]) -> Polygons:
    """Returns the region inside the corners x0, y0, x1, y1 and so on."""
    return Polygons(label, [coordinates])


def rectangle(label: str, left: float, top: float, right: float, bottom: float, degrees: float = 0) -> Polygons:
    """Returns a rectangle, turned clockwise about its centre."""
    centre = complex(left + right, top + bottom) / 2
    corners = np.array([complex(left, top), complex(right, top), complex(right, bottom), complex(left, bottom)])
    return polygon(label, _turned(corners, centre, degrees))


def ellipse(label: str, x: float, y: float, x_radius: float, y_radius: float, degrees: float = 0) -> Polygons:
    """Returns an ellipse or a circle, turned clockwise about its centre (x, y)."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    corners = complex(x, y) + x_radius * np.cos(angles) + 1j * y_radius * np.sin(angles)
    return polygon(label, _turned(corners, complex(x, y), degrees))


def stroke(label: str, points: Sequence[Sequence[float]], width: float) -> Polygons:
    """Returns a line of some width through points (x, y). Its joints are round, and its ends flat."""
    polygons = []
    for start, end in itertools.pairwise(complex(*point) for point in points):
        if start != end:
            across = 0.5j * width * (end - start) / abs(end - start)
            polygons.append(_coordinates(np.array([start + across, end + across, end - across, start - across])))
    disc = width / 2 * np.exp(2j * np.pi * np.arange(_JOINT_CORNERS) / _JOINT_CORNERS)
    joints = [_coordinates(complex(*point) + disc) for point in points[1:-1]]
    return Polygons(label, [*polygons, *joints])


def packed(
    regions: Iterable[Region], size: Size | None = None, *, in_fractions: bool = False, ignores_exif: bool = False
) -> str:
    """Returns the `Item.label` of an image with these regions. That of an image without any is not empty.

    Args:
        regions: Each covers those before it.
        size: The width and height that the data states for the image. If the image is a resized copy, the regions are
            scaled. If the size is that before its EXIF rotation, they are turned. Otherwise the item is unreadable.
        in_fractions: Whether polygons are in fractions of the width and height, and not in pixels.
        ignores_exif: Whether the regions are known to be drawn on the pixels as stored, and not on the upright image.
    """
    tagged = [(type(region).__name__, *region) for region in regions]
    return json.dumps([tagged, size, in_fractions, ignores_exif], ensure_ascii=False, separators=(",", ":"))


def unpacked(label: str) -> Drawing:
    """Returns the drawing in a label that `packed` wrote."""
    tagged, size, in_fractions, ignores_exif = json.loads(label)
    regions = [_KINDS[kind](*fields) for kind, *fields in tagged]
    return Drawing(regions, size and tuple(size), in_fractions, ignores_exif)


def as_segmentation(scan: Scan, classes: Iterable[str] = ()) -> Scan:
    """Completes a scan whose items' labels `packed` wrote: its annotation, reader, legend and classes.

    Args:
        scan: It is changed in place, and returned.
        classes: The data's own order of its classes. One that is never drawn is no class, and others follow by name.

    Raises:
        InputError: If two classes have the same code, which is very rare.
    """
    drawn = {region.label for item in scan.items for region in unpacked(item.label).regions}
    names = [name for name in class_order.of(drawn, classes) if name != IGNORED and code_of(name)]
    scan.annotation = Annotation.MASK
    scan.reader = read
    scan.classes = [BACKGROUND, *names]
    scan.legend = {code_of(name): name for name in scan.classes}
    if len(scan.legend) < len(scan.classes):
        lost = next(name for name in names if scan.legend[code_of(name)] != name)
        raise InputError(f"The classes {lost} and {scan.legend[code_of(lost)]} have the same hash. Rename one.")
    if IGNORED in drawn:
        scan.legend[code_of(IGNORED)] = IGNORED
    return scan


def code_of(label: str) -> int:
    """Returns the code of a class in `Sample.mask`.

    It is a hash of the name. A served model remembers each code's class, so a new class must not move the others.
    """
    if label.casefold() == BACKGROUND:
        return 0
    return mask_codec.COLOUR | xxhash.xxh32_intdigest(label.encode(errors="replace")) >> 1


@self_contained
def read(item: Item, slices: files.Slices) -> Sample:
    """Decodes `item.file` as an image, and draws the regions in `item.label` into its mask.

    Raises:
        Unreadable: If the image or a region is damaged, or the stated size contradicts the image.
    """
    sample = read_image(item, slices)
    drawing = unpacked(item.label)
    height, width = sample.values.shape[:2]
    size = (width, height)
    contradicts = drawing.size is not None and not is_same_shape(drawing.size, size)
    turn = orientation.UPRIGHT
    if drawing.ignores_exif or contradicts:
        turn = orientation.read_header(item.file).orientation
    canvas_size = (height, width) if orientation.swaps_sides(turn) else size
    if drawing.regions and drawing.size and not is_same_shape(drawing.size, canvas_size):
        raise Unreadable(f"it is {width}x{height}, and its annotation is for {drawing.size[0]}x{drawing.size[1]}")
    return sample._replace(mask=np.ascontiguousarray(rasters.upright(draw(drawing, canvas_size), turn)))


def draw(drawing: Drawing, size: Size) -> mask_codec.Codes:
    """Returns each pixel's code, height x width. The regions are scaled from the drawing's size to this one.

    Raises:
        Unreadable: If a region is damaged, or the mask is past a limit.
    """
    stated_size = drawing.size or size
    for width, height in (size, stated_size) if drawing.regions else (size,):
        if width * height > limits.SERVED_PIXELS:
            raise Unreadable(f"its mask of {width}x{height} is over the limit of {limits.SERVED_PIXELS:,} pixels")
    canvas = rasterizing.Canvas(*size)
    for region in drawing.regions:
        code = code_of(region.label)
        if isinstance(region, Polygons):
            for coordinates in region.polygons:
                canvas.fill_polygon(_corners_in_pixels(coordinates, drawing, size), code)
        else:
            canvas.fill_window(window_of(region), region.left, region.top, stated_size, code)
    return canvas.codes


def is_same_shape(stated: Size, size: Size) -> bool:
    """Returns whether one size is the other, or a resized copy of it whose sides were rounded."""
    if min(stated) < 1:
        return False
    return abs(stated[0] * size[1] - stated[1] * size[0]) < max(*stated, *size)


def window_of(region: RunLengths | Bitmap) -> np.ndarray:
    """Returns which pixels of its window a region covers, height x width.

    Raises:
        Unreadable: If the region is damaged.
    """
    if isinstance(region, Bitmap):
        return rasterizing.of_bitmap(region.base64)
    if region.by_rows:
        return rasterizing.of_run_lengths(region.counts, region.height, region.width)
    return rasterizing.of_run_lengths(region.counts, region.width, region.height).T


def _corners_in_pixels(coordinates: Sequence[float], drawing: Drawing, size: Size) -> np.ndarray:
    try:
        corners = np.array(coordinates, float).reshape(-1, 2)
    except (TypeError, ValueError, OverflowError):
        raise Unreadable("a polygon is not a list of pairs of numbers") from None
    if drawing.in_fractions:
        return np.asarray(corners * size)
    if drawing.size is None or drawing.size == size:
        return corners
    if drawing.size < size and (corners > _OVERHANG * np.array(drawing.size)).any():
        stated = f"{drawing.size[0]}x{drawing.size[1]}"
        raise Unreadable(f"it is {size[0]}x{size[1]}, and its annotation says {stated} but reaches beyond that")
    return np.asarray(corners * size / drawing.size)


def _turned(corners: np.ndarray, centre: complex, degrees: float) -> list[float]:
    """Takes corners as complex numbers. As y points down, a positive angle turns them clockwise."""
    if degrees:
        corners = centre + (corners - centre) * np.exp(1j * math.radians(degrees))
    return _coordinates(corners)


def _coordinates(corners: np.ndarray) -> list[float]:
    return list(np.column_stack([corners.real, corners.imag]).ravel().round(6).tolist())
