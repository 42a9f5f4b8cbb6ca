"""Loads a pretrained network, with the input that it expects."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import InputError
from tfmill.io import files
from tfmill.models import hub, integrity, transformer
from tfmill.store import versions
from tfmill.store.results import Weights

_USUAL_SIZE = (224, 224)
_TIMM = ("resnet", "csp", "dark", "densenet", "mobilenet", "vgg", "efficientnet", "hgnetv2")  # that KerasHub reads
_FAMILIES = (
    "These work: DINOv2 (hf://facebook/dinov2-small), ViT (hf://google/vit-base-patch16-224), "
    "timm's ResNets (hf://timm/resnet50.a1_in1k), KerasHub's image presets and SavedModels."
)
Found = tuple[tf.Tensor, tf.Tensor | None]  # a vector for each image, and a grid of them if the network has one


def _pooled(layer: keras.Layer, images: tf.Tensor) -> Found:
    # Batch norm keeps the statistics it came with: small batches of little data would spoil them.
    found = tf.cast(tf.nest.flatten(layer(images, training=False))[0], tf.float32)
    if found.shape.rank == 4:
        return tf.concat([tf.reduce_mean(found, [1, 2]), tf.reduce_max(found, [1, 2])], 1), found
    return (tf.concat([tf.reduce_mean(found, 1), found[:, 0]], 1) if found.shape.rank == 3 else found), None


def _with_class_token(layer: keras.Layer, images: tf.Tensor) -> Found:
    token, grid = (tf.cast(part, tf.float32) for part in layer(images))
    return tf.concat([tf.reduce_mean(grid, [1, 2]), token, tf.reduce_max(grid, [1, 2])], 1), grid


def _in_depth(layer: keras.Layer, images: tf.Tensor) -> Found:
    grid = tf.cast(layer(images, in_depth=True)[1], tf.float32)
    return tf.reduce_mean(grid, [1, 2]), grid


class Backbone(NamedTuple):
    layer: keras.Layer
    size: tuple[Any, ...]  # that it was trained at
    channels: int
    scale: Any  # for pixels in 0..255
    offset: Any
    stride: int = 0  # pixels from one cell of its grid to the next; 0 if it takes only `size`
    any_scale: bool = False  # whether it also does well on fewer pixels than `size`
    run: Callable[[keras.Layer, tf.Tensor], Found] = _pooled  # a vector starts with the grid's mean

    def in_depth(self) -> "Backbone":
        """With a grid that suits masks: from several depths, where the network has them at one size."""
        return self._replace(run=_in_depth) if isinstance(self.layer, transformer.Transformer) else self

    @property
    def has_outliers(self) -> bool:
        """Whether a few activations dwarf the rest. Calibrated to 8 bits, DINOv2's then answer at random."""
        return isinstance(self.layer, transformer.Transformer)


def identify(weights: Weights) -> Weights:
    """The weights as the model card names them. Downloads them if need be."""
    if weights.name.startswith(hub.SCHEME):
        return _download(weights)[0]
    if isinstance(folder := place(weights), str):
        return weights
    integrity.check_folder(folder)
    return weights.replace(revision=files.digest(folder), licence=hub.licence_in(folder))


def place(weights: Weights) -> str | Path:
    """What to `load` for them."""
    if weights.name.startswith(hub.SCHEME):
        return _download(weights)[1]
    return weights.name if files.is_remote(weights.name) else files.path(weights.name)


def _download(weights: Weights) -> tuple[Weights, Path]:
    return hub.fetch(weights, lambda config: _files(config, weights.name))


def load(name: str | Path) -> Backbone:
    """From a folder in Hugging Face's or KerasHub's form, a KerasHub address, or a SavedModel's folder."""
    if isinstance(name, str):
        return _from_keras_hub(name)
    if (name / "config.json").exists():
        try:
            _files(config := files.read_json(name / "config.json"), str(name))
            return _transformer(name, config) if "model_type" in config else _from_keras_hub(str(files.local(name)))
        except InputError:
            raise
        except Exception as error:  # safetensors raises a kind of its own
            raise InputError(f"Cannot load the pretrained model in {name}: {error!r}.", _FAMILIES) from error
    folder = name if (name / versions.GRAPH).exists() else versions.locate(name).folder
    layer = Saved(folder)
    _, *size, channels = layer.input_shape_
    return Backbone(layer, tuple(size) if all(size) else _USUAL_SIZE, channels or 3, 1 / 255, 0.0)  # TF Hub's rule


def _files(config: dict[str, Any], name: str) -> tuple[list[str], list[str]]:
    """The files that a model must and may have. Refuses a family that cannot be loaded."""
    if "class_name" in config:
        return ["model.weights.h5"], ["image_converter.json", "metadata.json"]
    family = str(config.get("model_type") or config.get("architecture") or "unnamed")
    if "model_type" not in config and family.startswith(_TIMM):
        return ["model.safetensors"], []
    if not (family in transformer.FAMILIES and transformer.is_plain(config)):
        kind = f"transformers' {family}" if "model_type" in config else family
        raise InputError(f"{name} is a kind of model that tfmill cannot load: {kind}.", _FAMILIES)
    return ["preprocessor_config.json", "model.safetensors"], []


def _transformer(folder: Path, config: dict[str, Any]) -> Backbone:
    from safetensors.numpy import load_file

    layer = transformer.Transformer(config, load_file(folder / "model.safetensors"))
    scaling, is_dino = files.read_json(folder / "preprocessor_config.json"), config["model_type"] == "dinov2"
    mean, deviation = (np.float32(scaling[key]) for key in ("image_mean", "image_std"))
    size = _USUAL_SIZE if is_dino else (config["image_size"],) * 2  # DINOv2 states 518, and trained mostly at 224
    return Backbone(layer, size, 3, 1 / (255 * deviation), -mean / deviation, layer.patch, is_dino, _with_class_token)


def _from_keras_hub(name: str) -> Backbone:
    import keras_hub

    try:
        layer = keras_hub.models.Backbone.from_preset(name)
        converter = keras_hub.layers.ImageConverter.from_preset(name)
        scale, offset, size = converter.scale, converter.offset, converter.image_size
    except Exception as error:  # each hub's client raises kinds of its own
        raise hub.Unavailable(name, error) from error
    fixed = getattr(layer, "image_shape", (None,))[:2]
    size = tuple(fixed if all(fixed) else size or _USUAL_SIZE)
    scale, offset = np.float32(1 if scale is None else scale), np.float32(0 if offset is None else offset)
    return Backbone(layer, size, 3, scale, offset, 32 if isinstance(layer, keras_hub.models.ResNetBackbone) else 0)


class Saved(keras.Layer):
    """A SavedModel that maps float images to features: by being callable, as on TF Hub, or by a signature."""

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
    raise InputError(f"The SavedModel in {folder} takes no batch of float images, so it cannot be a backbone.")
