"""Data that can be read in several ways. tfmill stops, shows what it saw, and offers a command for each reading."""

import contextlib
import contextvars
import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tfmill.base import secret, text
from tfmill.base.errors import InputError

_COMMAND: contextvars.ContextVar[str] = contextvars.ContextVar("command", default="")


class Reading(NamedTuple):
    """One way to read the data.

    Attributes:
        meaning: What it assumes, as a phrase, such as "the labels are in the column grade".
        settings: The recipe's keys that choose it, with their values.
    """

    meaning: str
    settings: Mapping[str, object]


class Ambiguous(InputError):
    """More than one reading fits the data. `tfmill init` asks which is meant, and other commands stop.

    Args:
        question: What is open, in whole sentences.
        readings: The answers, of which each must work when it is given.
        seen: Lines that show the evidence, such as a table's columns with a few values each.

    Example:
        >>> error = Ambiguous("Which column is the label?", [Reading("the grade", {"data.label": "grade"})])
        >>> print(error)
        Which column is the label?
          For the grade:
            --set data.label=grade
    """

    def __init__(self, question: str, readings: Sequence[Reading] = (), seen: Sequence[str] = ()) -> None:
        self.question = secret.redact(question)
        self.readings = list(readings)
        self.seen = [text.printable(line) for line in seen]
        lines = [question, *(f"    {line}" for line in self.seen)]
        for reading in readings:
            lines += [f"  For {text.printable(reading.meaning)}:", f"    {command_for(reading)}"]
        super().__init__(*lines)

    def __reduce__(self) -> tuple[type["Ambiguous"], tuple[object, ...]]:
        return type(self), (self.question, self.readings, self.seen)


@contextlib.contextmanager
def asked_by(arguments: Sequence[str]) -> Iterator[None]:
    """Within the block, each reading is offered as this whole command with the reading's settings added."""
    token = _COMMAND.set(shlex.join(arguments))
    try:
        yield
    finally:
        _COMMAND.reset(token)


def command_for(reading: Reading) -> str:
    """Returns what to paste into a shell. Outside a command, that is only the options."""
    options = [f"--set {shlex.quote(f'{key}={_as_typed(value)}')}" for key, value in reading.settings.items()]
    return " ".join([_COMMAND.get(), *options]).strip()


def _as_typed(value: object) -> str:
    """--set reads a value as TOML where it can, so text that could be anything else gets quotes."""
    is_plain_text = isinstance(value, str) and value[:1].isalpha() and value.isprintable()
    if is_plain_text and value not in ("true", "false", "inf", "nan"):
        return str(value)
    return json.dumps(value, ensure_ascii=False)
