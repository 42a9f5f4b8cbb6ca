"""How a pyramid network's training is spent: on how many views, and whether its backbone is fine-tuned."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import keras

from tfmill.models.dense import frozen_backbone
from tfmill.models.dense.tiling import Tiling
from tfmill.models.estimator import AnyData
from tfmill.models.feature_extractor import FeatureExtractor
from tfmill.models.gradient_descent import ModelConfig
from tfmill.models.muon import MuonWithBackbone
from tfmill.models.transfer import BackboneBody

_EPOCHS = 8
_MOST_VIEWS = 40  # of a tile, beyond which they hardly differ
_MOST_PASSES = 300
_FEWEST_STEPS = 200
_CELLS_ON_DISK = 2**22  # at one time; a cell takes 2 kB
_FROZEN_FRACTION = 0.25  # of the epochs, before the backbone is fine-tuned (LP-FT; Kumar et al., 2022)


class Budget(NamedTuple):
    """What a preset allows."""

    steps: int  # at least; many images get more
    cached_cells: int  # in all the views whose features are computed; many images get one view of each tile
    passes: int  # over many images


class Schedule(NamedTuple):
    """Which views are made, and which of them are cached.

    Attributes:
        view_size: The height and width of a view.
        steps_per_epoch: How many an epoch has.
        extractor: A copy of the network's backbone, if it has one.
        cached_views: How many views the frozen backbone's features are computed of.
        views_on_disk: How many of those may be kept at one time.
        frozen_fraction: Of the epochs, at the start, that train on those.
    """

    view_size: tuple[int, int]
    steps_per_epoch: int
    extractor: FeatureExtractor | None = None
    cached_views: int = 0
    views_on_disk: int = 1
    frozen_fraction: float = 0

    @property
    def portions(self) -> int:
        """Into how many the cached views must be divided."""
        return math.ceil(self.cached_views / self.views_on_disk)


def of_tiles(data: AnyData, budget: Budget, steps_per_pass: int) -> tuple[int, Schedule]:
    """The number of epochs, and a schedule that has a tile for a view and caches nothing."""
    tiling = Tiling(data.spec.input.shape)
    if tiling.count > 1:
        height, width = tiling.tile_size
        data.runtime.note(f"To keep its detail, each image is seen as {tiling.count} tiles of {width}x{height}.")
    steps = min(max(budget.steps, budget.passes * steps_per_pass), max(_MOST_PASSES * steps_per_pass, _FEWEST_STEPS))
    steps_per_epoch = max(steps_per_pass, steps // _EPOCHS)
    return round(steps / steps_per_epoch), Schedule(tiling.tile_size, steps_per_epoch)


def with_backbone(
    data: AnyData,
    budget: Budget,
    config: ModelConfig,
    schedule: Schedule,
    network: Callable[[BackboneBody, int], keras.Model],
    is_tuned: bool,
) -> tuple[ModelConfig, Schedule]:
    """Adds the pretrained model that the recipe names. `network` is given it, and the depth of its map."""
    extractor = frozen_backbone.tile_extractor(data)
    assert extractor.map_shape
    depth = extractor.map_shape[-1]

    def build() -> keras.Model:
        body = BackboneBody(frozen_backbone.tile_extractor(data), data.constants)
        body.trainable = is_tuned
        return network(body, depth)

    def optimizer() -> keras.Optimizer:
        tuned = extractor.backbone.layer.trainable_variables if is_tuned else ()
        return MuonWithBackbone(len(tuned), extractor.backbone.fine_tuning_rate / config.learning_rate)

    tiling = Tiling(data.spec.input.shape)
    tiles = len(data.train) * tiling.count
    affordable = budget.cached_cells // math.prod(tiling.grid) // (4 if is_tuned else 1)
    schedule = schedule._replace(
        extractor=extractor,
        cached_views=min(max(affordable, 0 if is_tuned else min(tiles, 16 * affordable)), _MOST_VIEWS * tiles),
        views_on_disk=_CELLS_ON_DISK // math.prod(tiling.grid),
        frozen_fraction=_FROZEN_FRACTION if is_tuned else 1,
    )
    epochs = max(config.epochs, schedule.portions)  # the cache changes only between epochs
    schedule = schedule._replace(steps_per_epoch=math.ceil(schedule.steps_per_epoch * config.epochs / epochs))
    return dataclasses.replace(config, build=build, optimizer=optimizer, epochs=epochs), schedule


def fine_tunes(data: AnyData) -> bool:
    """Whether the pretrained model is to be trained too. If it is not, a note says why."""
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
