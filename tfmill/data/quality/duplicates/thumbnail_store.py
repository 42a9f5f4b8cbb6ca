"""Keeps the thumbnails of a data set on disk, so that their number is not limited by memory."""

import contextlib
import tempfile
from collections.abc import Iterator

import numpy as np

from tfmill.base import events
from tfmill.data.record_spec import AnySpec
from tfmill.modalities.thumbnails import SIDE, Thumbnails
from tfmill.store.records import Examples

_BATCH_EXAMPLES = 2000
_BATCH_BYTES = 2**23


def batches(examples: Examples, spec: AnySpec) -> Iterator[Thumbnails]:
    """Yields the examples' thumbnails in order, a batch at a time."""
    for batch in examples.batches(_BATCH_EXAMPLES, _BATCH_BYTES):
        yield spec.input.thumbnails(batch.read())


@contextlib.contextmanager
def memory_mapped(examples: Examples, spec: AnySpec) -> Iterator[Thumbnails]:
    """Provides the examples' thumbnails as one array, in a temporary file that lasts for the block."""
    with tempfile.TemporaryFile() as scratch:
        with events.listener().progress("Looking at the images", len(examples)) as advance:
            for thumbnails in batches(examples, spec):
                scratch.write(thumbnails.tobytes())
                advance(len(thumbnails))
        scratch.flush()
        yield np.asarray(np.memmap(scratch, np.uint8, "r", shape=(len(examples), SIDE, SIDE)))
