"""From logits to masks. The logits are enlarged to the image's own size before a class is chosen."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfmill.base import limits
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.bounded_ops import checked
from tfmill.modalities.image import mask_codec

TOO_LARGE = f"a mask can have at most {limits.SERVED_PIXELS:,} pixels"


def from_logits(logits: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """The best class of each pixel. It takes a class at a time, so a large photo needs no more memory with many."""
    is_allowed = tf.reduce_prod(tf.cast(size, tf.float64)) <= limits.SERVED_PIXELS
    size = tf.cast(checked(size, is_allowed, TOO_LARGE), tf.int32)

    def enlarged(class_id: tf.Tensor) -> tf.Tensor:
        return tf.image.resize(logits[:, :, class_id, None], size)[..., 0]

    def next_class(class_id: tf.Tensor, best: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, ...]:
        plane = enlarged(class_id)
        return class_id + 1, tf.maximum(best, plane), tf.where(plane > best, tf.cast(class_id, tf.uint8), mask)

    first = enlarged(tf.constant(0))
    any_size = tf.TensorShape([None, None])
    _, _, mask = tf.while_loop(
        lambda class_id, *_: class_id < tf.shape(logits)[2],
        next_class,
        (1, first, tf.zeros_like(first, tf.uint8)),
        shape_invariants=(tf.TensorShape([]), any_size, any_size),
        parallel_iterations=1,
    )
    return mask


def in_outputs(outputs: Outputs, row: int, size: Sequence[int]) -> mask_codec.Ids:
    """One example's mask from a signature's outputs. An exported file gives only the logits."""
    if "mask_bytes" in outputs:
        return mask_codec.decode(outputs["mask_bytes"][row])
    return np.asarray(_graph()(outputs["logits"][row], np.array(size, np.int32)))


@functools.cache
def _graph() -> Any:
    specs = [tf.TensorSpec([None] * 3), tf.TensorSpec([2], tf.int32)]
    return tf.function(from_logits, input_signature=specs, autograph=False).get_concrete_function()
