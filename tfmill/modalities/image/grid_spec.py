"""How images are stored for a prediction at each pixel: whole, and at a size that is a grid of cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tfmill.base import InputError, limits
from tfmill.config.settings import Data
from tfmill.modalities.image.image_spec import ImageSpec, quantile_size
from tfmill.modalities.sample import Sample

CELL = 16  # pixels; the U-Net halves each side four times
MOST_CELLS = 1024  # in an image that a backbone sees whole
_WORTH_TILING = 1.4  # times `MOST_CELLS`; a slightly larger image is shrunk instead


@dataclass(frozen=True)
class GridImageSpec(ImageSpec):
    """Images whose sides are multiples of `CELL`. By default, they are as large as a backbone can see whole."""

    @classmethod
    def plan(cls, samples: list[Sample], data: Data, remembered: Self | None) -> Self:
        if data.fit not in (None, "stretch"):
            raise InputError(f"The prediction covers the whole photo, so data.fit must be stretch, not {data.fit}.")
        if any(side % CELL for side in data.image_size or ()):
            raise InputError(f"For this task, the sides of data.image_size must be multiples of {CELL}.")
        return super().plan(samples, data, remembered)

    @classmethod
    def usual_size(cls, samples: list[Sample]) -> tuple[int, int]:
        size = quantile_size(samples, 0.75)
        return size_with(min(math.prod(size) / CELL**2, MOST_CELLS), size)

    def in_detail(self, samples: list[Sample], count: int) -> Self:
        return self

    def record_bytes(self, sample: Sample) -> int:
        return math.prod(self.shape) + math.prod(self.shape[:2])


def size_with(cells: float, size: Sequence[int]) -> tuple[int, int]:
    """The height and width of about so many whole cells, in the proportions of `size`."""
    is_whole = cells < _WORTH_TILING * MOST_CELLS
    factor = CELL * math.sqrt((min(cells, MOST_CELLS) if is_whole else cells) / math.prod(size))
    factor = min(factor, limits.STORED_IMAGE_SIDE / max(size))
    rows, columns = (max(1, round(side * factor / CELL)) for side in size)
    if is_whole and rows * columns > MOST_CELLS:  # by rounding
        rows, columns = (max(1, int(side * factor / CELL)) for side in size)
    return rows * CELL, columns * CELL
