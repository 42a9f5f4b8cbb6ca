"""What a source raises when the data turns out to be for another task, or for another source."""

from tfmill.base import InputError


class TaskMismatch(InputError):
    """The data's content suggests another task than its layout does. Setting data.task resolves it."""


class Handover(Exception):
    """Raised in `scan` by a source that claimed the files, to have another source read them.

    Args:
        source: The other source's name, as data.format takes it.
    """

    def __init__(self, source: str) -> None:
        self.source = source
