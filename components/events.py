"""How a step tells whoever is watching what it does. Nobody watches unless a listener is installed."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any


class Listener:
    """Ignores everything; the terminal overrides what it shows."""

    def loading(self, log: Path) -> None:
        """The stack is about to be imported, and its noise belongs in `log`."""

    def say(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        pass

    def row(self, cells: Mapping[str, str]) -> None:
        """One row of a table, such as an epoch."""

    def finished(self, step: str, record: Mapping[str, Any]) -> None:
        pass

    @contextlib.contextmanager
    def progress(self, label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], object]]:
        """Yields a function to call with each amount of work done."""
        yield lambda amount: None


_listeners = [Listener()]


def listener() -> Listener:
    return _listeners[-1]


@contextlib.contextmanager
def listening(new: Listener) -> Iterator[None]:
    _listeners.append(new)
    try:
        yield
    finally:
        _listeners.remove(new)
