"""Work done ahead of its use."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def ahead(pool: Executor, function: Callable[[A], B], inputs: Iterable[A], most: int) -> Iterator[B]:
    """Like `pool.map`, but with only `most` results waiting in memory."""
    pending: collections.deque[Future[B]] = collections.deque()
    for one in inputs:
        pending.append(pool.submit(function, one))
        if len(pending) > most:
            yield pending.popleft().result()
    yield from (future.result() for future in pending)
