"""Connectionist temporal classification (Graves et al., 2006). The last symbol is the blank."""

import tensorflow as tf

from tfmill.modalities.audio.padded_batching import END_TOKEN, dense_to_sparse


def loss(logits: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor, dense: bool = False) -> tf.Tensor:
    """Each clip's loss for each of its characters.

    Args:
        logits: Batch x frames x symbols.
        lengths: Each clip's frames.
        labels: Character ids, padded with `END_TOKEN`.
        dense: Whether to do without sparse tensors, which XLA lacks. That is much slower.
    """
    label_lengths = tf.reduce_sum(tf.cast(labels != END_TOKEN, tf.int32), 1)
    losses = tf.nn.ctc_loss(
        tf.maximum(labels, 0) if dense else dense_to_sparse(labels, END_TOKEN),
        tf.cast(logits, tf.float32),
        label_lengths,
        lengths,
        logits_time_major=False,
        blank_index=logits.shape[-1] - 1,
    )
    return losses / tf.cast(tf.maximum(label_lengths, 1), tf.float32)


def greedy_decode(logits: tf.Tensor, lengths: tf.Tensor, alphabet: str) -> tf.Tensor:
    """Each clip's text: the best symbol of each frame, with repeats merged and blanks dropped."""
    best = tf.argmax(logits, -1)
    is_new = best != tf.pad(best, [[0, 0], [1, 0]], constant_values=-1)[:, :-1]
    is_kept = is_new & tf.sequence_mask(lengths, tf.shape(best)[1])
    characters = tf.where(is_kept, tf.gather(tf.constant([*alphabet, ""]), best), "")
    return tf.strings.strip(tf.strings.regex_replace(tf.strings.reduce_join(characters, 1), " +", " "))
