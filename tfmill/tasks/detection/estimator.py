"""The detectors that `train.model` can name, and how long each is trained."""

import dataclasses
import functools
import math
from typing import NamedTuple

import keras
import numpy as np

from tfmill.base import InputError, limits
from tfmill.config.choices import PRETRAINED
from tfmill.models.estimator import AnyData, FittedModel
from tfmill.models.feature_extractor import FeatureExtractor
from tfmill.models.gradient_descent import ModelConfig
from tfmill.models.muon import MuonWithBackbone
from tfmill.models.transfer import BackboneBody
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.tasks.detection import frozen_backbone, model
from tfmill.tasks.detection.network import Detector
from tfmill.tasks.detection.objective import DetectionObjective, Schedule
from tfmill.tasks.detection.tiling import Tiling


class Preset(NamedTuple):
    steps: int  # at least; many images get more
    cached_cells: int  # in all the views whose features are computed
    passes: int  # over many images


PRESETS = {
    "quick": Preset(steps=400, cached_cells=2**18, passes=1),
    "standard": Preset(steps=1600, cached_cells=2**20, passes=4),
    "best": Preset(steps=6000, cached_cells=3 * 2**20, passes=12),
}
_EPOCHS = 8
_BATCH_CELLS = 3072
_MOST_CACHED = 4  # times the preset's cells, where each image is to be seen once; a cell takes 2 kB on disk
_MOST_VIEWS = 40  # of a tile, beyond which they hardly differ
_MOST_PASSES = 300
_FROZEN_FRACTION = 0.25  # of the epochs, before the backbone is fine-tuned (LP-FT; Kumar et al., 2022)
_LEARNING_RATE = 1e-2
_FEWEST_CANDIDATES = 1000
_AUGMENT = ("flip", "flip_vertical", "shift", "crop", "brightness", "contrast")


class DetectionEstimator:
    def fit(self, data: AnyData) -> FittedModel:
        if data.validation:  # a whole split may be offered
            data = dataclasses.replace(data, validation=model.validation_part(data.validation, data.spec.input))
        extractor = _extractor(data) if data.settings.model_choice == PRETRAINED else None
        config, schedule = _configure(data, extractor)
        objective = DetectionObjective(data, config.overridden_by(data.settings), schedule, extractor)
        fitted = data.runtime.descend(objective.config, objective)
        if not data.runtime.is_final:
            return fitted
        if data.settings.preset == "best" and objective.flip_axes:
            fitted.network.flip_axes = objective.flip_axes
            data.runtime.note("Each prediction is the mean of two views, the image and the image flipped.")
        examples = data.validation or model.validation_part(data.train, data.spec.input)
        threshold = objective.validation.best_threshold(fitted.network, examples)
        chosen_on = f"{len(examples):,} {'validation' if data.validation else 'training'} images"
        data.runtime.note(
            f"A box is a detection from a score of {threshold:.2f}, which has the best F1 on {chosen_on}."
        )
        return dataclasses.replace(fitted, params=fitted.params.replace(threshold=threshold))


def _extractor(data: AnyData) -> FeatureExtractor:
    extractor = frozen_backbone.tile_extractor(data)
    if not extractor.backbone.stride:
        problem = f"{data.settings.model} gives no feature map at any size of image, and detection needs one."
        raise InputError(f"{problem} DINOv2, ViT and ResNet do.")
    return extractor


def _configure(data: AnyData, extractor: FeatureExtractor | None) -> tuple[ModelConfig, Schedule]:
    preset = PRESETS[data.settings.preset]
    tiling = Tiling(data.spec.input.shape)
    tile_cells = math.prod(tiling.grid)
    tiles = len(data.train) * tiling.count
    batch_size = data.requested_batch_size() or int(np.clip(round(_BATCH_CELLS / tile_cells), 4, 16))
    steps_per_pass = math.ceil(tiles / batch_size)
    steps = min(max(preset.steps, preset.passes * steps_per_pass), max(_MOST_PASSES * steps_per_pass, 200))
    steps_per_epoch = max(steps_per_pass, steps // _EPOCHS)
    is_tuned = bool(extractor) and _fine_tunes(data)

    def build() -> keras.Model:
        detector = functools.partial(Detector, data.spec.input.shape[2], len(data.spec.target.classes))
        if not extractor:
            return detector()
        assert extractor.map_shape
        body = BackboneBody(frozen_backbone.tile_extractor(data), data.constants)
        body.trainable = is_tuned
        return detector(body, extractor.map_shape[-1])

    def optimizer() -> keras.Optimizer:
        if not (extractor and is_tuned):
            return MuonWithBackbone(0, 0)
        backbone = extractor.backbone
        return MuonWithBackbone(len(backbone.layer.trainable_variables), backbone.fine_tuning_rate / _LEARNING_RATE)

    most_boxes = int(data.spec.target.box_counts(data.train).sum(1).max())
    candidates = int(
        np.clip(max(3 * most_boxes, 100 * tiling.count), _FEWEST_CANDIDATES, 1.25 * limits.BOXES_PER_IMAGE)
    )
    config = ModelConfig(
        f"{data.settings.model}, pretrained, with a detection head" if extractor else "convnet, with a detection head",
        build,
        epochs=round(steps / steps_per_epoch),
        batch_size=batch_size,
        optimizer=optimizer,
        learning_rate=_LEARNING_RATE,
        augment=_AUGMENT,
        params=PostprocessParams(weights_only=True, candidates=candidates),  # int8 is too coarse for a box's edges
    )
    if tiling.count > 1:
        height, width = tiling.tile_size
        data.runtime.note(f"The objects are small, so each image is seen as {tiling.count} tiles of {width}x{height}.")
    if not extractor:
        return config, Schedule(steps_per_epoch)
    most_views = preset.cached_cells // tile_cells
    if is_tuned:
        most_views //= 4
    cached_views = min(max(most_views, min(tiles, _MOST_CACHED * most_views)), _MOST_VIEWS * tiles)
    return config, Schedule(steps_per_epoch, cached_views, _FROZEN_FRACTION if is_tuned else 1)


def _fine_tunes(data: AnyData) -> bool:
    if data.settings.freeze is not None:
        return not data.settings.freeze
    obstacle = ""
    if data.settings.preset == "quick":
        obstacle = "the quick preset tries no fine-tuning"
    elif data.runtime.device == "CPU":
        obstacle = "fine-tuning would take long on a CPU"
    elif data.settings.optimizer:
        obstacle = "train.optimizer would move it as fast as the head"
    if obstacle:
        data.runtime.note(f"The backbone stays frozen, as {obstacle} (train.freeze=false overrules that).")
    return not obstacle
