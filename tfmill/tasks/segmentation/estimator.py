"""The segmentation networks that `train.model` can name, and how each is fitted."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from tfmill.config.choices import FUNCTION, PRETRAINED
from tfmill.modalities.image.grid_spec import CELL
from tfmill.models import user_model
from tfmill.models.dense import schedule as scheduling
from tfmill.models.dense.schedule import Budget, Schedule
from tfmill.models.dense.tiling import Tiling
from tfmill.models.estimator import AnyData, FittedModel
from tfmill.models.feature_extractor import quantization_params
from tfmill.models.gradient_descent import Build, ModelConfig
from tfmill.models.head_config import HeadConfig
from tfmill.tasks.segmentation.network import Segmenter
from tfmill.tasks.segmentation.objective import SegmentationObjective
from tfmill.tasks.segmentation.unet import UNet


class Preset(NamedTuple):
    widths: tuple[int, ...]  # of the U-Net
    steps: int  # that it takes
    on_backbone: Budget


PRESETS = {
    "quick": Preset((16, 24, 32, 48), 240, Budget(steps=400, cached_cells=2**18, passes=1)),
    "standard": Preset((16, 32, 48, 96), 1200, Budget(steps=2400, cached_cells=3 * 2**19, passes=2)),
    "best": Preset((24, 48, 96, 128), 4800, Budget(steps=6000, cached_cells=2**21, passes=8)),
}
_PATCH_SIDE = 8 * CELL  # pixels
_DECODER_PATCH_SIDE = 10 * CELL
_MOST_EPOCHS = 8
_BATCH_SIZE = 16
_BATCH_PIXELS = 2**20
_BATCH_LOGITS = 2**24  # with many classes, a batch shrinks to about so many
_AUGMENT = ("flip", "flip_vertical", "shift", "crop", "brightness", "contrast")


class SegmentationEstimator:
    def fit(self, data: AnyData) -> FittedModel:
        return METHODS[data.settings.model_choice or "unet"](data)


def _unet(data: AnyData) -> FittedModel:
    widths = PRESETS[data.settings.preset].widths
    height, width, channels = data.spec.input.shape
    build = functools.partial(UNet, channels, widths, len(data.spec.target.classes))
    patch_size = (min(_PATCH_SIDE, height), min(_PATCH_SIDE, width))
    return _from_scratch(data, f"unet, widths {'-'.join(map(str, widths))}", build, patch_size, learning_rate=5e-3)


def _users_model(data: AnyData) -> FittedModel:
    """It is trained on whole images, since it may take no other size."""
    reference = str(data.settings.model)
    shape = data.spec.input.shape
    head = HeadConfig(len(data.spec.target.classes), is_exclusive=True)
    build = functools.partial(user_model.with_logits, reference, shape, head, grid=shape[:2])
    return _from_scratch(data, reference, build, shape[:2], learning_rate=1e-3)


def _decoder_on_backbone(data: AnyData) -> FittedModel:
    budget = PRESETS[data.settings.preset].on_backbone
    classes = len(data.spec.target.classes)
    is_tuned = scheduling.fine_tunes(data)
    height, width = Tiling(data.spec.input.shape).tile_size
    if not is_tuned:  # a backbone that is being trained takes whole tiles
        height, width = min(height, _DECODER_PATCH_SIDE), min(width, _DECODER_PATCH_SIDE)
    fitting_batch = int(np.clip(min(_BATCH_PIXELS, _BATCH_LOGITS // classes) // (height * width), 2, _BATCH_SIZE))
    batch_size = data.requested_batch_size() or fitting_batch
    epochs, schedule = scheduling.of_tiles(data, budget, _steps_per_pass(data, (height, width), batch_size))
    segmenter = functools.partial(Segmenter, data.spec.input.shape[2], classes)
    title = f"{data.settings.model}, pretrained, with a decoder"
    config = ModelConfig(title, segmenter, epochs, batch_size, learning_rate=1e-2, augment=_AUGMENT)
    config, schedule = scheduling.with_backbone(data, budget, config, schedule, segmenter, is_tuned)
    assert schedule.extractor
    config = dataclasses.replace(config, params=quantization_params(schedule.extractor.backbone))
    objective = SegmentationObjective(data, config.overridden_by(data.settings), schedule, (height, width))
    return objective.with_flipped_view(data.runtime.descend(objective.config, objective))


METHODS = {"unet": _unet, PRETRAINED: _decoder_on_backbone, FUNCTION: _users_model}


def _from_scratch(
    data: AnyData, title: str, build: Build, patch_size: tuple[int, int], learning_rate: float
) -> FittedModel:
    """An epoch has about the pixels of the training split, and at least an eighth of the steps."""
    steps = PRESETS[data.settings.preset].steps
    fitting_batch = int(np.clip(_BATCH_SIZE * _PATCH_SIDE**2 // math.prod(patch_size), 2, _BATCH_SIZE))
    batch_size = data.requested_batch_size() or fitting_batch
    steps_per_pass = _steps_per_pass(data, patch_size, batch_size)
    config = ModelConfig(
        title,
        build,
        epochs=min(_MOST_EPOCHS, max(data.by_preset(1, 2, 8), round(steps / steps_per_pass))),
        batch_size=batch_size,
        learning_rate=learning_rate,
        augment=_AUGMENT,
        mixed_precision=False,
    ).overridden_by(data.settings)
    schedule = Schedule(patch_size, max(steps_per_pass, steps // _MOST_EPOCHS))
    return data.runtime.descend(config, SegmentationObjective(data, config, schedule, patch_size))


def _steps_per_pass(data: AnyData, patch_size: tuple[int, int], batch_size: int) -> int:
    return math.ceil(len(data.train) * math.prod(data.spec.input.shape[:2]) / math.prod(patch_size) / batch_size)
