"""EXIF orientations, for regions that were drawn on a photo's stored pixels and not on the upright photo."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from tfmill.io import files
from tfmill.modalities.image import rasters

UPRIGHT = 1
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "BMP", "GIF", "PPM")
# For each orientation: whether to transpose the stored pixels, and then the axes to flip.
_STEPS = {
    1: (False, ()),
    2: (False, (1,)),
    3: (False, (0, 1)),
    4: (False, (0,)),
    5: (True, ()),
    6: (True, (1,)),
    7: (True, (0, 1)),
    8: (True, (0,)),
}


class Header(NamedTuple):
    """An image file's width and height as it is stored, if they can be read, and its orientation."""

    stored_size: tuple[int, int] | None = None
    orientation: int = UPRIGHT

    @property
    def upright_size(self) -> tuple[int, int] | None:
        """The width and height as the image is shown."""
        return self.stored_size[::-1] if self.stored_size and swaps_sides(self.orientation) else self.stored_size


def read_header(file: str) -> Header:
    """Reads an image file's header, without decoding it."""
    Image.MAX_IMAGE_PIXELS = None  # Pillow would warn of large photos, and decoding has a limit of its own
    try:
        with files.open_binary(file) as stream, Image.open(stream, formats=_FORMATS) as image:
            if image.format == "PNG" and "exif" not in image.info:  # Pillow would decode all of it to look further
                return Header(image.size)
            tags = image.getexif()
            size = image.size
            if image.format == "TIFF":  # of which Pillow gives the upright size
                size = (tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength])
            orientation = tags.get(ExifTags.Base.Orientation)
            return Header(size, int(orientation) if orientation in _STEPS else UPRIGHT)
    except Exception:  # decoding it will say what is wrong
        return Header()


def applied_to_bounds(bounds: Sequence[float], orientation: int) -> tuple[float, float, float, float]:
    """Turns a box, whose left, top, right and bottom are fractions, as a photo of this orientation is turned."""
    transposes, flipped_axes = _STEPS[orientation]
    left, top, right, bottom = bounds
    if transposes:
        left, top, right, bottom = top, left, bottom, right
    if 0 in flipped_axes:
        top, bottom = 1 - bottom, 1 - top
    if 1 in flipped_axes:
        left, right = 1 - right, 1 - left
    return left, top, right, bottom


def swaps_sides(orientation: int) -> bool:
    """Returns whether the upright image's width is the stored one's height."""
    return _STEPS[orientation][0]


def applied(stored: np.ndarray, orientation: int) -> np.ndarray:
    """Turns a mask, height x width, as a photo of this orientation is turned upright."""
    return np.ascontiguousarray(rasters.upright(stored, orientation))
