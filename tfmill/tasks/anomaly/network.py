"""Each cell's distance to the nearest patch in a memory bank of good ones.

That is PatchCore (Roth et al., 2022), on a transformer's features as in AnomalyDINO (Damm et al., 2025).
"""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.modalities.bounded_ops import in_pieces
from tfmill.modalities.image.grid_spec import CELL
from tfmill.models.dense.tiling import Tiling
from tfmill.models.transfer import BackboneBody

_DISTANCES_AT_ONCE = 2**22
_WORST_CELLS = 3  # whose mean is an image's score
_SHARED_PART = 0.5  # of an image's mean distance, which is put down to its light or its material, and not to a defect
_PIXEL_POOLING = 2  # without a backbone, a cell is described by the means of squares of so many pixels to a side


class Bank(NamedTuple):
    """Good patches, in the form in which the nearest is found by one product."""

    patches: np.ndarray  # depth x count
    offsets: np.ndarray  # minus half of each patch's squared length; -inf hides a patch

    @classmethod
    def of(cls, patches: np.ndarray) -> "Bank":
        """From count x depth."""
        patches = patches.astype(np.float32)
        return cls(np.ascontiguousarray(patches.T), -np.square(patches).sum(1) / 2)


class PatchMemory(keras.Model):
    """From normalized images to their heat: batch x rows x columns, whose highest value is the image's score.

    Args:
        bank: The good patches.
        threshold: The score from which an image is anomalous. Heat is given in multiples of it.
        body: A frozen backbone that takes one tile. Without one, a cell is described by its pixels.
    """

    def __init__(self, bank: Bank, threshold: float, body: BackboneBody | None) -> None:
        super().__init__(autocast=False)
        self.body = body
        if body:
            body.trainable = False
        self.patches, self.offsets, self.threshold = map(self._weight_of, (*bank, np.float32(threshold)))
        self.built = True

    def _weight_of(self, values: Any) -> keras.Variable:
        return self.add_weight(values.shape, lambda shape, dtype: values, trainable=False)

    def call(self, images: tf.Tensor, training: bool = False, saves_memory: bool = False) -> tf.Tensor:
        """`saves_memory` works in loops, which not every format can hold."""
        if self.body:
            maps = Tiling(images.shape[1:3]).map_of(self.body, images, False, saves_memory)
            features = of_maps(maps, self.body.stage_depths)
        else:
            features = of_pixels(images)
        _, rows, columns, depth = features.shape
        found = distances(tf.reshape(features, [-1, depth]), self.patches, self.offsets, saves_memory)
        heat = heat_of(tf.reshape(found, [-1, rows * columns])) / self.threshold
        return tf.reshape(heat, [-1, rows, columns])


def of_maps(maps: tf.Tensor, stage_depths: tuple[float, ...]) -> tf.Tensor:
    """The directions of a backbone's late stages, side by side. The early ones take any other texture for a defect."""
    stages = zip(tf.split(maps, len(stage_depths), -1), stage_depths, strict=True)
    directions = [_direction(stage) for stage, depth in stages if depth > 0.5]
    return tf.concat(directions, -1) / len(directions) ** 0.5


def of_pixels(images: tf.Tensor) -> tf.Tensor:
    pooled = tf.nn.avg_pool2d(images, _PIXEL_POOLING, _PIXEL_POOLING, "VALID")
    return tf.nn.space_to_depth(pooled, CELL // _PIXEL_POOLING) * (_PIXEL_POOLING / CELL)


def distances(features: tf.Tensor, patches: Any, offsets: Any, saves_memory: bool) -> tf.Tensor:
    """For each row of features, half the squared distance to the nearest patch of a `Bank`."""

    def to_nearest(some: tf.Tensor) -> tf.Tensor:
        likeness = tf.reduce_max(tf.nn.bias_add(tf.matmul(some, patches), offsets), 1)
        return tf.maximum(tf.reduce_sum(some * some, 1) / 2 - likeness, 0)

    if not saves_memory:
        return to_nearest(features)
    return in_pieces(to_nearest, features, _DISTANCES_AT_ONCE // offsets.shape[0], tf.float32)


def heat_of(cell_distances: tf.Tensor) -> tf.Tensor:
    """From images x cells. Each row is scaled so that its highest value is the mean of its worst few."""
    shared = _SHARED_PART * tf.reduce_mean(cell_distances, 1, keepdims=True)
    cell_distances = tf.maximum(cell_distances - shared, 0)
    worst = tf.math.top_k(cell_distances, min(_WORST_CELLS, cell_distances.shape[1])).values
    return cell_distances * tf.reduce_mean(worst, 1, keepdims=True) / tf.maximum(worst[:, :1], 1e-12)


def _direction(features: tf.Tensor) -> tf.Tensor:
    return features * tf.math.rsqrt(tf.reduce_sum(features * features, -1, keepdims=True) + 1e-12)
