"""Divides items into parts by a hash of their names. Each part becomes one shard in each split.

A part is a range of hashes, which is halved for as long as it holds too many items. So the parts depend on the data
alone, and an item that is added or removed changes no part but its own.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
_HASH_RANGE = 2**64
_MOST_UNDIVIDED = 200  # items; more are shared out to two workers at least
_GROWTH = 4  # of the limits at once. Such a step changes every part, so it must be rare.


class Limits(NamedTuple):
    """What a part holds at most, unless that would make many more than `parts` of them."""

    bytes: int
    items: int
    parts: int


LARGE = Limits(2**25, 10_000, 128)  # a task for a Beam worker, and few enough objects for a bucket
SMALL = Limits(3 * 2**20, 512, 1024)  # for shards that conversions share, of which each changed file costs one


def hash_of(source: str) -> int:
    """Returns the hash of an item's name, which also orders the records within a shard."""
    return xxhash.xxh3_64_intdigest(source.encode())


def hashes_of(sources: Iterable[str]) -> Hashes:
    """Returns `hash_of` each of these names."""
    return np.fromiter(map(hash_of, sources), np.uint64)


@dataclass(frozen=True)
class Partition:
    """Ranges of hashes, given by where each starts. The default is a single one."""

    starts: tuple[int, ...] = (0,)

    def parts_of(self, hashes: Hashes) -> np.ndarray:
        """Returns the number of the part that each hash lies in."""
        return np.asarray(np.searchsorted(np.array(self.starts, np.uint64), hashes, "right") - 1)

    def divided(self, hashes: Hashes, record_bytes: float, limits: Limits) -> "Partition":
        """Returns a finer partition, whose parts are within the limits.

        Args:
            hashes: Those of all items, sorted.
            record_bytes: About how large a record is. It is rounded, so that another estimate gives the same parts.
            limits: What a part may hold.
        """
        rounded_bytes = 2 ** round(math.log2(record_bytes))
        capacity = max(1, min(limits.items, limits.bytes // rounded_bytes))
        while len(hashes) > capacity * limits.parts:
            capacity *= _GROWTH

        def starts_within(start: int, end: int) -> list[int]:
            first = hashes.searchsorted(np.uint64(start))
            count = hashes.searchsorted(np.uint64(end - 1), "right") - first
            most = min(capacity, _MOST_UNDIVIDED) if end - start == _HASH_RANGE else capacity
            if count <= most or hashes[first] == hashes[first + count - 1]:  # items of one name cannot be parted
                return [start]
            middle = (start + end) // 2
            return starts_within(start, middle) + starts_within(middle, end)

        ranges = zip(self.starts, (*self.starts[1:], _HASH_RANGE), strict=True)
        return Partition(tuple(start for bounds in ranges for start in starts_within(*bounds)))
