"""Runs several requests to one signature as one batch, in which each still gets its own outputs or its own error."""

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfmill.base import Unreadable

Arrays = Mapping[str, NDArray[Any]]  # each with a row for every instance
Outputs = dict[str, NDArray[Any]]
MAX_BATCH_BYTES = 2**21  # of the requests that are joined


def rows(feed: Arrays) -> int:
    """Returns the number of instances in a feed."""
    return len(next(iter(feed.values())))


def size(feed: Arrays) -> int:
    """Returns the number of bytes in a feed. An array of objects holds byte strings."""
    return sum(sum(map(len, array.flat)) if array.dtype == object else array.nbytes for array in feed.values())


def batch_key(feed: Arrays) -> Hashable:
    """Returns a key that is equal for feeds that can be batched together."""
    return tuple((name, array.shape[1:]) for name, array in sorted(feed.items()))


def run_batched(run: Callable[[Arrays], Outputs], feeds: Sequence[Arrays]) -> list[Outputs | Unreadable]:
    """Runs the feeds as one batch. If the model refuses it, bisects it until each faulty feed stands alone.

    Args:
        run: Runs the model on one feed.
        feeds: Feeds that have the same `batch_key`.

    Returns:
        For each feed, its outputs or the reason for its refusal.
    """
    try:
        outputs = run(_concatenate(feeds))
    except Unreadable as reason:
        if len(feeds) == 1:
            return [reason]
        half = len(feeds) // 2
        return run_batched(run, feeds[:half]) + run_batched(run, feeds[half:])
    bounds = itertools.accumulate(map(rows, feeds), initial=0)
    return [{name: values[start:end] for name, values in outputs.items()} for start, end in itertools.pairwise(bounds)]


def _concatenate(feeds: Sequence[Arrays]) -> Arrays:
    if len(feeds) == 1:
        return feeds[0]
    return {name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]}
