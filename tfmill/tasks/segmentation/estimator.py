"""The segmentation networks that `train.model` can name, and how each is fitted."""

import dataclasses
import functools
import math
from typing import NamedTuple

import keras

from tfmill.base import InputError
from tfmill.config.choices import FUNCTION, PRETRAINED
from tfmill.modalities.image.grid_spec import CELL
from tfmill.models import user_model
from tfmill.models.backbones.backbone import Backbone
from tfmill.models.estimator import AnyData, FittedModel
from tfmill.models.feature_extractor import FeatureExtractor, load_backbone, quantization_params
from tfmill.models.gradient_descent import Build, GradientDescent, ModelConfig
from tfmill.models.head_config import HeadConfig
from tfmill.models.transfer import BackboneBody
from tfmill.models.unet import UNet
from tfmill.tasks.segmentation import coarse_logits
from tfmill.tasks.segmentation.objective import PatchSchedule, SegmentationObjective


class Preset(NamedTuple):
    widths: tuple[int, ...]
    steps: int  # with coarse logits, half as many do
    cells: int  # at most, in a backbone's feature map


PRESETS = {
    "quick": Preset((16, 24, 32, 48), steps=240, cells=200),
    "standard": Preset((16, 32, 48, 96), steps=1200, cells=440),
    "best": Preset((24, 48, 96, 128), steps=4800, cells=1024),
}
_PATCH_SIDE = 8 * CELL  # pixels
_MOST_EPOCHS = 8
_BATCH_SIZE = 16


class SegmentationEstimator:
    def fit(self, data: AnyData) -> FittedModel:
        return METHODS[data.settings.model_choice or "unet"](data)


def _unet(data: AnyData) -> FittedModel:
    widths = PRESETS[data.settings.preset].widths
    build = functools.partial(UNet, data.spec.input.shape[2], widths, len(data.spec.target.classes))
    config, schedule = _configure(data, f"unet, widths {'-'.join(map(str, widths))}", build)
    return _descend(data, config, schedule)


def _unet_on_backbone(data: AnyData) -> FittedModel:
    if data.settings.freeze is False:
        raise InputError("For segmentation the pretrained model stays frozen, so train.freeze cannot be false.")
    extractor = _extractor(load_backbone(data), data)
    if not extractor.map_shape:
        raise InputError(f"{data.settings.model} gives one vector for an image, and segmentation needs a grid of them.")
    coarse = coarse_logits.fit(data, extractor)
    preset = PRESETS[data.settings.preset]

    def build() -> keras.Model:
        body = BackboneBody(_extractor(load_backbone(data), data), data.constants)
        return UNet(data.spec.input.shape[2], preset.widths, len(data.spec.target.classes), body, coarse.head)

    config, schedule = _configure(data, f"{data.settings.model}, pretrained, with a unet", build, preset.steps // 2)
    config = dataclasses.replace(config, params=quantization_params(extractor.backbone))
    return _descend(data, config, schedule, coarse)


def _users_model(data: AnyData) -> FittedModel:
    """It is trained on whole images, since it may take no other size."""
    reference = str(data.settings.model)
    shape = data.spec.input.shape
    head = HeadConfig(len(data.spec.target.classes), is_exclusive=True)
    build = functools.partial(user_model.with_logits, reference, shape, head, grid=shape[:2])
    config, schedule = _configure(data, reference, build, patch_size=shape[:2])
    return _descend(data, dataclasses.replace(config, learning_rate=1e-3), schedule)


METHODS = {"unet": _unet, PRETRAINED: _unet_on_backbone, FUNCTION: _users_model}


def _extractor(backbone: Backbone, data: AnyData) -> FeatureExtractor:
    """With a cell of the feature map for each cell of the image, as far as the preset allows."""
    shape = data.spec.input.shape
    scale = min(1, math.sqrt(PRESETS[data.settings.preset].cells * CELL**2 / math.prod(shape[:2])))
    height, width = (max(1, round(side / CELL * scale)) * backbone.stride for side in shape[:2])
    return FeatureExtractor(backbone, shape, (height, width) if backbone.stride else backbone.size, dense=True)


def _configure(
    data: AnyData, title: str, build: Build, steps: int | None = None, patch_size: tuple[int, int] | None = None
) -> tuple[ModelConfig, PatchSchedule]:
    """An epoch has about the pixels of the training split, and at least an eighth of the steps."""
    height, width, _ = data.spec.input.shape
    steps = steps or PRESETS[data.settings.preset].steps
    patch_size = patch_size or (min(_PATCH_SIDE, height), min(_PATCH_SIDE, width))
    patch_pixels = math.prod(patch_size)
    batch_size = data.requested_batch_size() or max(2, min(_BATCH_SIZE, _BATCH_SIZE * _PATCH_SIDE**2 // patch_pixels))
    steps_per_pass = math.ceil(len(data.train) * height * width / patch_pixels / batch_size)
    config = ModelConfig(
        title,
        build,
        epochs=min(_MOST_EPOCHS, max(data.by_preset(1, 2, 8), round(steps / steps_per_pass))),
        batch_size=batch_size,
        learning_rate=5e-3,
        loss="crossentropy_dice",
        augment=("flip", "flip_vertical", "brightness", "contrast"),
        mixed_precision=False,
    )
    return config, PatchSchedule(patch_size, max(steps_per_pass, steps // _MOST_EPOCHS))


def _descend(
    data: AnyData, config: ModelConfig, schedule: PatchSchedule, coarse: coarse_logits.CoarseLogits | None = None
) -> FittedModel:
    objective = functools.partial(SegmentationObjective, schedule=schedule, coarse=coarse)
    return GradientDescent(lambda _: config, objective).fit(data)
