"""Chooses the size at which images are stored: large enough for their thinnest class to be visible."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from tfmill.modalities.image import grid_spec, mask_codec
from tfmill.modalities.image.grid_spec import CELL, MOST_CELLS

SMALLEST_FOR_BACKBONE = 96  # pixels on the longer side
_THIN = 4  # pixels, which the lower quartile of the thinnest class is to measure
_MOST_ENLARGED = 1.5  # and only as far as a backbone sees an image whole
_MOST_LOGITS = 2**26  # of one image


def stored_size(size: Sequence[int], masks: Iterable[mask_codec.Ids], classes: int) -> tuple[int, int]:
    """The height and width to store for images of `size`, in whole cells."""
    thicknesses = [_thicknesses(mask, classes) / math.sqrt(mask.size) for mask in masks]
    by_class = (column[~np.isnan(column)] for column in np.reshape(thicknesses, (-1, classes)).T)
    thinnest = min((np.quantile(values, 0.25) for values in by_class if len(values)), default=1)
    own_cells = math.prod(size) / CELL**2
    most_cells = max(own_cells, min(_MOST_ENLARGED**2 * own_cells, MOST_CELLS))
    cells = min((_THIN / thinnest / CELL) ** 2, most_cells, _MOST_LOGITS / classes / CELL**2)
    return grid_spec.size_with(max(cells, min(own_cells, MOST_CELLS)), size)


def _thicknesses(mask: mask_codec.Ids, classes: int) -> np.ndarray:
    """Twice each class's area over its outline, which is a line's width and about a disc's radius. NaN without one."""
    outlines = np.zeros(256)
    for first, second in ((mask[:-1], mask[1:]), (mask[:, :-1], mask[:, 1:])):
        is_edge = first != second
        outlines += np.bincount(np.concatenate([first[is_edge], second[is_edge]]), minlength=256)
    areas = np.bincount(mask.ravel(), minlength=256)
    return np.asarray(2 * areas / np.where(outlines, outlines, np.nan))[:classes]
