"""Takes an image's boxes along into a view of it."""

import numpy as np

from tfmill.modalities.image.framing import Framing
from tfmill.models.dense.view_cache import View
from tfmill.tasks.detection import geometry
from tfmill.tasks.detection.geometry import Objects

_LEAST_SHOWN = 0.4  # of a box's area; an object with less in the view is neither to be found nor an error


def view(framing: Framing, pixels: np.ndarray, objects: Objects, numbers: np.ndarray) -> View[Objects]:
    """One view of a stored image, chosen by `framing.NUMBERS` uniform random numbers."""
    placement = framing.place(pixels.shape, _subject(objects, *numbers[-2:]), numbers)
    frame = geometry.whole(framing.size)
    boxes = geometry.from_fractions(geometry.to_fractions(objects.boxes, placement.window), frame)
    for axis in placement.flipped_axes:
        edges = [1 - axis, 3 - axis]
        boxes[:, edges] = framing.size[axis] - boxes[:, edges[::-1]]
    shown = geometry.clipped(boxes, frame)
    is_cut = geometry.areas(shown) < _LEAST_SHOWN * geometry.areas(boxes)
    in_view = Objects(shown, objects.classes, objects.is_crowd | is_cut).where(geometry.areas(shown) > 0)
    return View(placement.of_pixels(pixels), in_view)


def _subject(objects: Objects, class_choice: float, object_choice: float) -> np.ndarray | None:
    """The box of a random object of a random class."""
    singles = objects.without_crowds()
    if not len(singles.boxes):
        return None
    classes = np.unique(singles.classes)
    of_class = singles.boxes[singles.classes == classes[int(class_choice * len(classes))]]
    return np.asarray(of_class[int(float(object_choice) * len(of_class))])
