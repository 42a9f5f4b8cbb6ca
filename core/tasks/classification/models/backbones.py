"""Loads a pretrained network, with the input that it expects."""

from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.core.base import InputError, files
from tfmill.core.store import versions

_USUAL_SIZE = (224, 224)


class Backbone(NamedTuple):
    layer: keras.Layer
    size: tuple[Any, ...]
    channels: int
    scale: Any  # for pixels in 0..255
    offset: Any


def load(name: str | Path) -> Backbone:
    """A KerasHub preset, by address or folder, or a SavedModel's folder."""
    if isinstance(name, str) or (name / "config.json").exists():
        return _from_hub(name if isinstance(name, str) else str(files.local(name)))
    folder = name if (name / versions.GRAPH).exists() else versions.locate(name).folder
    layer = Saved(folder)
    _, *size, channels = layer.input_shape_
    return Backbone(layer, tuple(size) if all(size) else _USUAL_SIZE, channels or 3, 1 / 255, 0.0)  # TF Hub's rule


def _from_hub(name: str) -> Backbone:
    import keras_hub

    try:
        layer = keras_hub.models.Backbone.from_preset(name)
        converter = keras_hub.layers.ImageConverter.from_preset(name)
    except Exception as error:  # each hub's client raises kinds of its own
        raise InputError(
            f"Cannot load the pretrained model {name}: {str(error).strip().splitlines()[0]}",
            "Check its name, and that the hub can be reached. "
            "Or download it elsewhere and give its folder as train.model.",
        ) from error
    size = converter.image_size or getattr(layer, "image_shape", (None,))[:2]
    scale = np.float32(1 if converter.scale is None else converter.scale)
    offset = np.float32(0 if converter.offset is None else converter.offset)
    return Backbone(layer, tuple(size) if all(size) else _USUAL_SIZE, 3, scale, offset)


class Saved(keras.Layer):
    """A SavedModel that maps float pictures to features: by being callable, as on TF Hub, or by a signature."""

    def __init__(self, folder: Path) -> None:
        super().__init__(dtype="float32")
        try:
            loaded = tf.saved_model.load(str(files.local(folder)))
        except (OSError, ValueError, RuntimeError, tf.errors.OpError) as error:
            raise InputError(f"Cannot load the SavedModel in {folder}: {error}") from error
        function, self.input_shape_ = _entry(loaded, folder)
        self._run: Any = lambda images: (function(images), loaded)[0]  # the variables live only as long as `loaded`
        graph = tf.function(function).get_concrete_function(tf.TensorSpec([None, *self.input_shape_[1:]]))
        variables = {id(variable.handle): variable for variable in graph.variables}  # a set, in no lasting order
        for variable in (variables[id(handle)] for handle in graph.captured_inputs if id(handle) in variables):
            self._track_variable(keras.Variable(variable, dtype=variable.dtype.name, trainable=variable.trainable))
        self.built = True

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self._run(images)


def _entry(loaded: Any, folder: Path) -> tuple[Any, tuple[int | None, ...]]:
    ways = [(loaded, graph) for graph in getattr(getattr(loaded, "__call__", None), "concrete_functions", [])]  # noqa: B004
    names = sorted(loaded.signatures, key=lambda name: name != "image_feature_vector")
    ways += [(loaded.signatures[name], loaded.signatures[name]) for name in names]
    for function, graph in ways:
        specs = [spec for spec in tf.nest.flatten(graph.structured_input_signature) if isinstance(spec, tf.TensorSpec)]
        if specs and specs[0].dtype == tf.float32 and specs[0].shape.rank == 4:
            return function, tuple(specs[0].shape)
    raise InputError(f"The SavedModel in {folder} takes no batch of float pictures, so it cannot be a backbone.")
