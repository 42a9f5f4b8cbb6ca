"""EXIF orientations, for regions that were drawn on a photo's stored pixels and not on the upright photo."""

import numpy as np
from PIL import ExifTags, Image

from tfmill.io import files

UPRIGHT = 1
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "AVIF")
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


def of_file(file: str) -> int:
    """Returns an image file's orientation from its header. It is `UPRIGHT` if that cannot be read."""
    try:
        with files.open_binary(file) as stream, Image.open(stream, formats=_FORMATS) as image:
            if image.format == "PNG" and "exif" not in image.info:  # Pillow would decode all of it to look further
                return UPRIGHT
            orientation = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # decoding it will say what is wrong
        return UPRIGHT
    return int(orientation) if orientation in _STEPS else UPRIGHT


def swaps_sides(orientation: int) -> bool:
    """Returns whether the upright image's width is the stored one's height."""
    return _STEPS[orientation][0]


def applied(stored: np.ndarray, orientation: int) -> np.ndarray:
    """Turns a mask, height x width, as a photo of this orientation is turned upright."""
    transposes, flipped_axes = _STEPS[orientation]
    return np.ascontiguousarray(np.flip(stored.T if transposes else stored, flipped_axes))
