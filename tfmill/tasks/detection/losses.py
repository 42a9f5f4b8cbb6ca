"""The detector's loss: GIoU for the boxes, and a quality focal loss for the scores (Li et al., 2020)."""

import tensorflow as tf

from tfmill.tasks.detection.heatmaps import DenseTargets
from tfmill.tasks.detection.network import DenseOutputs

_SCORE_WEIGHT = 4
_BOX_WEIGHT = 2
_BACKGROUND_WEIGHT = 0.2  # of a place, as much as one of an object that has 25 places


def per_image(outputs: DenseOutputs, targets: DenseTargets) -> tf.Tensor:
    """The loss of each image. Their mean is a mean over the batch's objects, so an image without any counts too."""
    distances = outputs.distances - targets.is_open * tf.nn.relu(outputs.distances - targets.distances)
    intersections = _areas(tf.minimum(distances, targets.distances))
    unions = _areas(distances) + _areas(targets.distances) - intersections + 1e-6
    hulls = _areas(tf.maximum(distances, targets.distances)) + 1e-6
    iou = intersections / unions
    box_losses = 1 - iou + (hulls - unions) / hulls

    # A score is to say how good its box is, so that the best boxes rank first.
    qualities = targets.heat * tf.stop_gradient(iou)
    errors = tf.square(qualities - tf.sigmoid(outputs.logits))
    score_losses = errors * tf.nn.sigmoid_cross_entropy_with_logits(qualities, outputs.logits) * targets.is_counted
    # A large object has many places. Weighted by the root of their number, it does not drown the small ones.
    heat = tf.reduce_max(targets.heat, -1, keepdims=True)
    place_weights = tf.where(heat > 0, tf.sqrt(targets.weights / tf.maximum(heat, 1e-6)), _BACKGROUND_WEIGHT)

    of_scores = _sums(score_losses * place_weights) / _typical(heat * place_weights)
    of_boxes = _sums(box_losses * targets.weights) / _typical(targets.weights)
    return _SCORE_WEIGHT * of_scores + _BOX_WEIGHT * of_boxes


def _areas(distances: tf.Tensor) -> tf.Tensor:
    left, top, right, bottom = tf.split(distances, 4, -1)
    return tf.nn.relu(left + right) * tf.nn.relu(top + bottom)


def _sums(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(values, [1, 2, 3])


def _typical(weights: tf.Tensor) -> tf.Tensor:
    """The mean of the images' sums, but as for one object in two images at least."""
    return tf.maximum(tf.reduce_mean(_sums(weights)), 0.5)
