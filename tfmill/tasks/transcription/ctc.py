"""The loss of connectionist temporal classification (Graves et al., 2006). The last symbol is the blank."""

import tensorflow as tf

from tfmill.modalities.audio.padded_batching import END_TOKEN, dense_to_sparse

_NEVER = -1e30  # as a log-probability; minus infinity would give NaN gradients


def loss(logits: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor, dense: bool = False) -> tf.Tensor:
    """Each clip's loss for each of its characters, or for each frame if its transcript is empty.

    Args:
        logits: Batch x frames x symbols.
        lengths: Each clip's frames.
        labels: Character ids, padded with `END_TOKEN`.
        dense: Whether to do without sparse tensors, which XLA lacks.
    """
    logits = tf.cast(logits, tf.float32)
    label_lengths = tf.reduce_sum(tf.cast(labels != END_TOKEN, tf.int32), 1)
    losses = (_forward_algorithm if dense else _sparse_kernel)(logits, lengths, labels, label_lengths)
    return losses / tf.cast(tf.where(label_lengths > 0, label_lengths, tf.maximum(lengths, 1)), tf.float32)


def _sparse_kernel(logits: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor, label_lengths: tf.Tensor) -> tf.Tensor:
    """TensorFlow's refuses an empty transcript. Its loss is that of the one path that has only blanks."""
    sparse = dense_to_sparse(tf.concat([tf.maximum(labels[:, :1], 0), labels[:, 1:]], 1), END_TOKEN)
    losses = tf.nn.ctc_loss(sparse, logits, None, lengths, logits_time_major=False, blank_index=logits.shape[-1] - 1)
    blanks = tf.nn.log_softmax(logits)[..., -1] * tf.sequence_mask(lengths, tf.shape(logits)[1], tf.float32)
    return tf.where(label_lengths > 0, losses, -tf.reduce_sum(blanks, 1))


def _forward_algorithm(logits: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor, label_lengths: tf.Tensor) -> tf.Tensor:
    """The states are a transcript's characters, with a blank before and after each.

    A state is reached from itself or from one of the two before it, so the work is frames times characters.
    TensorFlow's dense loss multiplies by a matrix of all pairs of states, which grows with the cube of the length.
    """
    symbols = logits.shape[-1]
    blank = symbols - 1
    interleaved = tf.reshape(tf.stack([tf.fill(tf.shape(labels), blank), labels], 2), [tf.shape(labels)[0], -1])
    states = tf.pad(interleaved, [[0, 0], [0, 1]], constant_values=blank)
    may_skip = states != _shifted(states, 2, blank)  # a blank, between two different characters
    emissions = tf.gather(tf.nn.log_softmax(logits), tf.maximum(states, 0), axis=2, batch_dims=1)
    is_in_clip = tf.sequence_mask(lengths, tf.shape(logits)[1])

    def advance(alpha: tf.Tensor, frame: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        emission, counts = frame
        sources = [alpha, _shifted(alpha, 1, _NEVER), tf.where(may_skip, _shifted(alpha, 2, _NEVER), _NEVER)]
        return tf.where(counts[:, None], tf.reduce_logsumexp(tf.stack(sources), 0) + emission, alpha)

    positions = tf.range(tf.shape(states)[1]) + tf.zeros_like(states)
    frames = (tf.transpose(emissions, [1, 0, 2]), tf.transpose(is_in_clip))
    alpha = tf.foldl(advance, frames, tf.where(positions == 0, 0.0, _NEVER))
    last = 2 * label_lengths[:, None]
    return -tf.reduce_logsumexp(tf.where((positions == last) | (positions == last - 1), alpha, _NEVER), 1)


def _shifted(values: tf.Tensor, steps: int, filler: float) -> tf.Tensor:
    return tf.pad(values, [[0, 0], [steps, 0]], constant_values=filler)[:, :-steps]
