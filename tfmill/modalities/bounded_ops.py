"""The two ways in which a graph bounds its memory: it refuses an input, or takes it piece by piece."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def checked(value: tf.Tensor, condition: tf.Tensor, refusal: str) -> tf.Tensor:
    """`value`, which nothing can use before the condition is found to hold."""
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(condition), [refusal])]):
        return tf.identity(value)


def in_pieces(function: Callable[[Any], tf.Tensor], values: Any, most: tf.Tensor | int, dtype: tf.DType) -> tf.Tensor:
    """`function(values)`, on at most that many rows at a time, and at least one. `values` may nest tensors."""
    rows = tf.maximum(tf.cast(most, tf.int32), 1)
    count = tf.maximum((tf.shape(tf.nest.flatten(values)[0])[0] + rows - 1) // rows, 1)

    def next_piece(index: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        piece = tf.nest.map_structure(lambda one: one[index * rows : (index + 1) * rows], values)
        return index + 1, done.write(index, function(piece))

    empty = tf.TensorArray(dtype, count, infer_shape=False)
    return tf.while_loop(lambda index, _: index < count, next_piece, (0, empty), parallel_iterations=1)[1].concat()
