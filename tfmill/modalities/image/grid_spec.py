"""How images are stored for a prediction at each pixel: whole, and at a size that is a grid of cells."""

import math
from dataclasses import dataclass
from typing import Self

from tfmill.base import InputError, limits
from tfmill.config.settings import Data
from tfmill.modalities.image.image_spec import ImageSpec, quantile_size
from tfmill.modalities.sample import Sample

CELL = 16  # pixels; the U-Net halves each side four times
_USUAL_CELLS = 400  # in an image, unless the recipe says otherwise


@dataclass(frozen=True)
class GridImageSpec(ImageSpec):
    """Images whose sides are multiples of `CELL`, each stored with a mask of its size."""

    @classmethod
    def plan(cls, samples: list[Sample], data: Data, remembered: Self | None) -> Self:
        if data.fit not in (None, "stretch"):
            raise InputError(f"A mask covers the whole photo, so data.fit must be stretch, not {data.fit}.")
        if any(side % CELL for side in data.image_size or ()):
            raise InputError(f"For segmentation, the sides of data.image_size must be multiples of {CELL}.")
        return super().plan(samples, data, remembered)

    @classmethod
    def usual_size(cls, samples: list[Sample]) -> tuple[int, int]:
        size = quantile_size(samples, 0.75)
        cells_per_pixel = min(1 / CELL, math.sqrt(_USUAL_CELLS / math.prod(size)))
        height, width = (min(limits.STORED_IMAGE_SIDE, max(1, round(side * cells_per_pixel)) * CELL) for side in size)
        return height, width

    def in_detail(self, samples: list[Sample], count: int) -> Self:
        return self

    def record_bytes(self, sample: Sample) -> int:
        return math.prod(self.shape) + math.prod(self.shape[:2])
