"""From a classifier's logits to its probabilities: the threshold, the temperature and the weight of the other views."""

import math
from typing import Any

import tensorflow as tf

from tfmill.models.view_averaging import ViewWeight
from tfmill.store.postprocess_params import PostprocessParams


def with_threshold(logits: Any, params: PostprocessParams) -> Any:
    """Shifts the logits of two classes so that a tuned threshold lies at one half, and the larger probability wins."""
    if params.threshold is None:
        return logits
    return logits - [0.0, math.log(params.threshold / (1 - params.threshold))]


def probabilities(logits: tf.Tensor, params: PostprocessParams) -> tf.Tensor:
    return tf.nn.softmax(with_threshold(logits, params) / params.temperature)


def confidence(logits: tf.Tensor, params: PostprocessParams) -> tf.Tensor:
    """The probability of the predicted class before calibration, as a column."""
    return tf.reduce_max(tf.nn.softmax(with_threshold(logits, params)), 1, keepdims=True)


def view_weight(params: PostprocessParams) -> ViewWeight | None:
    """The other views fade out between two confidences, so that a rounding error cannot make a prediction jump."""
    if not params.views_fade:
        return None
    low, high = params.views_fade
    return lambda logits: tf.minimum(tf.nn.relu((high - confidence(logits, params)) / (high - low)), 1.0)
