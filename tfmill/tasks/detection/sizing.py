"""Chooses the size at which images are stored: as small as leaves the small objects large enough to be found."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from tfmill.modalities.image import grid_spec
from tfmill.modalities.image.grid_spec import CELL, MOST_CELLS

_SMALL_OBJECT = 28  # pixels, which the lower quartile of the class with the smallest boxes is to measure
_FEWEST_CELLS = (256, 480)  # between these, an image keeps its own resolution however large its objects are
_MOST_ENLARGED = 2
_FEWEST_BOXES = 5  # of a class that counts, unless no class has so many


def stored_size(size: Sequence[int], areas_by_class: Iterable[Sequence[float]]) -> tuple[int, int]:
    """The height and width to store, in whole cells.

    Args:
        size: Of a typical image.
        areas_by_class: The area of each box, as a fraction of its image.
    """
    own_cells = math.prod(size) / CELL**2
    areas_by_class = list(areas_by_class)
    common = [areas for areas in areas_by_class if len(areas) >= _FEWEST_BOXES] or areas_by_class
    small_area = min((np.quantile(areas, 0.25) for areas in common), default=1)
    cells = (_SMALL_OBJECT / CELL) ** 2 / small_area
    cells = min(cells, max(own_cells, min(_MOST_ENLARGED**2 * own_cells, MOST_CELLS)))
    return grid_spec.size_with(max(cells, np.clip(own_cells, *_FEWEST_CELLS)), size)
