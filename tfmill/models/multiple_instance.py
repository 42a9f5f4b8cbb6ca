"""Multiple-instance learning: each cell of a feature map gets logits, and only their soft maximum meets the label."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfmill.models.linear_head import CrossValidatedHead, feature_moments
from tfmill.models.probe_labels import FOLDS, LocalLabels
from tfmill.models.ridge import Linear
from tfmill.models.rows import Rows, blocks, evenly_spaced

STEPS = 40
_LEARNING_RATE = 0.4  # for a whole kernel, whatever its depth
_WEIGHT_DECAY = 0.3
_WHITENED_BY = 250  # images, of which every fifth cell counts


def logsumexp_pool(cell_logits: tf.Tensor) -> tf.Tensor:
    """From batch x cells x outputs: a soft maximum, so that one small defect can decide, and a wide one too."""
    return tf.reduce_logsumexp(cell_logits, 1) - np.log(cell_logits.shape[1], dtype=np.float32)


def fit(maps: Rows, labels: LocalLabels, advance: Callable[[int], object]) -> CrossValidatedHead:
    """Fits a head on feature maps of examples x cells x depth, by full-batch Adam.

    The heads of the folds and the final one are fitted side by side, as the time goes into reading the maps.
    """
    count, cells, depth = maps.shape
    mean, whitener = _whitening(_sample_of_cells(maps))
    weights = labels.weights_by_head()
    fixed_bias = labels.fixed_bias(weights)
    learned = np.flatnonzero(~labels.absent(weights[FOLDS]))  # the other outputs cost no time
    parameters = np.zeros((FOLDS + 1, len(learned), depth + 1), np.float32)  # the bias is last
    decay = np.append(np.full(depth, _WEIGHT_DECAY, np.float32), np.float32(0))
    out_of_fold_logits = np.zeros((count, labels.outputs), np.float32)

    def for_raw_cells() -> tuple[np.ndarray, np.ndarray]:
        kernel = np.zeros((FOLDS + 1, labels.outputs, depth), np.float32)
        kernel[:, learned] = parameters[..., :-1] @ whitener.T
        bias = fixed_bias - kernel @ mean
        bias[:, learned] += parameters[..., -1]
        return kernel, bias

    def loss_gradient() -> np.ndarray:
        """It also fills in the out-of-fold logits."""
        kernel, bias = for_raw_cells()
        kernel = tf.constant(kernel[:, learned].reshape(-1, depth))
        of_kernel = tf.zeros_like(kernel)
        of_bias = np.zeros((len(kernel), 1), np.float32)
        for block in blocks(maps, cells * len(kernel)):
            size = block.stop - block.start
            inputs = tf.cast(maps[block].reshape(-1, depth), tf.float32)
            cell_logits = tf.matmul(kernel, inputs, transpose_b=True)
            pooled, attention = _pool(tf.reshape(cell_logits, [len(kernel), size, cells]))
            logits = np.repeat(bias[..., None], size, -1)
            logits[:, learned] += pooled.reshape(FOLDS + 1, -1, size)
            out_of_fold_logits[block] = logits[labels.folds[block], :, np.arange(size)]
            by_logit = labels.training_loss(block, logits, weights[:, block]).gradient[:, learned].reshape(-1, size)
            by_cell_logit = tf.reshape(attention * by_logit[..., None], cell_logits.shape)
            of_kernel += tf.matmul(by_cell_logit, inputs)
            of_bias += by_logit.sum(1, keepdims=True)
        return np.hstack([(of_kernel.numpy() - of_bias * mean) @ whitener, of_bias]).reshape(parameters.shape)

    adam = _Adam()
    for step in range(1, STEPS + 1):
        decay_warm_up = min(1.0, 2 * step / STEPS) ** 2  # at full strength, it would hold a rare cell's weights at 0
        direction = adam.direction(loss_gradient() + decay_warm_up * decay * parameters, step)
        rate = _LEARNING_RATE / depth**0.5 * (1 - step / STEPS)  # it falls to 0, so that the last logits are final
        parameters -= rate * direction
        advance(1)

    kernel, bias = for_raw_cells()
    return CrossValidatedHead(Linear(kernel[FOLDS].T, bias[FOLDS]), Linear(kernel[0].T, bias[0]), out_of_fold_logits)


def _pool(cell_logits: tf.Tensor) -> tuple[np.ndarray, tf.Tensor]:
    """`logsumexp_pool` over the last axis, and its derivative, which is the softmax. They share one exponential."""
    attention = tf.nn.softmax(cell_logits)
    pooled = tf.reduce_max(cell_logits, -1) - tf.math.log(tf.reduce_max(attention, -1) * cell_logits.shape[-1])
    return pooled.numpy(), attention


def _sample_of_cells(maps: Rows) -> np.ndarray:
    rows = evenly_spaced(len(maps), _WHITENED_BY)
    return np.concatenate([maps[row : row + 1][0, ::5].astype(np.float32) for row in rows])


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
