"""Inputs of any length as windows of one size, which a network sees one by one."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import tensorflow as tf

from tfmill.modalities.bounded_ops import in_pieces

_VALUES_AT_ONCE = 2**20


class Windows(NamedTuple):
    """All the windows of a batch of examples. No example is padded to another's length.

    Attributes:
        values: A row for each window.
        owners: For each window, the position of its example in the batch, in rising order.
        examples: The size of the batch. Each example has at least one window.
    """

    values: tf.Tensor
    owners: tf.Tensor
    examples: tf.Tensor

    @classmethod
    def from_counts(cls, values: tf.Tensor, counts: tf.Tensor) -> Self:
        """From the windows in order, and how many each example has."""
        examples = tf.size(counts)
        return cls(values, tf.repeat(tf.range(examples), counts), examples)

    def map(self, function: Callable[[tf.Tensor], tf.Tensor]) -> Self:
        """Turns the values into other floats a few windows at a time, which bounds the function's memory."""
        shapes = []

        def one_piece(values: tf.Tensor) -> tf.Tensor:
            result = tf.cast(function(values), tf.float32)
            shapes.append(result.shape[1:])  # which the loop forgets
            return result

        at_once = _VALUES_AT_ONCE // math.prod(self.values.shape[1:])
        results = in_pieces(one_piece, self.values, at_once, tf.float32)
        return self._replace(values=tf.ensure_shape(results, [None, *shapes[0]]))


Values: TypeAlias = tf.Tensor | Windows  # of a batch of examples


def rows(values: Values) -> tf.Tensor:
    """Returns a row for each window, where an example of a fixed size is one."""
    return values.values if isinstance(values, Windows) else values


def aligned(batches: Sequence[Windows], few_shapes: bool) -> list[Windows]:
    """Repeats windows until batches of one size have the same owners, so that they can be blended row by row.

    Args:
        batches: Their values are at hand, outside a graph.
        few_shapes: Whether to round the number of windows up, so that XLA has few shapes to compile.
    """
    own_counts = [np.bincount(batch.owners) for batch in batches]
    counts = np.max(own_counts, 0)
    if few_shapes and counts.max() > 1:
        multiple = 1 << max(0, int(counts.sum()).bit_length() - 3)  # four sizes to an octave
        counts += np.bincount(np.arange(-counts.sum() % multiple) % len(counts), minlength=len(counts))
    with tf.device("/CPU:0"):
        return [_repeated(batch, own, counts) for batch, own in zip(batches, own_counts, strict=True)]


def _repeated(batch: Windows, counts: np.ndarray, wanted: np.ndarray) -> Windows:
    if np.array_equal(counts, wanted):
        return batch
    starts = np.cumsum(counts) - counts
    taken = [start + np.arange(total) % count for start, count, total in zip(starts, counts, wanted, strict=True)]
    return Windows.from_counts(tf.gather(batch.values, np.concatenate(taken)), wanted)
