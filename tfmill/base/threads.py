"""Work in other threads, within a bound on memory or time."""

import collections
import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from typing import TypeVar

from tfmill.base import limits

A = TypeVar("A")
B = TypeVar("B")


def bounded_map(pool: Executor, function: Callable[[A], B], inputs: Iterable[A], most: int) -> Iterator[B]:
    """Works like `pool.map`, but keeps no more than `most` results waiting in memory."""
    pending: collections.deque[Future[B]] = collections.deque()
    for argument in inputs:
        pending.append(pool.submit(function, argument))
        if len(pending) > most:
            yield pending.popleft().result()
    for future in pending:
        yield future.result()


class Budget:
    """An amount of memory that threads share, first come, first served.

    The first thread in line never waits, even for more than the total, so every thread gets its turn.
    """

    def __init__(self, total: int) -> None:
        self.total = total
        self._sharing_threads: set[int] = set()
        self._claims: dict[int, int] = {}  # by thread, in the order of their first claims
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def sharing(self) -> Iterator[None]:
        """Makes this thread's claims count within the block, and releases them at its end."""
        thread = threading.get_ident()
        self._sharing_threads.add(thread)
        try:
            yield
        finally:
            self._sharing_threads.remove(thread)
            if thread in self._claims:
                with self._changed:
                    del self._claims[thread]
                    self._changed.notify_all()

    def claim(self, amount: int) -> None:
        """Waits until there is room for `amount`. Outside `sharing` it does nothing."""
        thread = threading.get_ident()
        if thread not in self._sharing_threads:
            return
        with self._changed:
            self._claims[thread] = self._claims.get(thread, 0) + amount
            self._changed.wait_for(lambda: self._has_room(thread))

    def _has_room(self, thread: int) -> bool:
        position = list(self._claims).index(thread)
        claimed = sum(list(self._claims.values())[: position + 1])
        return position == 0 or claimed <= self.total


# Decoded pixels or audio samples. Many threads together hold no more than the largest image that is allowed.
DECODING_BUDGET = Budget(limits.PIXELS_PER_IMAGE)


def call_with_deadline(seconds: float, function: Callable[[], B]) -> B:
    """Calls `function` in another thread, and stops waiting for it after `seconds`.

    A socket's timeout starts again with each byte, and a name lookup has none. This deadline holds for the whole call.

    Raises:
        TimeoutError: If the function has not returned by then.
    """
    outcome: Future[B] = Future()
    deadline = time.monotonic() + seconds

    def work() -> None:
        try:
            report = functools.partial(outcome.set_result, function())
        except Exception as error:
            report = functools.partial(outcome.set_exception, error)
        if time.monotonic() < deadline:  # or else a socket's own timeout would race the deadline for the message
            report()

    threading.Thread(target=work, daemon=True).start()  # a daemon does not hold up the exit
    if not wait([outcome], seconds).done:
        raise TimeoutError(f"no answer within {seconds:g} seconds")
    return outcome.result()
