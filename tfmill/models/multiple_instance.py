"""Multiple-instance learning: each cell of a feature map gets logits, and only their soft maximum meets the label."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfmill.models.linear_head import CrossValidatedHead, feature_moments
from tfmill.models.probe_labels import ABSENT_LOGIT, FOLDS, LocalLabels
from tfmill.models.ridge import Linear
from tfmill.models.rows import Rows

STEPS = 40
_LEARNING_RATE = 0.4  # for a whole kernel, whatever its depth
_WEIGHT_DECAY = 0.3
_VALUES_AT_ONCE = 2**22


def logsumexp_pool(cell_logits: tf.Tensor) -> tf.Tensor:
    """From batch x cells x outputs: a soft maximum, so that one small defect can decide, and a wide one too."""
    return tf.reduce_logsumexp(cell_logits, 1) - np.log(cell_logits.shape[1], dtype=np.float32)


def fit(maps: Rows, labels: LocalLabels, advance: Callable[[int], object]) -> CrossValidatedHead:
    """Fits a head on feature maps of examples x cells x depth, by full-batch Adam.

    The heads of the folds and the final one are fitted side by side, as the time goes into reading the maps.
    """
    _, cells, depth = maps.shape
    heads = FOLDS + 1  # the last leaves no example out
    columns = heads * labels.outputs
    mean, whitener = _whitening(
        maps[np.arange(0, len(maps), max(1, len(maps) // 200))][:, ::5].reshape(-1, depth).astype(np.float32)
    )
    weights = np.stack([labels.weights(labels.folds != fold) for fold in range(heads)], 1)
    absent_bias = np.stack([labels.absent(of_head) for of_head in weights.T]) * np.float32(ABSENT_LOGIT)
    parameters = tf.Variable(tf.zeros((depth + 1, columns)))  # the bias is the last row

    @tf.function(autograph=False, reduce_retracing=True)
    def gradient_and_logits(part: tf.Tensor, targets: tf.Tensor, part_weights: tf.Tensor) -> tuple[tf.Tensor, ...]:
        with tf.GradientTape() as tape:
            kernel = tf.matmul(whitener, parameters[:-1])
            cell_logits = tf.reshape(tf.reshape(tf.cast(part, tf.float32), [-1, depth]) @ kernel, [-1, cells, columns])
            pooled = logsumexp_pool(cell_logits) + parameters[-1] - mean[None] @ kernel
            logits = tf.reshape(pooled, [-1, heads, labels.outputs]) + absent_bias
            loss = tf.reduce_sum(labels.losses(targets, logits) * part_weights)
        return tape.gradient(loss, parameters), logits

    size = max(1, _VALUES_AT_ONCE // (cells * max(depth, columns)))
    parts = [slice(start, start + size) for start in range(0, len(maps), size)]
    decay = np.append(np.full(depth, _WEIGHT_DECAY), 0)[:, None]
    adam = _Adam()
    for step in range(1, STEPS + 1):
        results = (gradient_and_logits(maps[part], labels.labels[part], weights[part]) for part in parts)
        gradients, logits = zip(*results, strict=True)
        decay_warm_up = min(1.0, 2 * step / STEPS) ** 2  # at full strength, it would hold a rare cell's weights at 0
        direction = adam.direction(np.sum(gradients, 0) + decay_warm_up * decay * parameters.numpy(), step)
        rate = _LEARNING_RATE / depth**0.5 * (1 - step / STEPS)  # it falls to 0, so that the last logits are final
        parameters.assign_sub((rate * direction).astype(np.float32))
        advance(1)

    fitted = parameters.numpy().reshape(depth + 1, heads, labels.outputs)

    def head(number: int) -> Linear:
        kernel = whitener @ fitted[:-1, number]
        return Linear(kernel, fitted[-1, number] + absent_bias[number] - mean @ kernel)

    return CrossValidatedHead(head(FOLDS), head(0), np.concatenate(logits)[np.arange(len(maps)), labels.folds])


class _Adam:
    """Adam's moment estimates, with short memories for a run of few steps."""

    def __init__(self) -> None:
        self._mean: np.ndarray | float = 0.0
        self._square: np.ndarray | float = 0.0

    def direction(self, gradient: np.ndarray, step: int) -> np.ndarray:
        self._mean = 0.8 * self._mean + 0.2 * gradient
        self._square = 0.99 * self._square + 0.01 * gradient**2
        return np.asarray(self._mean / (1 - 0.8**step) / (np.sqrt(self._square / (1 - 0.99**step)) + 1e-8))


def _whitening(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and a ZCA matrix that damps the directions in which all cells vary, such as lighting."""
    mean, deviation = feature_moments(cells)
    values = (cells - mean) / deviation
    variances, directions = np.linalg.eigh(values.T @ values / len(values))
    matrix = (directions / np.sqrt(variances + variances.mean() + 1e-6)) @ directions.T
    spread = (values @ matrix).std() or 1.0
    return mean, (matrix / spread / deviation[:, None]).astype(np.float32)
