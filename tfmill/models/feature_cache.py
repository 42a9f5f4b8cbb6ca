"""A frozen backbone's features, kept in a folder by the content hash of each example.

Each file is a NumPy array with a record for each example, or for each of its frames in turn. It is named after a
hash of its own bytes.
"""

import contextlib
import dataclasses
import functools
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from tfmill.io import files
from tfmill.models.engine.contract import FeatureArrays
from tfmill.models.rows import Rows

_LARGEST = 6e4  # of what float16 holds
_SMALL_BYTES = 2**26  # up to which features are simply read into memory


class StoredFeatures(NamedTuple):
    """Of several examples, in float16."""

    pooled: Rows  # examples x width
    maps: Rows  # examples x cells x depth; without cells where the maps are not kept


class _File(NamedTuple):
    location: str
    header_bytes: int
    record: np.dtype
    digests: np.ndarray


def write(folder: Path, digests: np.ndarray, features: FeatureArrays) -> None:
    """Adds a file. Any number of processes may do so at once."""
    _, rows, columns, depth = features.maps.shape
    fields = [("digest", "<i8"), ("pooled", "<f2", features.pooled.shape[1:]), ("maps", "<f2", (rows * columns, depth))]
    records = np.empty(len(digests), fields)
    records["digest"] = digests
    for name, values in features._asdict().items():
        records[name] = values.clip(-_LARGEST, _LARGEST).reshape(records[name].shape)
    content = io.BytesIO()
    np.save(content, records)
    with files.atomic_write(folder / _name(content.getvalue())) as partial:
        partial.write_bytes(content.getvalue())


class FeatureCache:
    """Knows which file holds which example's features. It removes the files that are damaged.

    Args:
        folder: Belongs to one backbone and one way of looking.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: dict[str, _File] = {}

    def __len__(self) -> int:
        return len(np.unique(self._digests()))

    def refresh(self) -> None:
        """Takes note of the files that were written since the last time."""
        new_files = [
            file for file in sorted(self.folder.glob("[0-9a-f]*.npy"), key=str) if file.name not in self._files
        ]
        for file, described in zip(new_files, files.map_concurrently(_describe, new_files, self.folder), strict=True):
            if described:
                self._files[file.name] = described
                vars(self).pop("_file_of", None)

    def holds(self, digests: np.ndarray) -> np.ndarray:
        return np.isin(digests, self._digests())

    def keep_only(self, digests: np.ndarray) -> None:
        """Removes the files that hold none of these examples."""
        wanted = np.unique(digests)
        for name, file in list(self._files.items()):
            nearest = np.searchsorted(wanted, file.digests).clip(max=len(wanted) - 1)
            if not (wanted[nearest] == file.digests).any():
                files.remove(self.folder / name)
                del self._files[name]

    def read(self, digests: np.ndarray) -> StoredFeatures:
        """The features of examples that it `holds`, in that order."""
        stored = [file for _, file in sorted(self._files.items())]
        known, first_positions = np.unique(np.concatenate([file.digests for file in stored]), return_index=True)
        positions = first_positions[np.searchsorted(known, digests)]
        starts = np.cumsum([0, *(len(file.digests) for file in stored)])
        numbers = np.searchsorted(starts, positions, "right") - 1
        on_disk = [_RowsOnDisk(stored, numbers, positions - starts[numbers], field) for field in StoredFeatures._fields]
        is_small = len(digests) * stored[0].record.itemsize <= _SMALL_BYTES
        return StoredFeatures(*(rows[:] if is_small else rows for rows in on_disk))

    def sequences(self, digests: np.ndarray) -> list[np.ndarray]:
        """The pooled features in all the records of each of these examples, which it `holds`."""
        return [
            _RowsOnDisk([file], np.zeros_like(rows), rows, "pooled")[:] for file, rows in map(self._rows_of, digests)
        ]

    def _rows_of(self, digest: int) -> tuple[_File, np.ndarray]:
        file = self._file_of[digest]
        return file, np.flatnonzero(file.digests == digest)

    @functools.cached_property
    def _file_of(self) -> dict[int, _File]:
        return {digest: file for file in self._files.values() for digest in np.unique(file.digests).tolist()}

    def _digests(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.int64), *(file.digests for file in self._files.values())])


@dataclasses.dataclass(frozen=True)
class _RowsOnDisk:
    """One field of some records. Mapping the files instead would count their pages as this process's memory."""

    stored: list[_File]
    file_numbers: np.ndarray
    rows_in_file: np.ndarray
    field: str

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.stored[0].record[self.field].shape

    def __len__(self) -> int:
        return len(self.file_numbers)

    def __getitem__(self, rows: slice | np.ndarray, /) -> np.ndarray:
        numbers, rows_in_file = self.file_numbers[rows], self.rows_in_file[rows]
        result = np.empty((len(numbers), *self.shape[1:]), np.float16)
        if not result.size:
            return result
        order = np.lexsort((rows_in_file, numbers))
        is_gap = (np.diff(numbers[order]) != 0) | (np.diff(rows_in_file[order]) != 1)
        with files.Slices() as slices:
            for run in np.split(order, np.flatnonzero(is_gap) + 1):  # of records that follow each other
                file = self.stored[numbers[run[0]]]
                size = file.record.itemsize
                content = slices.read(file.location, file.header_bytes + rows_in_file[run[0]] * size, len(run) * size)
                result[run] = np.frombuffer(content, file.record)[self.field]
        return result


def _name(content: bytes) -> str:
    return f"{xxhash.xxh3_128_hexdigest(content)}.npy"


def _describe(file: Path) -> _File | None:
    with contextlib.suppress(FileNotFoundError):  # another worker has removed it
        content = file.read_bytes()
        if _name(content) == file.name:
            records = np.load(io.BytesIO(content))
            return _File(str(file), len(content) - records.nbytes, records.dtype, records["digest"].copy())
        files.remove(file)
    return None
