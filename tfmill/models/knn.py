"""Out-of-distribution detection by nearest neighbours in feature space (Sun et al., 2022).

An input's familiarity is the mean cosine similarity of its features to those of the nearest training examples.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.models.rows import Rows, blocks

NEIGHBOURS = 5
FEWEST_EXAMPLES = 20
_MOST_KEPT = 1000  # examples whose features go into the model
_KEPT_PER_CLASS = 10  # and beyond those, of each class
_FALSE_ALARMS = 0.03  # the fraction of inputs like the training ones that are called outliers


class OutlierDetector(NamedTuple):
    """Goes into the SavedModel, where it marks predictions as unsure."""

    known: np.ndarray  # unit vectors of training examples
    threshold: float  # the familiarity below which an input is an outlier

    def is_outlier(self, features: tf.Tensor) -> tf.Tensor:
        known = tf.cast(self.known.astype(np.float16), tf.float32)
        similarity = tf.matmul(tf.nn.l2_normalize(tf.cast(features, tf.float32), -1), known, transpose_b=True)
        return tf.reduce_mean(tf.math.top_k(similarity, NEIGHBOURS).values, -1) < self.threshold


def fit_detector(
    features: Rows, labels: np.ndarray, groups: np.ndarray, held_out: Rows | None
) -> OutlierDetector | None:
    """Fits a detector on the training examples, unless there are too few.

    Args:
        features: Of the training examples.
        labels: Their class ids.
        groups: A value that near-duplicates share.
        held_out: The features of other examples, from which the threshold comes. They are needed if the training
            examples shaped the network, as those then look more familiar than new ones will.
    """
    rows = representatives(labels)
    if len(np.unique(groups[rows])) < FEWEST_EXAMPLES or (held_out is not None and len(held_out) < FEWEST_EXAMPLES):
        return None
    known = unit_vectors(features[rows])
    if held_out is None:
        familiarity = _leave_group_out_familiarity(features, groups, rows)
        known = known[familiarity[rows] >= _tukey_fence(familiarity)]
    else:
        similarities = (unit_vectors(held_out[block]) @ known.T for block in blocks(held_out, len(known)))
        familiarity = np.concatenate(list(map(_mean_of_nearest, similarities)))
    return OutlierDetector(known, float(np.quantile(familiarity, _FALSE_ALARMS)))


def outliers(features: Rows, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The rows of the examples that are unlike all others, the strangest first."""
    rows = representatives(labels)
    if len(np.unique(groups[rows])) < FEWEST_EXAMPLES:
        return np.zeros(0, np.int64)
    familiarity = _leave_group_out_familiarity(features, groups, rows)
    order = np.argsort(familiarity, kind="stable")
    return np.asarray(order[familiarity[order] < _tukey_fence(familiarity)])


def nearest(features: Rows, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each of the rows, its nearest neighbours outside its own group, by the cosine of the centred features."""
    total = sum(features[block].sum(0, np.float64) for block in blocks(features))
    mean = np.asarray(total / len(features), np.float32)
    queries = unit_vectors(features[rows] - mean)
    neighbours = np.zeros((len(rows), NEIGHBOURS), np.int64)
    distances = np.full(neighbours.shape, np.inf, np.float32)
    for block in blocks(features, len(rows)):
        to_block = np.where(
            groups[rows, None] == groups[block], np.inf, -queries @ unit_vectors(features[block] - mean).T
        )
        in_block = np.broadcast_to(np.arange(block.start, block.stop), to_block.shape)
        distances = np.hstack([distances, to_block])
        closest = np.argpartition(distances, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS]
        distances = np.take_along_axis(distances, closest, 1)
        neighbours = np.take_along_axis(np.hstack([neighbours, in_block]), closest, 1)
    return neighbours


def representatives(labels: np.ndarray) -> np.ndarray:
    """Evenly spaced rows, and a few of every class."""
    spaced = np.linspace(0, len(labels) - 1, min(_MOST_KEPT, len(labels))).astype(np.int64)
    order = np.argsort(labels, kind="stable")
    rank_in_class = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.union1d(spaced, order[rank_in_class < _KEPT_PER_CLASS])


def unit_vectors(features: np.ndarray) -> np.ndarray:
    values = features.astype(np.float32)
    values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-6)
    return values


def _tukey_fence(values: np.ndarray) -> float:
    """The bound below which values lie far out."""
    low, high = np.quantile(values, [0.25, 0.75])
    return float(low - 3 * (high - low))


def _leave_group_out_familiarity(features: Rows, groups: np.ndarray, known_rows: np.ndarray) -> np.ndarray:
    """Each example's familiarity, were its own group not among the known rows."""
    known = unit_vectors(features[known_rows])
    parts = []
    for block in blocks(features, len(known)):
        is_same_group = groups[block, None] == groups[known_rows]
        parts.append(_mean_of_nearest(np.where(is_same_group, -1, unit_vectors(features[block]) @ known.T)))
    return np.concatenate(parts)


def _mean_of_nearest(similarity: np.ndarray) -> np.ndarray:
    return np.asarray(np.partition(similarity, -NEIGHBOURS, axis=1)[:, -NEIGHBOURS:].mean(1))
