"""Works through a large image a few rows at a time, so that no step in between holds a copy of all of it."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

_PIXELS = 2**20  # in a strip


def of(shape: Sequence[int]) -> list[slice]:
    """Returns the rows of each strip of an image with this height and width. There is at least one strip."""
    height, width = shape[:2]
    strip_height = max(1, _PIXELS // max(1, width))
    return [slice(top, min(top + strip_height, height)) for top in range(0, max(1, height), strip_height)]


def joined(make: Callable[[slice], NDArray[np.uint8]], shape: Sequence[int]) -> NDArray[np.uint8]:
    """Builds an image strip by strip, from top to bottom.

    Args:
        make: Returns the pixels of the rows that it is given.
        shape: Begins with the image's height and width.
    """
    first_rows, *other_rows = of(shape)
    first_strip = make(first_rows)
    if not other_rows:
        return first_strip
    image = np.empty((shape[0], *first_strip.shape[1:]), np.uint8)
    image[first_rows] = first_strip
    for rows in other_rows:
        image[rows] = make(rows)
    return image
