"""The losses of segmentation, which the size of a class sways little."""

import tensorflow as tf

_DICE_SMOOTHING = 32  # pixels, which the ratio gets on both sides, so that a patch without the class has a loss too


def per_image(logits: tf.Tensor, mask: tf.Tensor, with_dice: bool) -> tf.Tensor:
    """The cross-entropy of each image, and `with_dice`, its soft Dice loss too."""
    # With the classes first, a sum over them is a sum of whole planes, which a CPU does far more quickly.
    logits = tf.transpose(tf.cast(logits, tf.float32), [3, 0, 1, 2])
    targets = tf.one_hot(tf.cast(mask, tf.int32), logits.shape[0], axis=0)  # all zero where a pixel is ignored
    is_counted = tf.reduce_sum(targets, 0)
    log_probabilities = logits - tf.reduce_logsumexp(logits, 0)
    pixel_count = tf.maximum(tf.reduce_sum(is_counted, [1, 2]), 1)
    crossentropy = -tf.reduce_sum(targets * log_probabilities, [0, 2, 3]) / pixel_count
    if not with_dice:
        return crossentropy
    probabilities = tf.exp(log_probabilities) * is_counted
    intersection = tf.reduce_sum(probabilities * targets, [2, 3])
    total = tf.reduce_sum(probabilities + targets, [2, 3])
    dice = (2 * intersection + _DICE_SMOOTHING) / (total + _DICE_SMOOTHING)
    return crossentropy + tf.reduce_mean(1 - dice, 0)
