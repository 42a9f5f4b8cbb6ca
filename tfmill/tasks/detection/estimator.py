"""The detectors that `train.model` can name, and how long each is trained."""

import dataclasses
import functools
import math

import numpy as np

from tfmill.base import limits
from tfmill.config.choices import PRETRAINED
from tfmill.models.dense import schedule as scheduling
from tfmill.models.dense.schedule import Budget, Schedule
from tfmill.models.dense.tiling import Tiling
from tfmill.models.estimator import AnyData, FittedModel
from tfmill.models.gradient_descent import ModelConfig
from tfmill.models.muon import MuonWithAdam
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.tasks.detection import model
from tfmill.tasks.detection.network import Detector
from tfmill.tasks.detection.objective import DetectionObjective

PRESETS = {
    "quick": Budget(steps=400, cached_cells=2**18, passes=1),
    "standard": Budget(steps=1600, cached_cells=2**20, passes=4),
    "best": Budget(steps=6000, cached_cells=3 * 2**20, passes=12),
}
_BATCH_CELLS = 3072
_FEWEST_CANDIDATES = 1000
_AUGMENT = ("flip", "flip_vertical", "shift", "crop", "brightness", "contrast")


class DetectionEstimator:
    def fit(self, data: AnyData) -> FittedModel:
        if data.validation:  # a whole split may be offered
            data = dataclasses.replace(data, validation=model.validation_part(data.validation, data.spec.input))
        config, schedule = _configure(data)
        objective = DetectionObjective(data, config.overridden_by(data.settings), schedule)
        fitted = objective.with_flipped_view(data.runtime.descend(objective.config, objective))
        if not data.runtime.is_final:
            return fitted
        examples = data.validation or model.validation_part(data.train, data.spec.input)
        threshold = objective.validation.best_threshold(fitted.network, examples)
        chosen_on = f"{len(examples):,} {'validation' if data.validation else 'training'} images"
        data.runtime.note(
            f"A box is a detection from a score of {threshold:.2f}, which has the best F1 on {chosen_on}."
        )
        return dataclasses.replace(fitted, params=fitted.params.replace(threshold=threshold))


def _configure(data: AnyData) -> tuple[ModelConfig, Schedule]:
    budget = PRESETS[data.settings.preset]
    tiling = Tiling(data.spec.input.shape)
    batch_size = data.requested_batch_size() or int(np.clip(round(_BATCH_CELLS / math.prod(tiling.grid)), 4, 16))
    epochs, schedule = scheduling.of_tiles(data, budget, math.ceil(len(data.train) * tiling.count / batch_size))
    most_boxes = int(data.spec.target.box_counts(data.train).sum(1).max())
    candidates = int(
        np.clip(max(3 * most_boxes, 100 * tiling.count), _FEWEST_CANDIDATES, 1.25 * limits.BOXES_PER_IMAGE)
    )
    detector = functools.partial(Detector, data.spec.input.shape[2], len(data.spec.target.classes))
    config = ModelConfig(
        "convnet, with a detection head",
        detector,
        epochs,
        batch_size,
        optimizer=MuonWithAdam,
        learning_rate=1e-2,
        augment=_AUGMENT,
        params=PostprocessParams(weights_only=True, candidates=candidates),  # int8 is too coarse for a box's edges
    )
    if data.settings.model_choice != PRETRAINED:
        return config, schedule
    config = dataclasses.replace(config, title=f"{data.settings.model}, pretrained, with a detection head")
    return scheduling.with_backbone(data, budget, config, schedule, detector, scheduling.fine_tunes(data))
