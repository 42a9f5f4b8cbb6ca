"""What the detector is to say of each place, as in TTFNet (Liu et al., 2020): a Gaussian around each box's centre."""

from typing import NamedTuple

import numpy as np

from tfmill.models.dense.pyramid import STRIDE
from tfmill.tasks.detection import geometry
from tfmill.tasks.detection.geometry import Objects

_SPREAD = 0.18  # a Gaussian's standard deviation, against its box's side
_LEAST_SPREAD = 0.5  # in places
_REACH = 2.5  # standard deviations, beyond which a place is background
_AT_EDGE = 1.5  # pixels; a box that ends so near to an image's edge may go on beyond it


class DenseTargets(NamedTuple):
    """Each is rows x columns x something.

    Attributes:
        heat: By class; 1 at the place nearest to an object's centre.
        is_counted: By class; 0 in a crowd, where a detection is neither right nor wrong.
        distances: To the edges of the box that the place belongs to, as `DenseOutputs` has them.
        is_open: For each edge, whether the image ends there, so that a longer distance is as right.
        weights: Of the place's box in the loss. Those of an object add up to 1.
    """

    heat: np.ndarray
    is_counted: np.ndarray
    distances: np.ndarray
    is_open: np.ndarray
    weights: np.ndarray


def encode(objects: Objects, size: tuple[int, int], classes: int) -> DenseTargets:
    """The targets of an image of this height and width, in whole places."""
    height, width = size
    ys, xs = ((np.arange(side // STRIDE) + 0.5) * STRIDE for side in size)
    targets = DenseTargets(*(np.zeros((len(ys), len(xs), depth), np.float32) for depth in (classes, classes, 4, 4, 1)))
    targets.is_counted[:] = 1
    targets.distances[:] = STRIDE
    for box, class_id, _ in zip(*objects.where(objects.is_crowd), strict=True):
        left, top, right, bottom = box / STRIDE
        targets.is_counted[int(top) : int(np.ceil(bottom)), int(left) : int(np.ceil(right)), class_id] = 0

    singles = objects.without_crowds()
    strongest = np.zeros((len(ys), len(xs)), np.float32)  # where two objects meet, a place goes to the nearer
    for number in np.argsort(-geometry.areas(singles.boxes)):
        left, top, right, bottom = singles.boxes[number]
        rows, along_y = _gaussian(ys, top, bottom)
        columns, along_x = _gaussian(xs, left, right)
        heat = np.outer(along_y, along_x)
        of_class = targets.heat[rows, columns, singles.classes[number]]
        np.maximum(of_class, heat, out=of_class)
        is_own = heat >= strongest[rows, columns]
        strongest[rows, columns][is_own] = heat[is_own]
        x, y = np.meshgrid(xs[columns], ys[rows])
        targets.distances[rows, columns][is_own] = np.stack([x - left, y - top, right - x, bottom - y], -1)[is_own]
        targets.is_open[rows, columns][is_own] = np.array([left, top, width - right, height - bottom]) < _AT_EDGE
        targets.weights[rows, columns][is_own] = (heat / heat.sum())[is_own, None]
    targets.is_counted[targets.heat > 0] = 1
    return targets


def _gaussian(centres: np.ndarray, start: float, end: float) -> tuple[slice, np.ndarray]:
    """The places along one axis that a box's Gaussian reaches, and its values there, of which the highest is 1."""
    deviations = (centres - (start + end) / 2) / max(_SPREAD * (end - start), _LEAST_SPREAD * STRIDE)
    reached = np.flatnonzero(np.abs(deviations) <= _REACH)
    places = slice(reached[0], reached[-1] + 1)
    values = np.exp(-0.5 * deviations[places] ** 2)
    return places, values / values.max()
