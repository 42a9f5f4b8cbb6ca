"""A backbone with a linear head, as a network."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tfmill.models import heads
from tfmill.models.backbones import Backbone, Found
from tfmill.models.labelled import Linear
from tfmill.models.layers import resized
from tfmill.store.results import BackboneView
from tfmill.tasks.preprocessing import Constants


class FeatureExtractor:
    """Gives the backbone the size, channels and scaling that it was trained with."""

    def __init__(self, backbone: Backbone, shape: tuple[int, ...], size: tuple[int, int]) -> None:
        self.backbone, self.size, self._shape = backbone, size, shape

    def look(self, pixels: tf.Tensor) -> Found:
        """At float images in 0..255."""
        backbone, pixels = self.backbone, resized(pixels, self.size)
        if pixels.shape[-1] != backbone.channels:
            pixels = tf.tile(pixels, [1, 1, 1, 3]) if backbone.channels == 3 else tf.image.rgb_to_grayscale(pixels)
        return backbone.run(backbone.layer, pixels * backbone.scale + backbone.offset)

    @functools.cached_property
    def graph(self) -> Any:
        """The same as one graph, which features and signatures share: tracing a backbone takes seconds."""
        with tf.init_scope():
            return tf.function(self.look, autograph=False).get_concrete_function(tf.TensorSpec([None, *self._shape]))


class Body(keras.Layer):
    """Undoes our normalization, and looks."""

    def __init__(self, eye: FeatureExtractor, constants: Constants) -> None:
        super().__init__(autocast=False)
        self.backbone = eye.backbone.layer
        self._sees: Callable[[], tuple[FeatureExtractor, Constants]] = lambda: (
            eye,
            constants,
        )  # hidden from Keras's tracking
        self.built = True

    def call(self, images: tf.Tensor, training: bool = False, with_grid: bool = False) -> Any:
        eye, constants = self._sees()
        found = (eye.look if training else eye.graph)(images * constants["deviation"] + constants["mean"])
        return found if with_grid else found[0]


class Network(keras.Model):
    """The kernel has a row for each number of the vector; with `view.spots`, for each number of a cell."""

    def __init__(self, body: Body, view: BackboneView, head: Linear) -> None:
        super().__init__(autocast=False, dtype="float32")
        self.body, self._spots = body, view.spots
        self.head = keras.layers.Dense(
            len(head.bias),
            kernel_initializer=keras.initializers.Constant(head.kernel),
            bias_initializer=keras.initializers.Constant(head.bias),
            dtype="float32",
        )
        self.head.build((None, len(head.kernel)))
        self.built = True

    def call(self, images: tf.Tensor, training: bool = False, in_full: bool = False) -> Any:
        vector, grid = self.body(images, training=training, with_grid=True)
        found = {"features": vector}
        if grid is not None:
            _, rows, columns, depth = grid.shape
            cells = tf.reshape(grid, [-1, depth]) @ self.head.kernel[:depth]
            found["evidence"] = tf.reshape(cells, [-1, rows, columns, cells.shape[-1]])
        if self._spots:
            found["logits"] = (
                heads.worst_spot(tf.reshape(cells, [-1, rows * columns, cells.shape[-1]])) + self.head.bias
            )
        else:
            found["logits"] = self.head(vector)
        return found if in_full else found["logits"]
