"""What every format of table is read into: rows of text."""

import datetime
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tfmill.base import text

IsFileName = Callable[[str], bool]  # whether a cell names one of the data's files
PROBED_ROWS = 200
FILE_TITLES = frozenset(
    """
    path file filename filepath fname image imagepath imagename imagefile imageid img photo picture pic
    audio audiopath audiofilepath wav wavfilename clip recording""".split()
)
_ID_TITLES = frozenset(("id", "name"))
FILE_OR_ID_TITLES = FILE_TITLES | _ID_TITLES
ROW_NUMBER_TITLES = frozenset(("", "#", "index", "idx", "unnamed0", "row", "no"))
CONTROL_CODES = re.compile(r"\x1b\[[\d;]*m|\x00")  # a terminal's colours, and padding
_DELIMITER = re.compile(r"[,;\t|](?=.*/)")  # before a path
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u202a\u202c"


class Row(NamedTuple):
    """A row's cells, and its number in the file."""

    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        """Returns a cell, or "" if the row is too short to have it."""
        return self.cells[column] if column < len(self.cells) else ""


class Sheet(NamedTuple):
    """One grid of text. A workbook or a JSON file may hold several."""

    rows: list[Row]
    header: list[str] | None = None  # None if it has yet to be found among the rows
    name: str = ""  # where a file holds several
    row_noun: str = "line"  # what messages call a row
    has_undecodable: bool = False  # whether some of its bytes did not decode; cells then hold them as escapes


def rows_of(numbered: Iterable[tuple[int, Iterable[object]]]) -> list[Row]:
    """Converts pairs of a line number and values to rows. Empty rows, and empty cells at a row's end, are dropped."""
    rows = []
    for line, values in numbered:
        cells = [as_cell(value) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(line, cells))
    return rows


def as_cell(value: object) -> str:
    """Converts a value to clean text. A list of one value becomes that value, and other containers become JSON."""
    match value:
        case str():
            printable = value if value.isprintable() else CONTROL_CODES.sub("", value)
            return text.normalize_name(printable).strip().strip(_INVISIBLE)
        case None | []:
            return ""
        case float() if value.is_integer():  # a workbook has no integers
            return str(int(value))
        case int() | float() | datetime.date():
            return str(value)
        case [str() | int() | float() as element]:
            return as_cell(element)
    return json.dumps(value, ensure_ascii=False, default=str)


def title_key(title: str) -> str:
    """Returns the form in which titles are compared: `patientid` for `Patient ID`."""
    return re.sub(r"[\W_]", "", title.casefold()) or title


def file_column_scores(
    rows: Sequence[Row], is_file_name: IsFileName, header: Sequence[str] | None = None
) -> Counter[int]:
    """Scores how well each column names files. A column that names none has no score.

    Row numbers can match files named 1.jpg, 2.jpg by chance, so a full name or a fitting title counts more.
    """
    possible_headers = [header] if header else [row.cells for row in rows[:10]]
    titles = {(column, title_key(cell)) for cells in possible_headers for column, cell in enumerate(cells)}
    weights = {column: 2 for column, title in titles if title in _ID_TITLES}
    weights |= {column: 8 for column, title in titles if title in FILE_TITLES}
    distinct_cells = dict.fromkeys(indexed for row in rows[:PROBED_ROWS] for indexed in enumerate(row.cells))
    # A whole line that ends in a path passes for one. Several lines about one file must not count for more than it.
    file_cells = {(column, _DELIMITER.split(cell)[-1]) for column, cell in distinct_cells if is_file_name(cell)}
    scores: Counter[int] = Counter()
    for column, cell in sorted(file_cells):
        suffix_bonus = 8 if "." in cell else 0
        scores[column] += weights.get(column, 1) + suffix_bonus
    return scores
