"""Errors meant for users: the message names the cause and the fix, and needs no traceback."""

import contextlib
import difflib
import re
import sys
from collections.abc import Iterable, Iterator, Sequence

from tfmill.base import secret

_SINGULAR = {
    "are": "is",
    "were": "was",
    "have": "has",
    "exceed": "exceeds",
    "repeat": "repeats",
    "exact copies": "an exact copy",
    "copies or near-duplicates": "a copy or near-duplicate",
}


class TfmillError(Exception):
    """Something went wrong that the user can mend. Each argument is one line, whatever the names in it hold."""

    exit_status = 1

    def __str__(self) -> str:
        return secret.scrubbed("\n".join(str(line).replace("\n", "\\n") for line in self.args))


class InputError(TfmillError):
    """The data or the settings are at fault."""

    exit_status = 2


class Refused(TfmillError):
    """A model or its export failed a check, where that is to fail the command or a cluster's job."""

    exit_status = 3


class Unreadable(Exception):
    """One item cannot be used. The message is the reason; the run skips the item and counts it."""


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, with a leading space; empty if none is close."""
    matches = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


def some(names: Sequence[str], limit: int = 5) -> str:
    """The first few names, and how many follow."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def counted(number: int, phrase: str) -> str:
    """The number before a phrase of ours, written in the plural: its first noun and its verbs are made to agree."""
    if number == 1:
        phrase = re.sub(r"(?<=\w\w)((?<=ss)e)?s\b", "", phrase, count=1)
        for many, one in _SINGULAR.items():
            phrase = re.sub(rf"\b{many}\b", one, phrase)
    return f"{number:,} {phrase}"


@contextlib.contextmanager
def exiting() -> Iterator[None]:
    """For scripts: an error that is meant for users ends the process with its message and its status."""
    try:
        yield
    except TfmillError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
