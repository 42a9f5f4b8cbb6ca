"""What every format of table is read into: rows of text."""

import datetime
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tfmill.base import text

Knows = Callable[[str], bool]  # whether a cell names one of the data's files
PROBED_ROWS = 200
FILE_TITLES = frozenset(
    """
    path file filename filepath fname image imagepath imagename imagefile imageid img photo picture pic
    audio audiopath audiofilepath wav wavfilename clip recording""".split()
)
ID_TITLES = frozenset(("id", "name"))
DEBRIS = re.compile(r"\x1b\[[\d;]*m|\x00")  # a terminal's colours, and padding
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u202a\u202c"


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Sheet(NamedTuple):
    rows: list[Row]
    header: list[str] | None = None  # None if it has yet to be found among the rows
    part: str = ""  # its name, where a file holds several
    unit: str = "line"
    is_guess: bool = False  # whether its text is not Unicode, and was taken for Windows-1252


def rows_of(numbered: Iterable[tuple[int, Iterable[object]]]) -> list[Row]:
    """Those with any content, without their empty last cells."""
    rows = []
    for line, values in numbered:
        cells = [as_cell(value) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(line, cells))
    return rows


def as_cell(value: object) -> str:
    match value:
        case str():
            return text.clean(value if value.isprintable() else DEBRIS.sub("", value)).strip().strip(_INVISIBLE)
        case None:
            return ""
        case float() if value.is_integer():  # a workbook has no whole numbers
            return str(int(value))
        case int() | float() | datetime.date():
            return str(value)
        case [] | [str() | int() | float()]:
            return as_cell(value[0]) if value else ""
    return json.dumps(value, ensure_ascii=False, default=str)


def key(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold()) or title


def file_scores(rows: Sequence[Row], knows: Knows, header: Sequence[str] | None = None) -> Counter[int]:
    """How well each column names files.

    Row numbers can match files named 1.jpg, 2.jpg by chance, so a full name or a fitting title counts more.
    """
    titles = {
        (at, key(cell))
        for cells in ([header] if header else (r.cells for r in rows[:10]))
        for at, cell in enumerate(cells)
    }
    weights = {at: 2 for at, title in titles if title in ID_TITLES} | {
        at: 8 for at, title in titles if title in FILE_TITLES
    }
    scores: Counter[int] = Counter()
    for at, cell in dict.fromkeys((at, cell) for row in rows[:PROBED_ROWS] for at, cell in enumerate(row.cells)):
        if knows(cell):
            scores[at] += weights.get(at, 1) + 8 * ("." in cell)
    return scores
