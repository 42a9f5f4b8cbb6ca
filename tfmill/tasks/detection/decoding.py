"""From the detector's dense outputs to a list of boxes, in operations that ONNX and TFLite have, and without a loop."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfmill.tasks.detection.network import STRIDE, DenseOutputs

COLUMNS = 7  # left, top, right, bottom, score, class id, and 1 if the score reaches the threshold
_LOWEST_SCORE = 0.005
SAME_OBJECT = 0.5  # the IoU above which a box suppresses a lower one of its class
_ROUNDS = 3  # of suppression


def candidates(outputs: DenseOutputs, size: Sequence[int], most: int, threshold: float) -> tf.Tensor:
    """The highest peaks of the scores, as in CenterNet (Zhou et al., 2019), after non-maximum suppression.

    Args:
        outputs: Of a batch.
        size: The height and width of its images, at whose edges the boxes end.
        most: How many peaks of an image are looked at.
        threshold: The score from which a box is a detection.

    Returns:
        Batch x rows x `COLUMNS`, by falling score. Rows of zeros fill it up.
    """
    _, rows, columns, classes = outputs.logits.shape
    count = min(most, rows * columns * classes)
    is_peak = outputs.logits >= tf.nn.max_pool2d(outputs.logits, 3, 1, "SAME")
    peaks = tf.reshape(tf.sigmoid(outputs.logits) * tf.cast(is_peak, tf.float32), [-1, rows * columns * classes])
    scores, positions = tf.math.top_k(peaks, count)
    places = positions // classes
    class_ids = tf.cast(positions - places * classes, tf.float32)

    x, y = np.meshgrid(*((np.arange(side, dtype=np.float32) + 0.5) * STRIDE for side in (columns, rows)))
    dense_boxes = np.stack([x, y, x, y], -1) + outputs.distances * [-1.0, -1.0, 1.0, 1.0]
    boxes = _gathered(tf.reshape(dense_boxes, [-1, rows * columns, 4]), places)

    boxes = tf.minimum(tf.nn.relu(boxes), [float(size[1]), float(size[0])] * 2)
    has_area = (boxes[..., 2] > boxes[..., 0]) & (boxes[..., 3] > boxes[..., 1])
    is_detected = tf.cast(scores >= max(threshold, _LOWEST_SCORE), tf.float32)
    table = tf.concat([boxes, tf.stack([scores, class_ids, is_detected], -1)], -1)
    return without(table, (_survivors(boxes, class_ids) < 0.5) | (scores < _LOWEST_SCORE) | ~has_area)


def without(table: tf.Tensor, is_dropped: tf.Tensor) -> tf.Tensor:
    """Candidates with some rows made zero, and moved to the end."""
    table *= 1 - tf.cast(is_dropped, tf.float32)[..., None]
    return _gathered(table, tf.math.top_k(table[..., 4], table.shape[1] or tf.shape(table)[1]).indices)


def _survivors(boxes: tf.Tensor, class_ids: tf.Tensor) -> tf.Tensor:
    """1 for each box that no higher one suppresses, by Cluster-NMS (Zheng et al., 2021).

    A box that is suppressed suppresses no other in the next round. That gives what the usual greedy method does,
    unless more boxes than there are rounds overlap in a chain.
    """
    left, top, right, bottom = tf.unstack(boxes, 4, -1)

    def overlaps(starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(tf.minimum(ends[:, :, None], ends[:, None]) - tf.maximum(starts[:, :, None], starts[:, None]))

    intersections = overlaps(left, right) * overlaps(top, bottom)
    areas = (right - left) * (bottom - top)
    is_near = (1 + SAME_OBJECT) * intersections > SAME_OBJECT * (areas[:, :, None] + areas[:, None])
    ranks = tf.cumsum(tf.ones_like(class_ids) + 0 * class_ids, 1)  # a constant would be stored in the file, squared
    is_rival = tf.equal(class_ids[:, :, None], class_ids[:, None]) & (ranks[:, :, None] < ranks[:, None])
    suppresses = tf.cast(is_near & is_rival, tf.float32)
    is_kept = tf.ones_like(class_ids)
    for _ in range(_ROUNDS):
        is_kept = tf.cast(tf.matmul(is_kept[:, None], suppresses)[:, 0] < 0.5, tf.float32)
    return is_kept


def _gathered(values: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """Each image's own rows. ONNX's converter has no gather by batch."""
    length = values.shape[1] or tf.shape(values)[1]
    return tf.gather(tf.reshape(values, [-1, values.shape[2]]), rows + length * tf.range(tf.shape(values)[0])[:, None])
