"""Work in other threads, within a bound on memory or time."""

import collections
import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from typing import TypeVar

from tfmill.base import limits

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


class Budget:
    """An amount that threads share, in the order of their asking. The first in line never waits, so all get a turn."""

    def __init__(self, total: int) -> None:
        self.total = total
        self._sharing: set[int] = set()
        self._claims: dict[int, int] = {}  # by thread
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def sharing(self) -> Iterator[None]:
        """What this thread claims inside is given back at the end."""
        self._sharing.add(thread := threading.get_ident())
        try:
            yield
        finally:
            self._sharing.remove(thread)
            if thread in self._claims:
                with self._changed:
                    del self._claims[thread]
                    self._changed.notify_all()

    def claim(self, amount: int) -> None:
        """Waits until there is room. Outside `sharing` it does nothing."""
        if (thread := threading.get_ident()) in self._sharing:
            with self._changed:
                self._claims[thread] = self._claims.get(thread, 0) + amount
                self._changed.wait_for(lambda: self._has_room(thread))

    def _has_room(self, thread: int) -> bool:
        place = list(self._claims).index(thread)
        return not place or sum(list(self._claims.values())[: place + 1]) <= self.total


DECODED = Budget(limits.PIXELS_PER_PICTURE)  # pixels or samples: many threads hold no more than one alone may


def within(seconds: float, function: Callable[[], B]) -> B:
    """A socket's timeout starts again with each byte, and a name lookup has none. This deadline holds for all."""
    answer: Future[B] = Future()

    def work() -> None:
        try:
            answer.set_result(function())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=work, daemon=True).start()  # a daemon does not hold up the exit
    if not wait([answer], seconds).done:
        raise TimeoutError(f"no answer within {seconds:g} seconds")
    return answer.result()
