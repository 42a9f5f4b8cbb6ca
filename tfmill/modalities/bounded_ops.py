"""The two ways in which a TensorFlow graph bounds its memory: it refuses an input, or processes it in pieces."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def checked(value: tf.Tensor, condition: tf.Tensor, refusal: str) -> tf.Tensor:
    """Returns `value` behind an assertion, so that no operation can use it before the check has passed.

    Args:
        value: The tensor to guard.
        condition: Booleans, all of which must be true.
        refusal: The message of the `tf.errors.InvalidArgumentError` that the graph raises otherwise.
    """
    assertion = tf.debugging.Assert(tf.reduce_all(condition), [refusal])
    with tf.control_dependencies([assertion]):
        return tf.identity(value)


def in_pieces(function: Callable[[Any], tf.Tensor], values: Any, most: tf.Tensor | int, dtype: tf.DType) -> tf.Tensor:
    """Computes `function(values)` a few rows at a time, and concatenates the results.

    Args:
        function: Is called at least once, even if there are no rows.
        values: A tensor, or a nest of tensors with the same number of rows.
        most: The largest number of rows in a piece. Less than one counts as one.
        dtype: The type that `function` returns.
    """
    piece_rows = tf.maximum(tf.cast(most, tf.int32), 1)
    total_rows = tf.shape(tf.nest.flatten(values)[0])[0]
    piece_count = tf.maximum((total_rows + piece_rows - 1) // piece_rows, 1)

    def has_next_piece(index: tf.Tensor, _: tf.TensorArray) -> tf.Tensor:
        return index < piece_count

    def next_piece(index: tf.Tensor, results: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        piece = tf.nest.map_structure(lambda tensor: tensor[index * piece_rows : (index + 1) * piece_rows], values)
        return index + 1, results.write(index, function(piece))

    empty = tf.TensorArray(dtype, piece_count, infer_shape=False)
    _, results = tf.while_loop(has_next_piece, next_piece, (0, empty), parallel_iterations=1)
    return results.concat()
