"""The thumbnails of a data set, kept on disk."""

import contextlib
import tempfile
from collections.abc import Iterator

import numpy as np

from tfmill.base import events
from tfmill.data.record_spec import AnySpec
from tfmill.modalities.thumbnails import SIDE, Thumbnails
from tfmill.store.records import Examples


@contextlib.contextmanager
def of(examples: Examples, layout: AnySpec) -> Iterator[Thumbnails]:
    with tempfile.TemporaryFile() as scratch:
        with events.listener().progress("Looking at the images", len(examples)) as advance:
            for batch in examples.batches(2000, 2**23):
                thumbnails = layout.input.thumbnails(batch.read())
                assert thumbnails is not None
                scratch.write(thumbnails.tobytes())
                advance(len(batch))
        scratch.flush()
        yield np.asarray(np.memmap(scratch, np.uint8, "r", shape=(len(examples), SIDE, SIDE)))
