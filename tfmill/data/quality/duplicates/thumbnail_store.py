"""Keeps the thumbnails of a data set on disk, so that their number is not limited by memory."""

import contextlib
import tempfile
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tfmill.data.quality.duplicates.source_thumbnails import SourceThumbnails
from tfmill.data.record_spec import AnySpec
from tfmill.io import files
from tfmill.modalities.thumbnails import SIDE, Thumbnails
from tfmill.store.records import Examples

_BATCH_EXAMPLES = 2000
_BATCH_BYTES = 2**23


def batches(examples: Examples, spec: AnySpec) -> Iterator[Thumbnails]:
    """Yields the thumbnails of the examples' records in order, a batch at a time."""
    for batch in examples.batches(_BATCH_EXAMPLES, _BATCH_BYTES):
        yield spec.input.thumbnails(batch.read())


def searchable(examples: Examples, spec: AnySpec) -> NDArray[np.bool_]:
    """Returns which examples have the detail to tell a near-duplicate from a look-alike."""
    sources = _source_thumbnails(examples)
    if sources:
        return sources.has(examples.column("digest"))
    return np.full(len(examples), spec.input.has_near_duplicates())


@contextlib.contextmanager
def memory_mapped(examples: Examples, spec: AnySpec) -> Iterator[Thumbnails]:
    """Provides the examples' thumbnails as one array, in a temporary file that lasts for the block.

    They show the images as they were decoded, or where the conversion kept no such thumbnail, as they are stored.
    """
    with tempfile.TemporaryFile() as scratch:
        for thumbnails in _source_batches(examples, spec):
            scratch.write(thumbnails.tobytes())
        scratch.flush()
        yield np.asarray(np.memmap(scratch, np.uint8, "r", shape=(len(examples), SIDE, SIDE)))


def _source_batches(examples: Examples, spec: AnySpec) -> Iterator[Thumbnails]:
    sources = _source_thumbnails(examples) or SourceThumbnails([])
    for batch in examples.batches(_BATCH_EXAMPLES, _BATCH_BYTES):
        digests = batch.column("digest")
        has_source = sources.has(digests)
        thumbnails = np.empty((len(batch), SIDE, SIDE), np.uint8)
        thumbnails[has_source] = sources.read(digests[has_source])
        thumbnails[~has_source] = spec.input.thumbnails(batch.read(np.flatnonzero(~has_source)))
        yield thumbnails


def _source_thumbnails(examples: Examples) -> SourceThumbnails | None:
    """Records from `tfmill convert` or from an earlier release have none."""
    if not examples.thumbnail_file or not files.path(examples.thumbnail_file).exists():
        return None
    return SourceThumbnails([files.path(examples.thumbnail_file)])
