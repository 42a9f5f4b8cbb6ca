"""Batches of sequences that vary in length, for any user of tf.data."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

END_TOKEN = -1  # pads labels
_BUCKET_GROWTH = 1.3


def dense_to_sparse(labels: tf.Tensor, end_token: int) -> tf.SparseTensor:
    """Each row of padded labels, up to its first `end_token`."""
    labels = tf.convert_to_tensor(labels)
    is_before_the_end = tf.cumsum(tf.cast(labels == end_token, tf.int32), axis=-1) == 0
    indices = tf.where(is_before_the_end)
    return tf.SparseTensor(indices, tf.gather_nd(labels, indices), tf.shape(labels, tf.int64))


def padded_batches(
    dataset: tf.data.Dataset, batch_size: int, end_token: int, boundaries: Sequence[int] | None
) -> tf.data.Dataset:
    """From (features, labels) to batches of (padded features, their lengths, sparse labels), bucketed by length."""

    def with_length(features: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, ...]:
        message = "A label equals the end token, and would cut its sequence short."
        with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(labels != end_token), [message])]):
            return features, tf.shape(features)[0], tf.identity(labels)

    if boundaries is None:
        boundaries = sorted({round(8 * _BUCKET_GROWTH**power) for power in range(50)})
    feature_spec, label_spec = dataset.element_spec
    batches = dataset.map(with_length).bucket_by_sequence_length(
        lambda features, length, labels: length,
        list(boundaries),
        [batch_size] * (len(boundaries) + 1),
        padding_values=(tf.zeros([], feature_spec.dtype), 0, tf.constant(end_token, label_spec.dtype)),
    )
    return batches.map(lambda features, lengths, labels: (features, lengths, dense_to_sparse(labels, end_token)))


def padded_stack(sequences: Sequence[np.ndarray], padding: int) -> np.ndarray:
    """Stacks arrays, each padded at its end to the length of the longest."""
    longest = max(1, *map(len, sequences))
    stacked = np.full((len(sequences), longest, *sequences[0].shape[1:]), padding, sequences[0].dtype)
    for row, sequence in zip(stacked, sequences, strict=True):
        row[: len(sequence)] = sequence
    return stacked
