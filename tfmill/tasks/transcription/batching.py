"""Batches of sequences that vary in length, for any tf.data user."""

from collections.abc import Sequence

import tensorflow as tf


def dense_to_sparse(labels: tf.Tensor, end_token: int) -> tf.SparseTensor:
    labels = tf.convert_to_tensor(labels)
    before_the_end = tf.cumsum(tf.cast(labels == end_token, tf.int32), axis=-1) == 0
    indices = tf.where(before_the_end)
    return tf.SparseTensor(indices, tf.gather_nd(labels, indices), tf.shape(labels, tf.int64))


def padded_batches(
    dataset: tf.data.Dataset, batch_size: int, end_token: int, boundaries: Sequence[int] | None
) -> tf.data.Dataset:
    def measured(features: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, ...]:
        message = "A label equals the end token, and would cut its sequence short."
        with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(labels != end_token), [message])]):
            return features, tf.shape(features)[0], tf.identity(labels)

    features, labels = dataset.element_spec
    boundaries = sorted({round(8 * 1.3**n) for n in range(50)}) if boundaries is None else list(boundaries)
    batches = dataset.map(measured).bucket_by_sequence_length(
        lambda features, length, labels: length,
        boundaries,
        [batch_size] * (len(boundaries) + 1),
        padding_values=(tf.zeros([], features.dtype), 0, tf.constant(end_token, labels.dtype)),
    )
    return batches.map(lambda features, lengths, labels: (features, lengths, dense_to_sparse(labels, end_token)))
