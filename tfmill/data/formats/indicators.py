"""Labels in a column for each class or tag, whose cells say whether it holds: one-hot and multi-hot tables."""

import enum
import functools
from collections.abc import Sequence

from tfmill.base import InputError
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import missing_labels, tag_lists
from tfmill.data.formats.base import Data
from tfmill.data.formats.tables.table import Table


class Flag(enum.Enum):
    """What one cell holds."""

    PRESENT = enum.auto()
    ABSENT = enum.auto()
    MINUS_ONE = enum.auto()
    EMPTY = enum.auto()
    MISSING = enum.auto()  # NA and its like
    OTHER = enum.auto()


_FLAG_BY_NUMBER = {1.0: Flag.PRESENT, 0.0: Flag.ABSENT, -1.0: Flag.MINUS_ONE}
_FLAG_BY_WORD = {
    **dict.fromkeys(("true", "yes", "x"), Flag.PRESENT),
    **dict.fromkeys(("false", "no"), Flag.ABSENT),
    "": Flag.MISSING,
}


@functools.lru_cache(maxsize=256)
def parse_flag(cell: str) -> Flag:
    """Reads one cell. A number may have either decimal mark."""
    if not cell:
        return Flag.EMPTY
    value = missing_labels.cleaned(cell).lower()
    try:
        return _FLAG_BY_NUMBER.get(float(value.replace(",", ".").replace("−", "-")), Flag.OTHER)
    except ValueError:
        return _FLAG_BY_WORD.get(value, Flag.OTHER)


def among(table: Table, columns: Sequence[int]) -> list[int]:
    """Returns those of the columns in which at least four fifths of the cells are flags."""
    return [column for column in columns if 5 * _flags(table, column).count(Flag.OTHER) <= len(table.rows)]


def marks_any(table: Table, column: int) -> bool:
    """Returns whether the column's class or tag holds in any row."""
    return Flag.PRESENT in _flags(table, column)


def read(table: Table, columns: Sequence[int], data: Data) -> list[str]:
    """Returns each row's packed tags, which are the titles of the columns that it marks.

    An empty cell is unknown in a column that marks absence otherwise, and is absence in a column of crosses.

    Raises:
        InputError: If a cell is no flag, or it is open what -1 means.
    """
    flags_by_title = {table.title(column): _flags(table, column) for column in columns}
    for title, flags in flags_by_title.items():
        if Flag.OTHER in flags:
            where = table.where(table.rows[flags.index(Flag.OTHER)])
            raise InputError(f"{where} has neither 0 nor 1 under {title}. Fix it, or name one column in data.label.")
    absent = _flag_for_absence(table, {flag for flags in flags_by_title.values() for flag in flags}, data)
    present_tags: list[list[str]] = [[] for _ in table.rows]
    unknown_tags: list[list[str]] = [[] for _ in table.rows]
    for title, flags in flags_by_title.items():
        absent_in_column = absent if absent in flags else Flag.EMPTY
        for row, flag in enumerate(flags):
            if flag == Flag.PRESENT:
                present_tags[row].append(title)
            elif flag != absent_in_column:
                unknown_tags[row].append(title)
    return list(map(tag_lists.packed, present_tags, unknown_tags))


def _flags(table: Table, column: int) -> list[Flag]:
    return list(map(parse_flag, table.values(column)))


def _flag_for_absence(table: Table, flags: set[Flag], data: Data) -> Flag:
    """Returns which of 0 and -1 says that a tag is absent. The other then says that it is unknown."""
    if Flag.MINUS_ONE not in flags or data.minus_one == "unknown":
        return Flag.ABSENT
    if Flag.ABSENT not in flags or data.minus_one == "absent":  # as in CelebA
        return Flag.MINUS_ONE
    if Flag.EMPTY in flags:  # as in CheXpert, where -1 is uncertain
        return Flag.ABSENT
    raise Ambiguous(
        f"The columns of {table.name} hold 1, 0 and -1. Which says that a tag is absent?",
        [
            Reading("0 as absent, and -1 as unknown", {"data.minus_one": "unknown"}),
            Reading("-1 as absent, and 0 as unknown", {"data.minus_one": "absent"}),
        ],
    )
