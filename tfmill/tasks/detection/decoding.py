"""From the detector's dense outputs to a list of boxes, in operations that ONNX and TFLite have, and without a loop."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfmill.models.dense.pyramid import STRIDE
from tfmill.tasks.detection.network import DenseOutputs

COLUMNS = 7  # left, top, right, bottom, score, class id, and 1 if the score reaches the threshold
_LOWEST_SCORE = 0.005
_OFF_PEAK = 0.1  # what a score counts for among the best, where a neighbouring place has a higher one
_SAME_OBJECT = 0.5  # the IoU above which a box suppresses a lower one of its class
_VOTING = 0.6  # the IoU above which it is averaged with it
_ROUNDS = 8  # of suppression


def candidates(outputs: DenseOutputs, size: Sequence[int], most: int, threshold: float) -> tf.Tensor:
    """The best boxes, after non-maximum suppression and box voting (Gidaris and Komodakis, 2015).

    Args:
        outputs: Of a batch.
        size: The height and width of its images, at whose edges the boxes end.
        most: How many boxes of an image go into suppression.
        threshold: The score from which a box is a detection.

    Returns:
        Batch x rows x `COLUMNS`, by falling score. Rows of zeros fill it up.
    """
    _, rows, columns, classes = outputs.logits.shape
    scores, positions = _best(outputs.logits, min(most, rows * columns * classes))
    places = positions // classes
    class_ids = tf.cast(positions - places * classes, tf.float32)

    x, y = np.meshgrid(*((np.arange(side, dtype=np.float32) + 0.5) * STRIDE for side in (columns, rows)))
    dense_boxes = np.stack([x, y, x, y], -1) + outputs.distances * [-1.0, -1.0, 1.0, 1.0]
    boxes = _gathered(tf.reshape(dense_boxes, [-1, rows * columns, 4]), places)
    boxes = tf.minimum(tf.nn.relu(boxes), [float(size[1]), float(size[0])] * 2)

    overlaps = _iou(boxes) * tf.cast(tf.equal(class_ids[:, :, None], class_ids[:, None]), tf.float32)
    votes = overlaps * tf.cast(overlaps > _VOTING, tf.float32) * scores[:, None]
    boxes = tf.matmul(votes, boxes) / tf.maximum(tf.reduce_sum(votes, 2, keepdims=True), 1e-12)
    has_area = (boxes[..., 2] > boxes[..., 0]) & (boxes[..., 3] > boxes[..., 1])
    is_detected = tf.cast(scores >= threshold, tf.float32)
    table = tf.concat([boxes, tf.stack([scores, class_ids, is_detected], -1)], -1)
    return without(table, _is_suppressed(overlaps) | (scores < _LOWEST_SCORE) | ~has_area)


def without(table: tf.Tensor, is_dropped: tf.Tensor) -> tf.Tensor:
    """Candidates with some rows made zero, and moved to the end."""
    table *= 1 - tf.cast(is_dropped, tf.float32)[..., None]
    return _gathered(table, tf.math.top_k(table[..., 4], table.shape[1] or tf.shape(table)[1]).indices)


def _best(logits: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The scores, falling, and their positions in the flattened logits.

    An object has dozens of high scores. Each peak goes before them, so that they crowd out no other object.
    """
    flat_shape = [-1, math.prod(logits.shape[1:])]
    is_peak = tf.cast(logits >= tf.nn.max_pool2d(logits, 3, 1, "SAME"), tf.float32)
    scores = tf.reshape(tf.sigmoid(logits), flat_shape)
    positions = tf.math.top_k(scores * tf.reshape(tf.maximum(is_peak, _OFF_PEAK), flat_shape), count).indices
    best_scores, order = tf.math.top_k(_gathered(scores[..., None], positions)[..., 0], count)
    return best_scores, _gathered(positions[..., None], order)[..., 0]


def _iou(boxes: tf.Tensor) -> tf.Tensor:
    """Of each box with each other of its image."""
    left, top, right, bottom = tf.unstack(boxes, 4, -1)

    def overlaps(starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(tf.minimum(ends[:, :, None], ends[:, None]) - tf.maximum(starts[:, :, None], starts[:, None]))

    intersections = overlaps(left, right) * overlaps(top, bottom)
    areas = (right - left) * (bottom - top)
    return intersections / tf.maximum(areas[:, :, None] + areas[:, None] - intersections, 1e-6)


def _is_suppressed(overlaps: tf.Tensor) -> tf.Tensor:
    """For each box, whether an earlier one suppresses it, by Cluster-NMS (Zheng et al., 2021).

    A box that is suppressed suppresses no other in the next round. That gives what the usual greedy method does,
    unless more boxes than there are rounds overlap in a chain.
    """
    ranks = tf.cumsum(overlaps[:, 0] + 1, 1)  # from a constant, a converter would store the whole matrix below
    suppresses = tf.cast((overlaps > _SAME_OBJECT) & (ranks[:, :, None] < ranks[:, None]), tf.float32)
    suppressors = tf.reduce_sum(suppresses, 1)
    for _ in range(_ROUNDS - 1):
        suppressors = tf.matmul(tf.cast(suppressors < 0.5, tf.float32)[:, None], suppresses)[:, 0]
    return suppressors > 0.5


def _gathered(values: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """Each image's own rows. ONNX's converter has no gather by batch."""
    length = values.shape[1] or tf.shape(values)[1]
    return tf.gather(tf.reshape(values, [-1, values.shape[2]]), rows + length * tf.range(tf.shape(values)[0])[:, None])
