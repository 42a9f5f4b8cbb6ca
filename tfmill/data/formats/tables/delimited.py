"""Text with a separator between its cells: commas, semicolons, tabs, bars or spaces."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any

from tfmill.base import InputError
from tfmill.data.formats.tables import sheet
from tfmill.data.formats.tables.sheet import Knows, Row, Sheet

_DELIMITERS = (",", ";", "\t", "|", " ")
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)  # Markdown's


class _BrokenQuotes(Exception):
    pass


def sheets(content: str, name: str, knows: Knows) -> list[Sheet]:
    """With the separator that makes most cells name files. None if no cell does."""
    content = _FENCE.sub("", sheet.DEBRIS.sub("", content))
    best = (0, "", 0)
    for delimiter in _DELIMITERS:
        for column, score in sheet.file_scores(_first_rows(content, delimiter), knows).items():
            best = max(best, (score, delimiter, column), key=lambda candidate: candidate[0])
    score, delimiter, column = best
    if not score:
        return []
    content = re.sub(r'(?<=") +(?=[,;\t|]|$)', "", content, flags=re.MULTILINE)
    try:
        rows = _all_rows(content, delimiter, knows)
    except _BrokenQuotes as problem:
        raise InputError(f"{name} {problem}. Check the quotes there.") from None
    return [Sheet(_after_a_name(rows, knows) if delimiter == " " and column == 0 else rows)]


def _after_a_name(rows: list[Row], knows: Knows) -> list[Row]:
    """What follows a file's name is one label, spaces and all, unless each row has a number and as many cells."""
    body = [row for row in rows if knows(row.cells[0])]
    widths = {len(row.cells) for row in body}
    if len(body) < 3 or len(widths) > 1 or not all(re.fullmatch(r"-?[\d.]+", row.cell(1)) for row in body):
        return [Row(row.line, [row.cells[0], " ".join(row.cells[1:])][: len(row.cells)]) for row in rows]
    above = [row for row in rows if row.line < body[0].line and not row.cells[0].startswith("#")]
    if (
        above and {len(above[-1].cells) + 1} == widths and len(above[-1].cells) > 1
    ):  # CelebA's has no title for the files
        above[-1].cells.insert(0, "file")
    return above + [row for row in rows if row.line >= body[0].line]


def _first_rows(content: str, delimiter: str) -> list[Row]:
    quoting = csv.QUOTE_NONE if delimiter == " " else csv.QUOTE_MINIMAL
    records = []
    with contextlib.suppress(_BrokenQuotes):  # the rows before them are kept
        for record in itertools.islice(_records(content[: 2**22], delimiter, quoting, False), 2 * sheet.PROBED_ROWS):
            records.append(record)
    return sheet.rows_of(records)


def _all_rows(content: str, delimiter: str, knows: Knows) -> list[Row]:
    """Tab- and bar-separated manifests are written without quoting, unless a spreadsheet saved them."""
    try:
        if delimiter != " ":
            rows = sheet.rows_of(_records(content, delimiter, csv.QUOTE_MINIMAL, True))
            if swallowing := next((row for row in rows if _holds_rows(row, delimiter, knows)), None):
                raise _BrokenQuotes(f"line {swallowing.line}: a quotation runs on over the next rows")
            return rows
    except _BrokenQuotes:
        if delimiter in ",;":
            raise
    return sheet.rows_of(_records(content, delimiter, csv.QUOTE_NONE, True))


def _holds_rows(row: Row, delimiter: str, knows: Knows) -> bool:
    later = (line for cell in row.cells if "\n" in cell for line in cell.split("\n")[1:] if delimiter in line)
    return any(knows(cell.strip()) for line in later for cell in line.split(delimiter))


def _records(content: str, delimiter: str, quoting: Any, strict: bool) -> Iterator[tuple[int, list[str]]]:
    stream, line = io.StringIO(content), 1
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, quoting=quoting, strict=strict)
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _BrokenQuotes(f"line {line}: {error}") from error
