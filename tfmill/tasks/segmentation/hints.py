"""Coarse maps of the classes, by ridge regression on a frozen backbone's grid. The U-Net refines them.

Given the grid itself, a network learns a few images by heart. So each training image's maps come from a regression
that never saw it or its near-duplicates, and the U-Net learns how far such maps can be trusted.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.base import events
from tfmill.modalities.image import mask_codec
from tfmill.models import probing, transfer
from tfmill.models.labelled import FOLDS, Labelled, Linear
from tfmill.models.layers import resized
from tfmill.store.results import BackboneView
from tfmill.tasks.learner import Context
from tfmill.tasks.preprocessing import prepared
from tfmill.tasks.segmentation.layout import CELL, Masks

_RIDGE = 0.05  # against features of variance 1
_FINE = 8  # pixels of a mask to a cell's side, when shares are counted


class Hints(NamedTuple):
    eye: transfer.FeatureExtractor
    head: Linear  # fitted on all the images
    maps: np.ndarray  # of the first training images, and mostly all: images x rows x columns x maps


def of_grid(grid: tf.Tensor, head: Linear, shape: tuple[int, ...]) -> tf.Tensor:
    """The maps, with a place for each cell of images of that shape."""
    flat = tf.reshape(grid, [-1, grid.shape[-1]]) @ head.kernel + head.bias
    return resized(tf.reshape(flat, [-1, *grid.shape[1:3], len(head.bias)]), (shape[0] // CELL, shape[1] // CELL))


def of_pictures(
    pixels: np.ndarray, eye: transfer.FeatureExtractor, head: Linear, context: Context[Masks]
) -> np.ndarray:
    grid = eye.graph(prepared(tf.cast(pixels, tf.float32), context.constants))[1]
    return np.asarray(of_grid(grid, head, context.layout.shape))


def learn(context: Context[Masks], eye: transfer.FeatureExtractor) -> Hints:
    layout, shape, reserve = context.layout, eye.graph.structured_outputs[1].shape[1:], context.seconds_left() / 2

    def has_time() -> bool:
        return context.seconds_left() >= reserve

    fitting = context.train.take(range(min(len(context.train), probing.GRID_VALUES // shape.num_elements())))
    grids = probing.look(context, eye, BackboneView(size=eye.size, spots=True), fitting, has_time).grids
    families = context.family_of_each()[: len(grids)]
    kinds = np.argsort(np.argsort(layout.areas(fitting)[: len(grids)].max(1)))  # each fold gets large and small marks
    folds, step = Labelled.of(kinds, families, 0, context.settings).folds, max(1, len(grids) // 100)
    mean, deviation = grids[::step].mean((0, 1), np.float32), grids[::step].std((0, 1), np.float32) + 1e-6

    grams, crosses = np.zeros((FOLDS, *[shape[-1] + 1] * 2)), np.zeros((FOLDS, shape[-1] + 1, 2 * layout.outputs))
    for row, (grid, fold) in enumerate(zip(grids, folds, strict=True)):
        wanted, is_counted = _targets(layout.small_mask(fitting.read([row])[0]), shape[:2], layout.outputs)
        values = np.pad((grid - mean) / deviation, [(0, 0), (0, 1)], constant_values=1)[is_counted]
        grams[fold] += values.T @ values
        crosses[fold] += values.T @ wanted[is_counted]

    def fitted(without: int) -> Linear:
        gram, cross = (sums[np.arange(FOLDS) != without].sum(0) for sums in (grams, crosses))
        both = np.linalg.solve(gram + np.diag(np.append(np.full(shape[-1], _RIDGE * gram[-1, -1]), 0) + 1), cross)
        kernel = both[:-1] / deviation[:, None]
        return Linear(kernel.astype(np.float32), (both[-1] - mean @ kernel).astype(np.float32))

    *heads, final = map(fitted, range(FOLDS + 1))
    each = zip(grids.reshape(-1, 1, *shape), folds, strict=True)
    maps = [np.asarray(of_grid(tf.cast(grid, tf.float32), heads[fold], layout.shape)) for grid, fold in each]
    with events.listener().progress("Frozen backbone", len(context.train) - len(maps) or None) as advance:
        while len(maps) < len(context.train) and has_time():  # those that did not fit in memory
            maps.append(of_pictures(layout.pixels(context.train.read([len(maps)])[0])[None], eye, final, context))
            advance(1)
    return Hints(eye, final, np.concatenate(maps))


def _targets(mask: mask_codec.Ids, grid: tuple[int, int], classes: int) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, every class's share, and whether it has just a part of the cell, as edges and specks do."""
    fine = mask_codec.resized(mask, [side * _FINE for side in grid]).reshape(grid[0], _FINE, grid[1], _FINE)
    cells = fine.swapaxes(1, 2).reshape(-1, _FINE**2)
    counts = (cells[..., None] == np.arange(classes)).sum(1)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    return np.concatenate([shares, (shares > 0) & (shares < 0.5)], 1).astype(np.float32), counts.any(1)
