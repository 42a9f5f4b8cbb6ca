"""What later steps need to know of each record, so that they need not read the records again.

Conversion computes it while the pixels are at hand, and keeps it in columns of the index, which follow a record into
later conversions. Records of an earlier release lack these columns, so each reader here has an answer for them too.
"""

import hashlib
from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from tfmill.data.quality.duplicates import thumbnail_store
from tfmill.data.record_spec import AnySpec
from tfmill.modalities.power_sums import PowerSums
from tfmill.modalities.thumbnails import SIDE, Thumbnails
from tfmill.store.records import Examples

OUTLINE = "summary:outline"  # the serialized record, with its features of bytes emptied
_LENGTH_OF = "summary:length:"  # comes before the name of such a feature
_PERCEPTUAL_HASH = "summary:perceptual_hash"
_LEVELS = "summary:levels"
_POWER_SUMS = "summary:power_sums"

_FREQUENCIES = 16  # along each axis of a perceptual hash
_COSINES = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(SIDE) + 0.5) / SIDE).astype(np.float32)
NO_HASHES = np.zeros((0, _FREQUENCIES**2 // 8), np.uint8)


def of_inputs(thumbnails: Thumbnails, sums: PowerSums | None) -> list[dict[str, bytes]]:
    """Returns the index's columns for each of some records, given what `InputSpec` makes of their inputs."""
    columns: dict[str, np.ndarray] = {_PERCEPTUAL_HASH: _hashes_of(thumbnails), _LEVELS: _levels_of(thumbnails)}
    if sums is not None:
        columns[_POWER_SUMS] = sums
    return [{name: values[row].tobytes() for name, values in columns.items()} for row in range(len(thumbnails))]


def outlined(features: Mapping[str, bytes | str | float]) -> tuple[dict[str, bytes | str | float], dict[str, int]]:
    """Returns a record's features with those of bytes emptied, and the index's columns for the lengths of those."""
    lengths = {name: len(value) for name, value in features.items() if isinstance(value, bytes)}
    emptied = {**features, **dict.fromkeys(lengths, b"")}
    return emptied, {_LENGTH_OF + name: length for name, length in lengths.items()}


def emptied_lengths(examples: Examples, names: Collection[str]) -> dict[str, np.ndarray] | None:
    """Returns the lengths of these features, or None unless they are just those that the outlines leave out."""
    columns = examples.table.column_names
    emptied = {column.removeprefix(_LENGTH_OF) for column in columns if column.startswith(_LENGTH_OF)}
    if OUTLINE not in columns or emptied != set(names):
        return None
    return {name: examples.column(_LENGTH_OF + name) for name in names}


def perceptual_hashes(examples: Examples, spec: AnySpec) -> NDArray[np.uint8]:
    """Returns a row of 256 packed bits for each example: the signs of its thumbnail's lowest frequencies.

    Where targets tell scenes apart, each scene flips bits of its own, so that only the hashes of one scene are close.
    """
    if _PERCEPTUAL_HASH in examples.table.column_names:
        hashes = _joined(examples, _PERCEPTUAL_HASH, np.uint8).reshape(-1, NO_HASHES.shape[1])
    else:
        hashes = np.concatenate([NO_HASHES, *map(_hashes_of, thumbnail_store.batches(examples.local(), spec))])
    if not spec.target.SCENE_COLUMN:
        return hashes
    flips = b"".join(hashlib.sha256(b"%d" % scene).digest() for scene in examples.column(spec.target.SCENE_COLUMN))
    return np.asarray(hashes ^ np.frombuffer(flips, np.uint8).reshape(hashes.shape))


def levels(examples: Examples, spec: AnySpec) -> NDArray[np.float32]:
    """Returns the mean and the standard deviation of each example's thumbnail, in grey levels: examples x 2."""
    if _LEVELS in examples.table.column_names:
        return _joined(examples, _LEVELS, np.float32).reshape(-1, 2)
    return np.concatenate([_levels_of(thumbnails) for thumbnails in thumbnail_store.batches(examples, spec)])


def total_power_sums(examples: Examples) -> PowerSums | None:
    """Returns the power sums of all the examples together, 3 x channels, or None if the index has none."""
    if _POWER_SUMS not in examples.table.column_names:
        return None
    return np.asarray(_joined(examples, _POWER_SUMS, np.int64).reshape(len(examples), 3, -1).sum(0))


def _hashes_of(thumbnails: Thumbnails) -> NDArray[np.uint8]:
    """Each image has matrix products of its own, so that their rounding does not depend on the rest of the batch."""
    coefficients = _COSINES @ (thumbnails.astype(np.float32, order="C") @ _COSINES.T)
    return np.packbits(coefficients.reshape(len(thumbnails), -1) > 0, axis=1)


def _levels_of(thumbnails: Thumbnails) -> NDArray[np.float32]:
    values = thumbnails.astype(np.float32, order="C").reshape(len(thumbnails), -1)
    return np.stack([values.mean(1), values.std(1)], 1)


def _joined(examples: Examples, column: str, dtype: type[np.generic]) -> np.ndarray:
    return np.frombuffer(bytearray().join(examples.column(column)), dtype)
