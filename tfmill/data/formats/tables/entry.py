"""One example as a table's row or a file's path describes it."""

from typing import NamedTuple

from tfmill.data.formats.base import Columns

WHOLE_RECORDING = (0, 0)


class Entry(NamedTuple):
    """An example before its split is assigned. Its file or its label may be missing."""

    where: str  # the table and the line, for messages
    written: str  # the file's name as the table has it
    name: str | None  # its name in the tree, if it is there
    role: str  # its split, as `splits` describes
    value: str  # its label, or the name of its target image
    group: str = ""
    segment: tuple[int, int] = WHOLE_RECORDING  # of a recording: its start and length in microseconds
    columns: Columns = ()
    table: str = ""  # the name of the table that lists it

    @classmethod
    def of_file(cls, name: str, role: str, value: str) -> "Entry":
        """Returns the entry of a file that no table lists."""
        return cls(name, name, name, role, value)

    @property
    def example_key(self) -> tuple[str, tuple[int, int]]:
        """What entries about the same example have in common."""
        return self.name or self.where, self.segment
