"""How a step tells whoever is watching what it does. Nobody watches unless a listener is installed."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import IO


class Listener:
    """Ignores everything; the terminal overrides what it shows."""

    def loading(self, log: Path) -> None:
        """The stack is about to be imported, and its noise belongs in `log`."""

    def say(self, message: str) -> None:
        pass

    def add(self, detail: str) -> None:
        """A line that goes on from the last one said."""
        self.say(f"          {detail}")

    def warn(self, message: str) -> None:
        pass

    def row(self, cells: Mapping[str, str]) -> None:
        """One row of a table, such as an epoch."""

    @contextlib.contextmanager
    def progress(self, label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], object]]:
        """Yields a function to call with each amount of work done."""
        yield lambda amount: None


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def listener() -> Listener:
    return _listener.get() or Listener()


@contextlib.contextmanager
def listening(new: Listener) -> Iterator[None]:
    token = _listener.set(new)
    try:
        yield
    finally:
        _listener.reset(token)


class Forwarder(Listener):
    """Passes what it hears to another process, which calls `relay`."""

    def __init__(self, pipe: IO[str]) -> None:
        self._pipe = pipe

    def send(self, message: Mapping[str, object]) -> None:
        self._pipe.write(json.dumps(message) + "\n")

    def say(self, message: str) -> None:
        self.send({"say": message})

    def warn(self, message: str) -> None:
        self.send({"warn": message})

    def row(self, cells: Mapping[str, str]) -> None:
        self.send({"row": cells})

    @contextlib.contextmanager
    def progress(self, label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], object]]:
        self.send({"progress": [label, total, done]})
        try:
            yield lambda amount: self.send({"advance": amount})
        finally:
            self.send({"end": None})


def relay(lines: Iterator[str], advance: Callable[[int], object] = lambda amount: None) -> dict[str, object]:
    """Tells the listener what a `Forwarder` heard. Returns the first message that is meant for the caller."""
    for line in lines:
        message = json.loads(line)
        kind, content = next(iter(message.items()))
        if kind == "progress":
            with listener().progress(*content) as inner:
                if "end" not in (last := relay(lines, inner)):
                    return last
        elif kind in ("say", "warn", "row", "advance"):
            (advance if kind == "advance" else getattr(listener(), kind))(content)
        else:
            return dict(message)
    return {}
