"""Arrays that may be too large for memory, and so are read a block of rows at a time."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

BLOCK_VALUES = 2**22  # that are worked on at once: 16 MB in float32
HELD_VALUES = 2**25  # of one array that stays in memory


class Rows(Protocol):
    """An array with a row for each example, of which only the rows that are asked for are read.

    A NumPy array is one, and so are the features on disk. Reading costs least for rows that follow each other.

    Example:
        total = sum(features[block].sum(0, float) for block in blocks(features))
    """

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of rows, and then the shape of one."""

    def __len__(self) -> int:
        """The number of rows."""

    def __getitem__(self, rows: slice | np.ndarray, /) -> np.ndarray:
        """The rows of a slice, or those of an array of row numbers in its order. The result must not be changed."""


@dataclasses.dataclass(frozen=True)
class ComputedRows:
    """Rows that are computed each time they are read.

    Attributes:
        shape: The number of rows, and then the shape of one.
        compute: Gives the rows of a slice or of an array of row numbers.
    """

    shape: tuple[int, ...]
    compute: Callable[[slice | np.ndarray], np.ndarray]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray, /) -> np.ndarray:
        return self.compute(rows)


def blocks(rows: Rows, values_per_row: int = 0) -> Iterator[slice]:
    """Slices that cover the rows in order, each small enough to work on in memory.

    Args:
        rows: What is going to be read.
        values_per_row: How many values the work makes of one row, if those may be more than the row has.
    """
    size = max(1, BLOCK_VALUES // max(1, math.prod(rows.shape[1:]), values_per_row))
    return (slice(start, min(start + size, len(rows))) for start in range(0, len(rows), size))


def held_if_small(rows: Rows) -> Rows:
    """The same rows, as an array if memory allows, so that reading them again costs nothing."""
    if math.prod(rows.shape) > HELD_VALUES:
        return rows
    return np.concatenate([rows[block] for block in blocks(rows)])


def affordable_rows(rows: Rows) -> np.ndarray:
    """The numbers of all the rows, or of as many as may be held in memory."""
    return evenly_spaced(len(rows), HELD_VALUES // math.prod(rows.shape[1:]))


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """The numbers of all of `count` rows, or of `most` that are spread over them."""
    return np.arange(min(count, most)) * count // max(1, min(count, most))
