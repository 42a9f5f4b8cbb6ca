"""The detector: an anchor-free head on a feature pyramid."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfmill.modalities.image import flipping
from tfmill.modalities.image.grid_spec import CELL
from tfmill.models.dense.pyramid import FINE_WIDTH, STRIDE, Head, PyramidNetwork, padded_to
from tfmill.models.transfer import BackboneBody

_FIRST_SCORE = 0.01  # of every class everywhere, lest the background's loss swamp the first steps
_LARGEST_LOG = 7.0  # of a distance in cells


class DenseOutputs(NamedTuple):
    """What the detector says of each place. Both are batch x rows x columns x something, in float32."""

    logits: tf.Tensor  # by class: whether an object's centre is here
    distances: tf.Tensor  # in pixels, from the place's centre to that object's left, top, right and bottom edge

    def flipped(self, axes: Sequence[int]) -> "DenseOutputs":
        """The outputs for the images flipped along these axes, of which 0 runs from top to bottom."""
        left, top, right, bottom = tf.unstack(self.distances, 4, -1)
        if flipping.HORIZONTAL in axes:
            left, right = right, left
        if flipping.VERTICAL in axes:
            top, bottom = bottom, top
        parts = (self.logits, tf.stack([left, top, right, bottom], -1))
        return DenseOutputs(*(tf.reverse(part, [1 + axis for axis in axes]) for part in parts))


class Detector(PyramidNetwork):
    """From normalized images to `DenseOutputs`."""

    def __init__(self, channels: int, classes: int, body: BackboneBody | None = None, depth: int = 0) -> None:
        super().__init__(channels, body, depth)
        # The classes come last, where a warm start expects the weights that change with them.
        head = functools.partial(Head, FINE_WIDTH, spread=0.01, dtype="float32")
        self.box_head = head(4, bias=0.5)
        self.class_head = head(classes, bias=math.log(_FIRST_SCORE / (1 - _FIRST_SCORE)))
        self.built = True

    def call(
        self, images: tf.Tensor, training: bool = False, features: Any = None, saves_memory: bool = False
    ) -> DenseOutputs:
        """The arguments are those of `levels`, but the images may have any size."""
        images = padded_to(images, CELL)
        if not self.flip_axes:
            return self._one_view(images, training, features, saves_memory)
        views = tf.concat([images, tf.reverse(images, [1 + axis for axis in self.flip_axes])], 0)
        halves = (tf.split(part, 2) for part in self._one_view(views, training, None, saves_memory))
        plain, flipped = map(DenseOutputs._make, zip(*halves, strict=True))
        pairs = zip(plain, flipped.flipped(self.flip_axes), strict=True)
        return DenseOutputs(*((first + second) / 2 for first, second in pairs))

    def _one_view(self, images: tf.Tensor, training: bool, features: Any, saves_memory: bool) -> DenseOutputs:
        fine = self.levels(images, training, features, saves_memory).fine
        # An object that is smaller than a place need not cover the place's centre, so a distance may be negative.
        distances = CELL * tf.exp(tf.minimum(self.box_head(fine), _LARGEST_LOG)) - STRIDE / 2
        return DenseOutputs(self.class_head(fine), distances)
