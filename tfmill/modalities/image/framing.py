"""The augmentations that move pixels. A view is one tile of an image: moved, zoomed and flipped."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from tfmill.modalities.image import flipping
from tfmill.modalities.image.grid_spec import CELL

NUMBERS = 10  # random numbers for a view: `Framing.place` reads the first eight, and the last two choose its subject
FLIP_AXES = {"flip_vertical": flipping.VERTICAL, "flip": flipping.HORIZONTAL}
_ZOOM = 1.3  # the largest factor, either way
_SHIFT = CELL  # pixels, by which a view may reach beyond the image
_ZOOMED = 0.7  # the fraction of the views that are zoomed and shifted; the others are framed as in serving
_AIMED = 0.5  # the fraction of a large image's views that are made to show their subject


class Placement(NamedTuple):
    """Where a view lies in its image.

    Attributes:
        window: Its left, top, right and bottom edge, which may lie beyond the image.
        size: The height and width that it is brought to.
        flipped_axes: Along which it is then reversed.
    """

    window: np.ndarray
    size: tuple[int, int]
    flipped_axes: tuple[int, ...]

    def of_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """In float32, and black where the view lies outside the image."""
        planes = [self._resampled(plane, 0, Image.Resampling.BILINEAR) for plane in np.moveaxis(pixels, -1, 0)]
        return np.stack(planes, -1).astype(np.float32)

    def of_mask(self, mask: np.ndarray, outside: int) -> np.ndarray:
        """Each pixel takes the nearest one's id, so no new id arises."""
        return self._resampled(mask, outside, Image.Resampling.NEAREST)

    def _resampled(self, plane: np.ndarray, outside: int, method: Image.Resampling) -> np.ndarray:
        left, top, right, bottom = np.ceil(self.window).astype(int)
        inside = plane[max(top, 0) : bottom, max(left, 0) : right]
        canvas = np.full((bottom - top, right - left), outside, plane.dtype)
        canvas[max(-top, 0) :, max(-left, 0) :][: len(inside), : inside.shape[1]] = inside
        width, height = self.window[2:] - self.window[:2]
        resized = Image.fromarray(canvas).resize(self.size[::-1], method, (0, 0, width, height))
        return np.flip(np.asarray(resized), self.flipped_axes)


@dataclass(frozen=True)
class Framing:
    """Places views at random.

    Attributes:
        size: The height and width of a view.
        names: Those of flip, flip_vertical, shift and crop that are applied.
    """

    size: tuple[int, int]
    names: Collection[str]

    def place(self, image_size: Sequence[int], subject: np.ndarray | None, numbers: np.ndarray) -> Placement:
        """Places one view.

        Args:
            image_size: The stored image's height and width.
            subject: The left, top, right and bottom edge of something that is worth showing, if there is any.
            numbers: `NUMBERS` uniform random numbers.
        """
        flipped_axes = tuple(axis for name, axis in FLIP_AXES.items() if name in self.names and numbers[1 - axis] < 0.5)
        place = numbers[2:4]
        zoom, stretch, variation, aim = numbers[4:8]
        is_varied = variation < _ZOOMED
        sides = np.array(self.size[::-1], np.float64)
        if is_varied and "crop" in self.names:
            sides *= _ZOOM ** (2 * zoom - 1 + np.array([0.5, -0.5]) * (stretch - 0.5))
        room = np.array(image_size[1::-1]) - sides
        reach = _SHIFT if is_varied and "shift" in self.names else 0
        if not is_varied:  # a served image is padded below and to the right
            room = room.clip(0)
        first = np.minimum(room, 0) - reach
        last = np.maximum(room, 0) + reach
        corner = first + place * (last - first)
        if aim < _AIMED and subject is not None:
            aimed = (subject[2:] - sides + place * (sides - subject[2:] + subject[:2])).clip(first, last)
            corner = np.where(room > sides / 2, aimed, corner)
        return Placement(np.concatenate([corner.round(), corner.round() + sides]), self.size, flipped_axes)
