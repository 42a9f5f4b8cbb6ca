"""Finds the view and the head that do best on a frozen backbone, by cross-validation on the training examples."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.base import events, figures
from tfmill.io import files
from tfmill.models import backbones, features, heads, hub, transfer
from tfmill.models.labelled import Labelled
from tfmill.store import code, reuse
from tfmill.store.records import Examples
from tfmill.store.results import BackboneView
from tfmill.tasks.inputs.layout import Joined
from tfmill.tasks.learner import Context
from tfmill.tasks.preprocessing import OWN, Constants, prepared

GOOD = 0.9  # a score from which no costlier way is tried
_SIDES = 154, 196, 252  # by preset: the side of a square with as many pixels as the overview
_ENLARGED = 3, 4, 5  # and how many times a small image is enlarged at most
_DETAILED = 96  # pixels that an image's longer side must have for a search for spots
_CELLS = 400, 1024  # at most, in the views of that search; `standard` tries the first, and `best` both
_MAGNIFIED = 3  # times at most, in those views: a defect that fills more of its cell stands out more
GRID_VALUES = 2**29  # in memory, of two bytes each
_FOR_HEADS = 0.25  # the share of train.minutes that features leave


class Probe(NamedTuple):
    eye: transfer.FeatureExtractor
    view: BackboneView
    examples: Examples  # the first of the training examples, and mostly all
    data: Labelled
    vectors: np.ndarray
    has_grid: bool
    head: heads.Head

    @property
    def score(self) -> float:
        return self.data.score(self.head.unseen)

    def describe(self) -> str:
        pooling = "the worst spot" if self.view.spots else "the whole image"
        score = figures.share(self.score, len(self.examples))
        return f"At {self.view.size[1]}x{self.view.size[0]}, a head on {pooling} scores {score} in cross-validation."


def load(context: Context[Any]) -> backbones.Backbone:
    return backbones.load(backbones.place(context.choice.weights or hub.named(str(context.settings.model))))


def search(context: Context[Any], data: Labelled, for_spots: bool = True) -> Probe:
    backbone, reserve = load(context), _FOR_HEADS * context.seconds_left()

    def has_time() -> bool:
        return context.seconds_left() >= reserve

    def attempt(view: BackboneView) -> Probe:
        eye = transfer.FeatureExtractor(backbone, context.layout.shape, view.size)
        _, grid = eye.graph.structured_outputs
        most = GRID_VALUES // math.prod(grid.shape[1:]) if view.spots else len(context.train)
        examples = context.train.take(range(min(most, len(context.train))))
        found = look(context, eye, view, examples, has_time)
        own = data.first(count := len(found.vectors))
        with events.listener().progress("Fitting the head", heads.SPOT_STEPS if view.spots else None) as advance:
            head = heads.spots(found.grids, own, advance) if view.spots else heads.pooled(found.vectors, own)
        return Probe(eye, view, examples.take(range(count)), own, found.vectors, grid is not None, head)

    if context.choice.view:
        return attempt(context.choice.view)
    best = attempt(_overview(backbone, context))
    for view in _closer_views(backbone, context) if for_spots and data.HAS_SPOTS else ():
        if best.score >= GOOD or not has_time():
            break
        spots = attempt(view)
        both = spots.data.first(count := min(len(best.examples), len(spots.examples)))
        is_better = both.loss(spots.head.unseen[:count]) < both.loss(best.head.unseen[:count])
        loser = best if is_better else spots  # the learner tells of the winner
        events.listener().add(f"{loser.describe()} Judged by its loss, it is set aside.")
        best = spots if is_better else best
    return best


def look(
    context: Context[Any],
    eye: transfer.FeatureExtractor,
    view: BackboneView,
    examples: Examples,
    has_time: Callable[[], bool],
) -> features.Features:
    """The frozen features of the examples, from the work folder where it has them."""
    home, extract = (
        (context.cache or files.local_scratch()) / _key(context, view, eye),
        _extractor(eye, view, context.constants),
    )
    return features.of(examples, context.layout, extract, math.prod(view.size), home, has_time)


def _closer_views(backbone: backbones.Backbone, context: Context[Any]) -> list[BackboneView]:
    if not (stride := backbone.stride) or max(context.layout.shape[:2]) < _DETAILED:
        return []
    counts = _CELLS[: context.by_preset(0, 1, 2)]
    sizes = {_sized(context.layout, cells * stride**2, _MAGNIFIED, stride) for cells in counts}
    return [BackboneView(size=size, spots=True) for size in sorted(sizes)]


def _overview(backbone: backbones.Backbone, context: Context[Any]) -> BackboneView:
    if not backbone.any_scale:
        return BackboneView(size=backbone.size, spots=False)
    side, enlarged = context.by_preset(*_SIDES), context.by_preset(*_ENLARGED)
    return BackboneView(size=_sized(context.layout, side**2, enlarged, backbone.stride), spots=False)


def _sized(layout: Joined, pixels: int, enlarged: float, stride: int) -> tuple[int, int]:
    """The stored image's shape, in whole cells."""
    scale = min(enlarged, math.sqrt(pixels / math.prod(layout.shape[:2])))
    height, width = (max(1, round(side * scale / stride)) * stride for side in layout.shape[:2])
    return height, width


def _extractor(eye: transfer.FeatureExtractor, view: BackboneView, constants: Constants) -> features.Extract:
    def extract(pixels: np.ndarray) -> features.Features:
        vectors, grids = eye.graph(prepared(tf.cast(pixels, tf.float32), constants))
        cells = np.reshape(grids, (len(pixels), -1, grids.shape[-1])) if view.spots else np.zeros((len(pixels), 0, 0))
        return features.Features(vectors.numpy(), cells)

    return extract


def _key(context: Context[Any], view: BackboneView, eye: transfer.FeatureExtractor) -> str:
    """All that an image's features depend on, apart from the image."""
    layout, weights = context.layout, context.choice.weights
    stored = code.digest([transfer.__name__, features.__name__]), layout.shape, layout.fit, layout.bits
    return reuse.key(
        stored,
        context.constants.get(OWN),
        weights.to_dict() if weights else context.settings.model,
        view.to_dict(),
        eye.backbone.run.__name__,
    )
