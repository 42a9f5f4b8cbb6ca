"""Several requests to one signature as a single run, in which each still gets its own outputs or its own error."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfmill.base import Unreadable

Arrays = Mapping[str, NDArray[Any]]  # each with a row for every instance
Outputs = dict[str, NDArray[Any]]
MOST_BYTES = 2**21  # of the requests that are joined


def rows(feed: Arrays) -> int:
    return len(next(iter(feed.values())))


def size(feed: Arrays) -> int:
    return sum(sum(map(len, one.flat)) if one.dtype == object else one.nbytes for one in feed.values())


def kind(feed: Arrays) -> Hashable:
    """Feeds of one kind can be joined."""
    return tuple((name, one.shape[1:]) for name, one in sorted(feed.items()))


def together(run: Callable[[Arrays], Outputs], feeds: Sequence[Arrays]) -> list[Outputs | Unreadable]:
    """If the model refuses them, it is asked about each half, until the one at fault stands alone."""
    joined = feeds[0] if len(feeds) == 1 else {name: np.concatenate([one[name] for one in feeds]) for name in feeds[0]}
    try:
        outputs = run(joined)
    except Unreadable as reason:
        half = len(feeds) // 2
        return together(run, feeds[:half]) + together(run, feeds[half:]) if half else [reason]
    ends = np.cumsum(counts := list(map(rows, feeds))).tolist()
    return [
        {name: values[end - count : end] for name, values in outputs.items()}
        for end, count in zip(ends, counts, strict=True)
    ]
