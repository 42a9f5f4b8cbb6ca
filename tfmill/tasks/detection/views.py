"""Augmentation. A view is one tile of an image, moved, zoomed, flipped and recoloured, with its boxes."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from tfmill.modalities.image.grid_spec import CELL
from tfmill.tasks.detection import geometry
from tfmill.tasks.detection.geometry import Objects

NUMBERS = 10  # random numbers that place a view
_ZOOM = 1.3  # the largest factor, either way
_SHIFT = CELL  # pixels, by which a view may reach beyond the image
_ZOOMED = 0.7  # the fraction of the views that are zoomed and shifted; the others are framed as in serving
_AIMED = 0.5  # the fraction of a large image's views that are made to show an object
_LEAST_SHOWN = 0.4  # of a box's area; an object with less in the view is neither to be found nor an error


class View(NamedTuple):
    pixels: np.ndarray  # float32, height x width x channels
    objects: Objects


@dataclass(frozen=True)
class Framing:
    """The augmentations that move pixels.

    Attributes:
        size: The height and width of a view.
        names: Those of flip, flip_vertical, shift and crop that are applied.
    """

    size: tuple[int, int]
    names: Collection[str]

    def view(self, pixels: np.ndarray, objects: Objects, numbers: np.ndarray) -> View:
        """One view of a stored image, chosen by `NUMBERS` uniform random numbers."""
        window = self._window(pixels.shape[:2], objects, numbers[2:])
        frame = geometry.whole(self.size)
        boxes = geometry.from_fractions(geometry.to_fractions(objects.boxes, window), frame)
        shown = geometry.clipped(boxes, frame)
        is_cut = geometry.areas(shown) < _LEAST_SHOWN * geometry.areas(boxes)
        view = View(
            _resampled(pixels, window, self.size),
            Objects(shown, objects.classes, objects.is_crowd | is_cut).where(geometry.areas(shown) > 0),
        )
        for name, axis, number in (("flip", 1, numbers[0]), ("flip_vertical", 0, numbers[1])):
            if name in self.names and number < 0.5:
                view = _flipped(view, axis)
        return view

    def _window(self, image_size: tuple[int, ...], objects: Objects, numbers: np.ndarray) -> np.ndarray:
        """The box of the image that the view shows. It may reach beyond the image."""
        place = numbers[:2]
        zoom, stretch, variation, aim, class_choice, object_choice = numbers[2:]
        is_varied = variation < _ZOOMED
        sides = np.array(self.size[::-1], np.float64)
        if is_varied and "crop" in self.names:
            sides *= _ZOOM ** (2 * zoom - 1 + np.array([0.5, -0.5]) * (stretch - 0.5))
        room = np.array(image_size[::-1]) - sides
        reach = _SHIFT if is_varied and "shift" in self.names else 0
        if not is_varied:  # a served image is padded below and to the right
            room = room.clip(0)
        first = np.minimum(room, 0) - reach
        last = np.maximum(room, 0) + reach
        corner = first + place * (last - first)
        singles = objects.without_crowds()
        if aim < _AIMED and len(singles.boxes):
            classes = np.unique(singles.classes)
            of_class = singles.boxes[singles.classes == classes[int(class_choice * len(classes))]]
            box = of_class[int(float(object_choice) * len(of_class))]
            aimed = (box[2:] - sides + place * (sides - geometry.sides(box))).clip(first, last)
            corner = np.where(room > sides / 2, aimed, corner)
        return np.concatenate([corner.round(), corner.round() + sides])


def _resampled(pixels: np.ndarray, window: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The window at the given size, black where it lies outside the image."""
    left, top, right, bottom = np.ceil(window).astype(int)
    inside = pixels[max(top, 0) : bottom, max(left, 0) : right]
    canvas = np.zeros((pixels.shape[2], bottom - top, right - left), pixels.dtype)
    canvas[:, max(-top, 0) :, max(-left, 0) :][:, : len(inside), : inside.shape[1]] = inside.transpose(2, 0, 1)
    width, height = geometry.sides(window)
    box = (0, 0, width, height)
    planes = [Image.fromarray(plane).resize(size[::-1], Image.Resampling.BILINEAR, box) for plane in canvas]
    return np.stack(list(map(np.asarray, planes)), -1).astype(np.float32)


def _flipped(view: View, axis: int) -> View:
    edges = [1 - axis, 3 - axis]
    boxes = view.objects.boxes.copy()
    boxes[:, edges] = view.pixels.shape[axis] - boxes[:, edges[::-1]]
    return View(np.flip(view.pixels, axis), view.objects._replace(boxes=boxes))
