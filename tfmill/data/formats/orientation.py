"""An image file's size and EXIF orientation, read from its header, and boxes that are turned with a photo."""

import io
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from tfmill.base import Unreadable
from tfmill.io import files
from tfmill.modalities.image import image_codec, rasters, tiff_codec

UPRIGHT = 1
_ORIENTATIONS = range(1, 9)
_LAZY_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "PPM")  # whose header Pillow reads without the pixels
_CORNERS = np.array([[(0, 0), (1, 0)], [(0, 1), (1, 1)]])  # an image of 2 x 2 pixels, each with its own x and y


class Header(NamedTuple):
    """An image file's width and height as it is stored, if they can be read, and its orientation."""

    stored_size: tuple[int, int] | None = None
    orientation: int = UPRIGHT

    @property
    def upright_size(self) -> tuple[int, int] | None:
        """The width and height as the image is shown."""
        return self.stored_size[::-1] if self.stored_size and swaps_sides(self.orientation) else self.stored_size


def read_header(file: str | bytes) -> Header:
    """Reads the header of an image file, given its path or its content."""
    try:
        with io.BytesIO(file) if isinstance(file, bytes) else files.open_binary(file) as stream:
            size, stated = _size_and_orientation(stream)
    except Exception:  # decoding it will say what is wrong
        return Header()
    return Header(size, int(stated) if stated and stated in _ORIENTATIONS else UPRIGHT)


def upright_size(file: str) -> tuple[int, int]:
    """Returns an image's width and height, for annotations that do not state them.

    Raises:
        Unreadable: If the file is no image.
    """
    size = read_header(file).upright_size
    if size is None:
        raise Unreadable("its size cannot be read")
    return size


def swaps_sides(orientation: int) -> bool:
    """Returns whether the upright image's width is the stored one's height."""
    return orientation > 4


def upright_bounds(bounds: Sequence[float], orientation: int) -> Sequence[float]:
    """Turns a box, whose left, top, right and bottom are fractions, as a photo of this orientation is turned."""
    if orientation == UPRIGHT:
        return bounds
    corners = rasters.upright(_CORNERS, orientation)
    origin = corners[0, 0]
    axes = np.array([corners[0, 1] - origin, corners[1, 0] - origin])
    turned = (np.reshape(bounds, (2, 2)) - origin) @ axes.T
    is_flipped = axes.sum(1) < 0
    return list(np.where(is_flipped, turned[::-1], turned).ravel().tolist())


def _size_and_orientation(stream: IO[bytes]) -> tuple[tuple[int, int], int | None]:
    start = stream.read(16)
    if start.startswith(tiff_codec.MAGIC):  # Pillow opens none with many bands, but it reads the tags of any
        is_big_tiff = b"+" in start[:4]
        tags = TiffImagePlugin.ImageFileDirectory_v2(start if is_big_tiff else start[:8])
        stream.seek(tags.next)
        tags.load(stream)
        return (tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]), tags.get(ExifTags.Base.Orientation)
    Image.MAX_IMAGE_PIXELS = None  # Pillow would warn of large photos, and decoding has a limit of its own
    try:
        with Image.open(stream, formats=_LAZY_FORMATS) as image:
            if image.format == "PNG" and "exif" not in image.info:  # Pillow would decode all of it to look further
                return image.size, UPRIGHT
            return image.size, image.getexif().get(ExifTags.Base.Orientation)
    except UnidentifiedImageError:
        stream.seek(0)
        with image_codec.opened(stream.read()) as image:
            return image.size, UPRIGHT
