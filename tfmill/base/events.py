"""How a step reports messages and progress. They are dropped unless a listener is installed."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import IO


class Listener:
    """Receives a run's events. This class ignores them all, and a subclass overrides those that it shows."""

    def loading(self, log: Path) -> None:
        """TensorFlow and TFX are about to be imported, and what they print belongs in the file `log`."""

    def say(self, message: str) -> None:
        """Reports one line."""

    def add(self, detail: str) -> None:
        """Reports an indented line that continues the previous one."""
        self.say(f"          {detail}")

    def warn(self, message: str) -> None:
        """Reports a problem that does not stop the run."""

    def row(self, cells: Mapping[str, str]) -> None:
        """Reports one row of a table, such as an epoch's metrics, by column title."""

    @contextlib.contextmanager
    def progress(self, label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], object]]:
        """Shows a progress bar while the block runs.

        Args:
            label: What is being done.
            total: The whole amount of work, or None if it is unknown.
            done: The amount that was done before.

        Yields:
            A function to call with each further amount of work done.
        """
        yield lambda amount: None


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def listener() -> Listener:
    """Returns the installed listener, or one that ignores everything."""
    return _listener.get() or Listener()


@contextlib.contextmanager
def listening(receiver: Listener) -> Iterator[None]:
    """Sends the block's events to `receiver`."""
    token = _listener.set(receiver)
    try:
        yield
    finally:
        _listener.reset(token)


class Forwarder(Listener):
    """Writes events to a pipe as lines of JSON. The process at the other end passes them to `relay`."""

    def __init__(self, pipe: IO[str]) -> None:
        self._pipe = pipe

    def send(self, message: Mapping[str, object]) -> None:
        """Writes one message, whose first key is its kind."""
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
    """Passes the events that a `Forwarder` wrote to this process's listener.

    Args:
        lines: What the `Forwarder` wrote.
        advance: Moves the progress bar that is open.

    Returns:
        The first message that is not an event and so is meant for the caller, or an empty dict if the lines run out.
    """
    for line in lines:
        message = json.loads(line)
        kind, content = next(iter(message.items()))
        if kind == "progress":
            with listener().progress(*content) as advance_inner:
                last_message = relay(lines, advance_inner)
            if "end" not in last_message:
                return last_message
        elif kind == "advance":
            advance(content)
        elif kind in ("say", "warn", "row"):
            getattr(listener(), kind)(content)
        else:
            return dict(message)
    return {}
