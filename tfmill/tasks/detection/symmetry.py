"""Whether flipping an image leaves its objects what they are. It does for cells and scratches, and not for digits."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from PIL import Image

from tfmill.modalities.image import flipping
from tfmill.tasks.detection.geometry import Objects

_SIDE = 12  # pixels, at which objects are compared
_MOST_IN_IMAGE = 5  # objects of a class
_FEWEST = 8  # objects of a class that is judged
_LESS_ALIKE = 0.13  # a fall in correlation; that of scratches and cells is up to 0.08, and of most digits over 0.2
_OFF_CENTRE = 0.3  # of a side, between the usual places of two classes


def unsafe_axes(images: Iterable[tuple[np.ndarray, Objects]]) -> set[int]:
    """The axes along which some class looks unlike itself when it is flipped, or two classes keep to their sides."""
    crops = defaultdict(list)
    owners = defaultdict(list)
    centres = defaultdict(list)
    for number, (pixels, objects) in enumerate(images):
        grey = Image.fromarray(pixels.mean(2, np.float32))
        singles = objects.without_crowds().within((0, 0, *grey.size))
        for class_id in np.unique(singles.classes):
            of_class = singles.boxes[singles.classes == class_id]
            centres[class_id].append(of_class.reshape(-1, 2).mean(0)[::-1] / pixels.shape[:2])
            for box in of_class[:_MOST_IN_IMAGE]:
                crops[class_id].append(np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, tuple(box))))
                owners[class_id].append(number)

    judged = [class_id for class_id in crops if len(crops[class_id]) >= _FEWEST and len(centres[class_id]) > 1]
    usual_places = [np.mean(centres[class_id], 0) for class_id in judged] or [np.zeros(2)]
    return {
        axis
        for axis in (flipping.VERTICAL, flipping.HORIZONTAL)
        if np.ptp(usual_places, axis=0)[axis] > _OFF_CENTRE
        or any(_is_changed(np.array(crops[class_id]), np.array(owners[class_id]), axis) for class_id in judged)
    }


def _is_changed(crops: np.ndarray, owners: np.ndarray, axis: int) -> bool:
    """Whether flipped objects are significantly less like their nearest neighbours in other images."""
    crops = crops - crops.mean((1, 2), keepdims=True)
    crops /= np.linalg.norm(crops, axis=(1, 2), keepdims=True) + 1e-6

    def likeness(queries: np.ndarray) -> np.ndarray:
        correlations = np.einsum("ayx,byx->ab", queries, crops)
        return np.asarray(np.where(owners[:, None] != owners, correlations, -1).max(1))

    falls = likeness(crops) - likeness(np.flip(crops, 1 + axis))
    return bool(falls.mean() > max(_LESS_ALIKE, 3 * falls.std() / np.sqrt(len(falls))))
