"""Linear heads on frozen features. Each is fitted once for every fold too, so that all its answers can be checked."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from threadpoolctl import threadpool_limits

from tfmill.models.labelled import FOLDS, NEVER, Labelled, Linear

PENALTIES = (0.02, 0.002, 0.2)  # scikit-learn's C
_CHOSEN_ON = 2000  # examples, on which a penalty is chosen
SPOT_STEPS, _SPOT_RATE, _SPOT_PENALTY = 40, 0.4, 0.3  # the rate is for a whole kernel, whatever its depth
_SPOT_VALUES = 2**22  # in one piece of the grids


class Head(NamedTuple):
    final: Linear  # fitted on all the examples
    trial: Linear  # on all but those of fold 0
    unseen: np.ndarray  # each example's logits, from the head that was fitted without its fold


def pooled(vectors: np.ndarray, data: Labelled, penalties: Sequence[float] = PENALTIES) -> Head:
    """On whole images, with the penalty that does best."""
    if len(penalties) > 1:
        few = data.first(_CHOSEN_ON)
        heads = {penalty: pooled(vectors[:_CHOSEN_ON], few, [penalty]) for penalty in penalties}
        best = min(heads, key=lambda penalty: few.loss(heads[penalty].unseen))
        return heads[best] if len(vectors) <= _CHOSEN_ON else pooled(vectors, data, [best])
    values = vectors.astype(np.float32)
    mean, deviation = _moments(values)
    values = (values - mean) / deviation
    with threadpool_limits(1 if values.size < 2**22 else None):  # threads only get in each other's way on so little
        fits = [data.fit(values, data.folds != fold, penalties[0]) for fold in range(FOLDS + 1)]
    unseen = np.zeros((len(values), data.classes), np.float32)
    for fold in range(FOLDS):
        unseen[data.folds == fold] = values[data.folds == fold] @ fits[fold].kernel + fits[fold].bias
    return Head(_on_raw(fits[FOLDS], mean, deviation), _on_raw(fits[0], mean, deviation), unseen)


def worst_spot(cells: tf.Tensor) -> tf.Tensor:
    """From batch x cells x classes: a soft maximum, so that one small defect can decide, and a wide one too."""
    return tf.reduce_logsumexp(cells, 1) - np.log(cells.shape[1], dtype=np.float32)


def spots(grids: np.ndarray, data: Labelled, advance: Callable[[int], object]) -> Head:
    """Multiple-instance learning: each cell gets logits, and only their `worst_spot` is held against the label.

    The folds' heads are fitted side by side, as the time goes into reading the grids.
    """
    (_, cells, depth), heads, classes = grids.shape, FOLDS + 1, data.classes
    mean, whitener = _whitening(grids[:: max(1, len(grids) // 200), ::5].reshape(-1, depth).astype(np.float32))
    weights = np.stack([data.weights(data.folds != fold) for fold in range(heads)], 1)
    absent = np.stack([data.absent(each) for each in weights.T]) * np.float32(NEVER)
    both = tf.Variable(tf.zeros((depth + 1, heads * classes)))  # the bias is its last row

    @tf.function(autograph=False, reduce_retracing=True)
    def gradient(grid: tf.Tensor, labels: tf.Tensor, weight: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            kernel = tf.matmul(whitener, both[:-1])
            each = tf.reshape(tf.reshape(tf.cast(grid, tf.float32), [-1, depth]) @ kernel, [-1, cells, heads * classes])
            logits = tf.reshape(worst_spot(each) + both[-1] - mean[None] @ kernel, [-1, heads, classes]) + absent
            loss = tf.reduce_sum(data.spot_losses(labels, logits) * weight)
        return tape.gradient(loss, both), logits

    size = max(1, _SPOT_VALUES // (cells * max(depth, heads * classes)))
    pieces = [[part[at : at + size] for part in (grids, data.labels, weights)] for at in range(0, len(grids), size)]
    decay, first, second = np.append(np.full(depth, _SPOT_PENALTY), 0)[:, None], 0.0, 0.0
    for step in range(1, SPOT_STEPS + 1):  # Adam, with a rate that falls to 0, so that the last logits are final
        found, logits = zip(*(gradient(*piece) for piece in pieces), strict=True)
        grown = min(1.0, 2 * step / SPOT_STEPS) ** 2  # at full strength, it would hold a rare spot's weights at 0
        slope = np.sum(found, 0) + grown * decay * both.numpy()
        first, second = 0.8 * first + 0.2 * slope, 0.99 * second + 0.01 * slope**2
        move = first / (1 - 0.8**step) / (np.sqrt(second / (1 - 0.99**step)) + 1e-8)
        both.assign_sub((_SPOT_RATE / depth**0.5 * (1 - step / SPOT_STEPS) * move).astype(np.float32))
        advance(1)
    fitted = both.numpy().reshape(depth + 1, heads, classes)
    kernels = {at: whitener @ fitted[:-1, at] for at in (FOLDS, 0)}
    final, trial = (Linear(kernel, fitted[-1, at] + absent[at] - mean @ kernel) for at, kernel in kernels.items())
    return Head(final, trial, np.concatenate(logits)[np.arange(len(grids)), data.folds])


def _whitening(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and a matrix that damps the directions in which all cells vary, such as lighting. Defects are rare."""
    mean, deviation = _moments(cells)
    values = (cells - mean) / deviation
    variances, directions = np.linalg.eigh(values.T @ values / len(values))
    matrix = (directions / np.sqrt(variances + variances.mean() + 1e-6)) @ directions.T
    spread = (values @ matrix).std() or 1.0
    return mean, (matrix / spread / deviation[:, None]).astype(np.float32)


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    deviation = values.std(0)
    return values.mean(0), deviation + np.float32(0.1 * deviation.mean() + 1e-12)


def _on_raw(fitted: Linear, mean: np.ndarray, deviation: np.ndarray) -> Linear:
    kernel = fitted.kernel / deviation[:, None]
    return Linear(kernel, fitted.bias - mean @ kernel)
