"""Errors meant for users: the message names the cause and the fix, and needs no traceback."""

import contextlib
import sys
from collections.abc import Iterator

from tfmill.base import secret


class TfmillError(Exception):
    """Something went wrong that the user can fix.

    Each argument is one line of the message. A line break within an argument, as a file's name may hold, is escaped.
    Secrets are removed from the message.

    Attributes:
        exit_status: The status with which a command ends on this error.
    """

    exit_status = 1

    def __str__(self) -> str:
        lines = [str(line).replace("\n", "\\n") for line in self.args]
        return secret.redact("\n".join(lines))


class InputError(TfmillError):
    """The data or the settings are at fault."""

    exit_status = 2


class Refused(TfmillError):
    """A model or its export failed a check, and that is to fail the command or a cluster's job."""

    exit_status = 3


class Unreadable(Exception):
    """One item cannot be used. The run skips it, counts it, and shows the message as the reason.

    Example:
        >>> if not content:
        ...     raise Unreadable("the file is empty")
    """


class TooLong(Unreadable):
    """A recording cannot be used in one piece. It may still be used in segments."""


@contextlib.contextmanager
def exit_on_error() -> Iterator[None]:
    """Ends a script on a `TfmillError` with that error's message and exit status, and no traceback."""
    try:
        yield
    except TfmillError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
