"""Keras's private names that training and saving need. Keras 3.15 has no public way to any of them."""

from typing import Any

import keras
import tensorflow as tf


def logits_behind(probabilities: tf.Tensor) -> tf.Tensor | None:
    """What went into the softmax or sigmoid that gave this tensor, which Keras keeps for its own losses."""
    return getattr(probabilities, "_keras_logits", None)


def track_variable(layer: keras.Layer, variable: keras.Variable) -> None:
    """Makes an existing variable one of a layer's weights."""
    layer._track_variable(variable)


def variable_index(optimizer: keras.Optimizer, variable: Any) -> int:
    """Where a variable's slots lie in an optimizer's lists."""
    return int(optimizer._get_variable_index(variable))


def first_moment(adam: keras.optimizers.Adam, variable: Any) -> keras.Variable:
    """Adam's running mean of a variable's gradients."""
    return adam._momentums[variable_index(adam, variable)]


def has_schedule(optimizer: keras.Optimizer) -> bool:
    """Whether its learning rate follows a Keras schedule. The public property gives only the current value."""
    return isinstance(optimizer._learning_rate, keras.optimizers.schedules.LearningRateSchedule)


def attach_function(archive: keras.export.ExportArchive, name: str, function: Any) -> None:
    """Adds a tf.function to a SavedModel as an attribute that is no signature."""
    setattr(archive._tf_trackable, name, function)
