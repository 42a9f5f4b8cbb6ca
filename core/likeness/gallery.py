"""The thumbnails of a data set, kept on disk."""

import contextlib
import tempfile
from collections.abc import Iterator

import numpy as np

from tfmill.core.base import events
from tfmill.core.formats.records import Examples
from tfmill.core.formats.thumbnails import SIDE, Thumbnails
from tfmill.core.tasks.layout import Layout


@contextlib.contextmanager
def of(examples: Examples, layout: Layout) -> Iterator[Thumbnails]:
    with tempfile.TemporaryFile() as scratch:
        with events.listener().progress("Looking at the pictures", len(examples)) as advance:
            for batch in examples.batches(2000, 2**23):
                thumbnails = layout.thumbnails(batch.read())
                assert thumbnails is not None
                scratch.write(thumbnails.tobytes())
                advance(len(batch))
        scratch.flush()
        yield np.asarray(np.memmap(scratch, np.uint8, "r", shape=(len(examples), SIDE, SIDE)))
