"""Coarse logits of the classes, by ridge regression on a frozen backbone's feature map. The U-Net refines them.

Given the feature map itself, a network learns a few images by heart. So each training image's logits come from a
regression that never saw it or its near-duplicates, and the U-Net learns how far such logits can be trusted (stacking).
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.base import events
from tfmill.modalities.image import mask_codec
from tfmill.models import ridge, unet
from tfmill.models.estimator import AnyData
from tfmill.models.feature_extractor import FeatureExtractor
from tfmill.models.probe_labels import FOLDS, assign_folds
from tfmill.models.rows import Rows, evenly_spaced
from tfmill.store.records import Examples
from tfmill.tasks.segmentation.target import small_mask

_PENALTY = 0.05  # for each cell that is fitted, against features of variance 1
_STANDARDIZED_BY = 100  # images, whose features give the mean and the standard deviation
_SUBCELLS = 8  # to a cell's side, in which a class's fraction of it is counted


class CoarseLogits(NamedTuple):
    extractor: FeatureExtractor
    head: ridge.Linear  # fitted on all the images
    of_training: np.ndarray  # of the first training images, and mostly all: images x rows x columns x logits

    def of_images(self, pixels: np.ndarray, data: AnyData) -> np.ndarray:
        features = self.extractor.graph(data.constants.preprocess(tf.cast(pixels, tf.float32)))
        return np.asarray(unet.coarse_logits(features.map, self.head, data.spec.input.shape))


def fit(data: AnyData, extractor: FeatureExtractor) -> CoarseLogits:
    reserve = data.runtime.seconds_left() / 2

    def has_time() -> bool:
        return data.runtime.seconds_left() >= reserve

    in_memory = data.train.take(range(min(len(data.train), extractor.most_maps())))
    maps = extractor.extract(data, in_memory, with_maps=True, has_time=has_time).maps
    rows, columns, depth = extractor.map_shape or ()
    examples = in_memory.take(range(len(maps)))
    by_largest_area = np.argsort(np.argsort(data.spec.target.areas(examples).max(1)))  # each fold gets all sizes
    folds = assign_folds(by_largest_area, data.groups()[: len(maps)], data.settings.seed)
    *by_fold, final = _fit_heads(maps, (rows, columns), examples, folds, len(data.spec.target.classes))

    logits = []
    for row, fold in enumerate(folds):
        feature_map = tf.cast(maps[row : row + 1].reshape(1, rows, columns, depth), tf.float32)
        logits.append(np.asarray(unet.coarse_logits(feature_map, by_fold[fold], data.spec.input.shape)))
    fitted = CoarseLogits(extractor, final, np.zeros(0))
    with events.listener().progress("Frozen backbone", len(data.train) - len(logits) or None) as advance:
        while len(logits) < len(data.train) and has_time():  # the images whose maps did not fit in memory
            pixels = data.spec.input.values(data.train.read([len(logits)])[0])
            logits.append(fitted.of_images(pixels[None], data))
            advance(1)
    return fitted._replace(of_training=np.concatenate(logits))


def _fit_heads(
    maps: Rows, grid: tuple[int, int], examples: Examples, folds: np.ndarray, classes: int
) -> list[ridge.Linear]:
    """A head without each fold, and last, one on all the images. The normal equations are summed image by image."""
    depth = maps.shape[-1]
    sample = maps[evenly_spaced(len(maps), _STANDARDIZED_BY)]
    mean = sample.mean((0, 1), np.float32)
    deviation = sample.std((0, 1), np.float32) + 1e-6
    grams = np.zeros((FOLDS, depth + 1, depth + 1))  # the last input is the constant 1
    moments = np.zeros((FOLDS, depth + 1, 2 * classes))
    for row, fold in enumerate(folds):
        features = maps[row : row + 1][0]
        targets, is_counted = _cell_targets(small_mask(examples.read([row])[0]), grid, classes)
        inputs = np.pad((features - mean) / deviation, [(0, 0), (0, 1)], constant_values=1)[is_counted]
        grams[fold] += inputs.T @ inputs
        moments[fold] += inputs.T @ targets[is_counted]

    heads = []
    for left_out in range(FOLDS + 1):
        is_used = np.arange(FOLDS) != left_out
        gram = grams[is_used].sum(0)
        cell_count = gram[-1, -1]
        penalties = np.append(np.full(depth, _PENALTY * cell_count), 0) + 1
        weights = ridge.solve(gram, moments[is_used].sum(0), penalties)
        heads.append(ridge.Linear(weights[:-1], weights[-1]).before_standardizing(mean, deviation).in_float32())
    return heads


def _cell_targets(mask: mask_codec.Ids, grid: tuple[int, int], classes: int) -> tuple[np.ndarray, np.ndarray]:
    """What the regression learns of each cell, and whether the cell has any pixel that is not ignored.

    That is each class's fraction of the cell, and whether the class has a small part of it, as edges and specks do.
    """
    rows, columns = grid
    fine = mask_codec.resized(mask, [rows * _SUBCELLS, columns * _SUBCELLS])
    cells = fine.reshape(rows, _SUBCELLS, columns, _SUBCELLS).swapaxes(1, 2).reshape(-1, _SUBCELLS**2)
    counts = (cells[..., None] == np.arange(classes)).sum(1)
    fractions = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    is_minor = (fractions > 0) & (fractions < 0.5)
    return np.concatenate([fractions, is_minor], 1).astype(np.float32), counts.any(1)
