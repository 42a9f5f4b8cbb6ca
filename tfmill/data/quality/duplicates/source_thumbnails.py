"""Thumbnails of images as they were decoded, before they were fitted to a record.

Near-duplicates are searched among these, so that the stored size, channels and fit, which the model decides, do not
change the split. They lie in one file beside the shards. It holds an entry for each distinct image, sorted by digest.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tfmill.io import files
from tfmill.modalities.thumbnails import SIDE, Thumbnails

_ENTRY = np.dtype([("digest", "<i8"), ("thumbnail", np.uint8, (SIDE, SIDE))])
_ENTRIES_AT_ONCE = 4096


def serialize(thumbnail_by_digest: Mapping[int, np.ndarray]) -> bytes:
    """Returns entries that can be appended to a file."""
    return np.array(list(thumbnail_by_digest.items()), _ENTRY).tobytes()


class SourceThumbnails:
    """The entries of some files, in any order, which are read from disk as they are needed."""

    def __init__(self, sources: Sequence[Path]) -> None:
        filled = [file for file in sources if file.exists() and file.stat().st_size]
        self._parts = [np.memmap(files.local_path(file), _ENTRY, "r") for file in filled]
        self._starts = np.cumsum([0, *map(len, self._parts)])
        all_digests = np.concatenate([np.zeros(0, np.int64), *(part["digest"] for part in self._parts)])
        self._digests, self._positions = np.unique(all_digests, return_index=True)

    def has(self, digests: np.ndarray) -> np.ndarray:
        """Returns which of these digests have a thumbnail. Audio and tiny images have none."""
        return np.searchsorted(self._digests, digests, "right") > np.searchsorted(self._digests, digests)

    def read(self, digests: np.ndarray) -> Thumbnails:
        """Returns the thumbnails of these digests, which must all have one."""
        positions = self._positions[np.searchsorted(self._digests, digests)]
        part_of = np.searchsorted(self._starts, positions, "right") - 1
        thumbnails = np.empty((len(digests), SIDE, SIDE), np.uint8)
        for number in np.unique(part_of):
            in_part = part_of == number
            thumbnails[in_part] = self._parts[number]["thumbnail"][positions[in_part] - self._starts[number]]
        return thumbnails

    def write(self, digests: np.ndarray, file: Path) -> None:
        """Writes the entries of these digests to one file."""
        kept = np.intersect1d(self._digests, digests)
        with file.open("wb") as stream:
            for start in range(0, len(kept), _ENTRIES_AT_ONCE):
                batch = kept[start : start + _ENTRIES_AT_ONCE]
                entries = np.empty(len(batch), _ENTRY)
                entries["digest"] = batch
                entries["thumbnail"] = self.read(batch)
                stream.write(entries.tobytes())
