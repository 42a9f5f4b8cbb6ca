"""Finds the weights that `train.model` names, and loads them as a backbone."""

from pathlib import Path
from typing import Any

import numpy as np

from tfmill.base import InputError
from tfmill.io import files
from tfmill.modalities.audio.audio_spec import BaseAudioSpec
from tfmill.modalities.spec import InputSpec
from tfmill.models.backbones import audio_loading, hub, integrity, transformer
from tfmill.models.backbones.backbone import Backbone, ImageFrontEnd, LayerBackbone
from tfmill.models.backbones.saved_model import SavedModelLayer
from tfmill.store import versions
from tfmill.store.results import ResolvedModel, Weights

_USUAL_SIZE = (224, 224)
_RESNET_STRIDE = 32
_TIMM_FAMILIES = ("resnet", "csp", "dark", "densenet", "mobilenet", "vgg", "efficientnet", "hgnetv2")  # in KerasHub
_WHAT_WORKS = (
    "These work for images: DINOv2 (hf://facebook/dinov2-small), ViT (hf://google/vit-base-patch16-224), "
    "timm's ResNets (hf://timm/resnet50.a1_in1k), KerasHub's image presets and SavedModels. "
    "These work for audio: Whisper (hf://openai/whisper-tiny) and wav2vec2 (hf://facebook/wav2vec2-base-960h)."
)


def fetch(resolved: ResolvedModel, from_scratch: str) -> ResolvedModel:
    """The model with its pretrained weights at hand, if it has any.

    Args:
        resolved: What `train.model` came to.
        from_scratch: The task's model that needs none. It is much weaker, so only the user may settle for it.
    """
    try:
        return resolved.replace(weights=identify(resolved.weights)) if resolved.weights else resolved
    except hub.Unavailable as problem:
        advice = f"To train a much weaker model from scratch instead, set train.model={from_scratch}."
        raise InputError(*problem.args, advice) from problem


def identify(weights: Weights) -> Weights:
    """The weights with their revision and licence, as the model card names them. It downloads them if need be."""
    if weights.name.startswith(hub.SCHEME):
        return _download(weights)[0]
    folder = locate(weights)
    if isinstance(folder, str):
        return weights
    integrity.check_folder(folder)
    return weights.replace(revision=files.digest(folder), licence=hub.licence_in(folder))


def locate(weights: Weights) -> str | Path:
    """What to `load` for them: a folder, or an address that KerasHub fetches itself."""
    if weights.name.startswith(hub.SCHEME):
        return _download(weights)[1]
    return weights.name if files.is_remote(weights.name) else files.path(weights.name)


def load(location: str | Path, input_spec: InputSpec | None = None) -> Backbone:
    """Loads a KerasHub address, a folder in Hugging Face's or KerasHub's form, a SavedModel or a work folder.

    Args:
        location: What `locate` gave.
        input_spec: Of the data; by default, images. A backbone for audio is made for its rate and its windows.

    Raises:
        InputError: It cannot be loaded, or takes another kind of input.
    """
    if isinstance(location, Path) and (location / "config.json").exists():
        return _from_folder(location, input_spec)
    _check_input(str(location), "image", input_spec)
    if isinstance(location, str):
        return _from_keras_hub(location)
    is_saved_model = (location / versions.GRAPH).exists()
    return _from_saved_model(location if is_saved_model else versions.locate(location).folder)


def _check_input(name: str, feature: str, input_spec: InputSpec | None) -> None:
    given = input_spec.FEATURE if input_spec else "image"
    if given != feature:
        raise InputError(f"train.model names no {given} backbone that tfmill can load: {name}.", _WHAT_WORKS)


def _download(weights: Weights) -> tuple[Weights, Path]:
    return hub.fetch(weights, lambda config: _needed_files(config, weights.name))


def _needed_files(config: dict[str, Any], name: str) -> tuple[list[str], list[str]]:
    """The files that a model must have, and those that it may have. It refuses a family that cannot be loaded."""
    if "class_name" in config:
        return ["model.weights.h5"], ["image_converter.json", "metadata.json"]
    family = str(config.get("model_type") or config.get("architecture") or "unnamed")
    if "model_type" not in config and family.startswith(_TIMM_FAMILIES):
        return ["model.safetensors"], []
    if family in audio_loading.FAMILIES and audio_loading.FAMILIES[family].can_run(config):
        return ["preprocessor_config.json", "model.safetensors"], audio_loading.FAMILIES[family].optional_files
    if not (family in transformer.FAMILIES and transformer.has_usual_blocks(config)):
        kind = f"transformers' {family}" if "model_type" in config else family
        raise InputError(f"{name} is a kind of model that tfmill cannot load: {kind}.", _WHAT_WORKS)
    return ["preprocessor_config.json", "model.safetensors"], []


def _from_folder(folder: Path, input_spec: InputSpec | None) -> Backbone:
    try:
        config = files.read_json(folder / "config.json")
        _needed_files(config, str(folder))
        audio_family = audio_loading.FAMILIES.get(config.get("model_type"))
        _check_input(str(folder), "audio" if audio_family else "image", input_spec)
        if audio_family:
            assert isinstance(input_spec, BaseAudioSpec)
            return audio_family.load(folder, config, input_spec)
        if "model_type" in config:
            return _from_transformers(folder, config)
        return _from_keras_hub(str(files.local_path(folder)))
    except InputError:
        raise
    except Exception as error:  # safetensors raises a kind of its own
        raise InputError(f"Cannot load the pretrained model in {folder}: {error!r}.", _WHAT_WORKS) from error


def _from_transformers(folder: Path, config: dict[str, Any]) -> Backbone:
    from safetensors.numpy import load_file

    layer = transformer.VisionTransformer(config, load_file(folder / "model.safetensors"))
    preprocessor = files.read_json(folder / "preprocessor_config.json")
    mean = np.float32(preprocessor["image_mean"])
    deviation = np.float32(preprocessor["image_std"])
    front_end = ImageFrontEnd(3, 1 / (255 * deviation), -mean / deviation)
    is_dino = config["model_type"] == "dinov2"  # which states a size of 518, and was trained mostly at 224
    size = _USUAL_SIZE if is_dino else (config["image_size"], config["image_size"])
    backbone = transformer.TransformerBackbone(layer, front_end, size)
    backbone.stride = layer.patch
    backbone.works_at_any_size = is_dino
    return backbone


def _from_keras_hub(name: str) -> Backbone:
    import keras_hub

    try:
        layer = keras_hub.models.Backbone.from_preset(name)
        converter = keras_hub.layers.ImageConverter.from_preset(name)
        scale = np.float32(1 if converter.scale is None else converter.scale)
        offset = np.float32(0 if converter.offset is None else converter.offset)
    except Exception as error:  # each hub's client raises kinds of its own
        raise hub.Unavailable(name, error) from error
    fixed_size: Any = getattr(layer, "image_shape", (None, None))[:2]
    height, width = fixed_size if all(fixed_size) else converter.image_size or _USUAL_SIZE
    backbone = LayerBackbone(layer, ImageFrontEnd(3, scale, offset), (height, width))
    if isinstance(layer, keras_hub.models.ResNetBackbone):
        backbone.stride = _RESNET_STRIDE
    return backbone


def _from_saved_model(folder: Path) -> Backbone:
    """By TF Hub's convention, it takes images in 0..1."""
    layer = SavedModelLayer(folder)
    _, height, width, channels = layer.images_shape
    size = (height, width) if height and width else _USUAL_SIZE
    return LayerBackbone(layer, ImageFrontEnd(channels or 3, 1 / 255, 0.0), size)
