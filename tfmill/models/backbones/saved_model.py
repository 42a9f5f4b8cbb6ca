"""A SavedModel as a Keras layer that can be fine-tuned."""

from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfmill.base import InputError
from tfmill.io import files
from tfmill.workarounds import keras_internals


class SavedModelLayer(keras.Layer):
    """A SavedModel that maps float images to features: by being callable, as on TF Hub, or by a signature."""

    def __init__(self, folder: Path) -> None:
        super().__init__(dtype="float32")
        try:
            loaded = tf.saved_model.load(str(files.local_path(folder)))
        except (OSError, ValueError, RuntimeError, tf.errors.OpError) as error:
            raise InputError(f"Cannot load the SavedModel in {folder}: {error}") from error
        function, self.images_shape = _image_function(loaded, folder)
        self._run: Any = lambda images: (function(images), loaded)[0]  # the variables live only as long as `loaded`
        graph = tf.function(function).get_concrete_function(tf.TensorSpec([None, *self.images_shape[1:]]))
        by_handle = {id(variable.handle): variable for variable in graph.variables}  # a set, in no lasting order
        for handle in graph.captured_inputs:
            if id(handle) in by_handle:
                variable = by_handle[id(handle)]
                wrapped = keras.Variable(variable, dtype=variable.dtype.name, trainable=variable.trainable)
                keras_internals.track_variable(self, wrapped)
        self.built = True

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self._run(images)


def _image_function(loaded: Any, folder: Path) -> tuple[Any, tuple[int | None, ...]]:
    """The first of the model's functions that takes a batch of float images, and that batch's shape."""
    call = getattr(loaded, "__call__", None)  # noqa: B004
    candidates = [(loaded, graph) for graph in getattr(call, "concrete_functions", [])]
    for name in sorted(loaded.signatures, key=lambda name: name != "image_feature_vector"):
        candidates.append((loaded.signatures[name], loaded.signatures[name]))
    for function, graph in candidates:
        specs = [spec for spec in tf.nest.flatten(graph.structured_input_signature) if isinstance(spec, tf.TensorSpec)]
        if specs and specs[0].dtype == tf.float32 and specs[0].shape.rank == 4:
            return function, tuple(specs[0].shape)
    raise InputError(f"The SavedModel in {folder} takes no batch of float images, so it cannot be a backbone.")
