"""Tiles, and the cache of views."""

from pathlib import Path

import numpy as np
import pytest

from tests import making_targets
from tests.estimators import objective_of
from tests.making import converted
from tests.tasks.classification import tiny
from tfmill.config.settings import Train
from tfmill.models.dense import schedule
from tfmill.models.dense.objective import repeat_factors
from tfmill.models.dense.tiling import Tiling
from tfmill.models.dense.view_cache import View, ViewCache
from tfmill.tasks.segmentation import estimator


def test_cached_features_keep_each_channel_however_large_another_is():
    maps = (np.random.default_rng(0).normal(size=(4, 3, 3, 2)) * [0.01, 100]).astype(np.float32)
    views = [View(np.full((48, 48, 1), at, np.float32), list(range(at))) for at in range(4)]
    cache = ViewCache("uint8")
    cache.add(views[:3], maps[:3])
    cache.add(views[3:], maps[3:])
    for number in (3, 1):
        pixels, label, (levels, steps) = cache.read(number)
        assert (pixels[0, 0, 0], len(label)) == (number, number)
        assert (np.abs(levels * steps - maps[number]).max((0, 1)) < [0.0002, 2]).all()


def test_more_views_than_the_disk_may_hold_are_streamed_and_every_image_is_trained_on(monkeypatch):
    converted(making_targets.masked())
    monkeypatch.setattr(schedule, "_CELLS_ON_DISK", 2 * 4)
    monkeypatch.setitem(estimator.PRESETS, "standard", estimator.Preset((), 0, schedule.Budget(80, 16, 1)))
    objective = objective_of(
        Train(model=str(tiny.dinov2(Path("tiny").resolve()))), {"mean": [120.0], "deviation": [60.0]}
    )
    seen = []
    view = objective.view
    objective.view = lambda record, *rest: (seen.append(record), view(record, *rest))[1]
    objective.begin(objective.config.build())
    for epoch in range(objective.config.epochs):
        objective.begin_epoch(epoch)
        assert objective.order(np.random.default_rng(0), 20, 4).max() < objective.schedule.views_on_disk <= 2
    assert len(seen) == len(set(seen)) == 40


@pytest.mark.parametrize("size", [(512, 512), (1536, 2048), (496, 4096), (528, 528)])
def test_tiles_join_to_the_whole_image(size):
    tiling = Tiling(size)
    cells = np.arange(2 * np.prod(size) // 256, dtype=np.float32).reshape(2, size[0] // 16, size[1] // 16, 1)
    tiles = np.asarray(tiling.cut(cells.repeat(16, 1).repeat(16, 2)))
    assert tiles.shape == (2 * tiling.count, *tiling.tile_size, 1)
    assert (tiling.count == 1) == (size == (512, 512))
    assert np.prod(tiling.grid) <= 1024
    assert np.array_equal(tiling.join(tiles[:, ::16, ::16]), cells)


def test_images_of_a_rare_class_are_repeated():
    shows_class = np.zeros((1000, 2), bool)
    shows_class[:900, 0] = shows_class[:4, 1] = True
    assert repeat_factors(shows_class)[[0, 10, 999]] == pytest.approx([5, 1, 1])
