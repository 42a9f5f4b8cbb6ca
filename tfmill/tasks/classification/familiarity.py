"""How like the training images an image is: its features' mean cosine to the nearest few of theirs."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

_NEIGHBOURS = 5
_MOST, _PER_CLASS = 1000, 10  # images whose features go into the model
FEWEST = 20
_STRANGE = 0.03  # the share of images like the training ones that are called unfamiliar


class Familiar(NamedTuple):
    known: np.ndarray  # unit vectors
    least: float

    def is_strange(self, features: tf.Tensor) -> tf.Tensor:
        known = tf.cast(self.known.astype(np.float16), tf.float32)
        alike = tf.matmul(tf.nn.l2_normalize(tf.cast(features, tf.float32), -1), known, transpose_b=True)
        return tf.reduce_mean(tf.math.top_k(alike, _NEIGHBOURS).values, -1) < self.least


def learn(features: np.ndarray, labels: np.ndarray, families: np.ndarray, unseen: np.ndarray | None) -> Familiar | None:
    """The bound comes from `unseen` features if the training ones shaped the network, and else from those."""
    rows = representatives(labels)
    if len(np.unique(families[rows])) < FEWEST or (unseen is not None and len(unseen) < FEWEST):
        return None
    known = _unit(features[rows])
    if unseen is None:
        usual = _among(features, families, rows)
        known = known[usual[rows] >= _fence(usual)]
    else:
        usual = _nearest(_unit(unseen) @ known.T)
    return Familiar(known, float(np.quantile(usual, _STRANGE)))


def strays(features: np.ndarray, labels: np.ndarray, families: np.ndarray) -> np.ndarray:
    """The rows of images that are unlike all others, the strangest first."""
    if len(np.unique(families[rows := representatives(labels)])) < FEWEST:
        return np.zeros(0, np.int64)
    usual = _among(features, families, rows)
    order = np.argsort(usual, kind="stable")
    return np.asarray(order[usual[order] < _fence(usual)])


def _fence(usual: np.ndarray) -> float:
    """Tukey's bound for values that lie far out."""
    low, high = np.quantile(usual, [0.25, 0.75])
    return float(low - 3 * (high - low))


def representatives(labels: np.ndarray) -> np.ndarray:
    """Evenly spaced rows, and a few of every class."""
    spaced = np.linspace(0, len(labels) - 1, min(_MOST, len(labels))).astype(np.int64)
    order = np.argsort(labels, kind="stable")
    rank = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.union1d(spaced, order[rank < _PER_CLASS])


def _among(features: np.ndarray, families: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each image's familiarity, were its own family not among the known `rows`."""
    known, parts = _unit(features[rows]), []
    for start in range(0, len(features), 1000):
        is_kin = families[start : start + 1000, None] == families[rows]
        parts.append(_nearest(np.where(is_kin, -1, _unit(features[start : start + 1000]) @ known.T)))
    return np.concatenate(parts)


def _nearest(alike: np.ndarray) -> np.ndarray:
    return np.asarray(np.partition(alike, -_NEIGHBOURS, axis=1)[:, -_NEIGHBOURS:].mean(1))


def _unit(features: np.ndarray) -> np.ndarray:
    values = features.astype(np.float32)
    return np.asarray(values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-6))
