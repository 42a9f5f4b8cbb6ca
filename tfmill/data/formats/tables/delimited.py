"""Text with a delimiter between its cells: commas, semicolons, tabs, bars or spaces."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any

from tfmill.base import InputError
from tfmill.data.formats.tables import sheet
from tfmill.data.formats.tables.sheet import IsFileName, Row, Sheet

_DELIMITERS = (",", ";", "\t", "|", " ")
_MARKDOWN_FENCE = re.compile(r"^```\w*$", re.MULTILINE)
_SPACES_AFTER_QUOTE = re.compile(r'(?<=") +(?=[,;\t|]|$)', re.MULTILINE)
_PROBED_CHARACTERS = 2**22


class _BrokenQuotes(Exception):
    pass


def sheets(content: str, name: str, is_file_name: IsFileName) -> list[Sheet]:
    """Parses the text with the delimiter under which most cells name files.

    Returns:
        One sheet, or none if no cell names a file.

    Raises:
        InputError: If the quotes are unbalanced.
    """
    content = _MARKDOWN_FENCE.sub("", sheet.CONTROL_CODES.sub("", content))
    candidates = []
    for delimiter in _DELIMITERS:
        scores = sheet.file_column_scores(_first_rows(content, delimiter), is_file_name)
        candidates += [((score, scores.total()), delimiter, column) for column, score in scores.items()]
    if not candidates:
        return []
    _, delimiter, file_column = max(candidates, key=lambda candidate: candidate[0])
    try:
        rows = _all_rows(_SPACES_AFTER_QUOTE.sub("", content), delimiter, is_file_name)
    except _BrokenQuotes as problem:
        raise InputError(f"{name} {problem}. Check the quotes there.") from None
    if delimiter == " " and file_column == 0:
        rows = _regroup_spaced_cells(rows, is_file_name)
    return [Sheet(rows)]


def _regroup_spaced_cells(rows: list[Row], is_file_name: IsFileName) -> list[Row]:
    """What follows a file's name is one label, spaces and all, unless each row has a number and as many cells."""
    body = [row for row in rows if is_file_name(row.cells[0])]
    widths = {len(row.cells) for row in body}
    are_numeric = all(re.fullmatch(r"-?[\d.]+", row.cell(1)) for row in body)
    if len(body) < 3 or len(widths) > 1 or not are_numeric:
        return [_as_name_and_label(row) for row in rows]
    first_line = body[0].line
    preamble = [row for row in rows if row.line < first_line and not row.cells[0].startswith("#")]
    header = preamble[-1].cells if preamble else []
    if len(header) > 1 and widths == {len(header) + 1}:  # CelebA's header has no title for the files
        header.insert(0, "file")
    return preamble + [row for row in rows if row.line >= first_line]


def _as_name_and_label(row: Row) -> Row:
    name, *words = row.cells
    return Row(row.line, [name, " ".join(words)]) if words else row


def _first_rows(content: str, delimiter: str) -> list[Row]:
    quoting = csv.QUOTE_NONE if delimiter == " " else csv.QUOTE_MINIMAL
    records = _records(content[:_PROBED_CHARACTERS], delimiter, quoting, strict=False)
    first_records = []
    with contextlib.suppress(_BrokenQuotes):  # the rows before them are kept
        for record in itertools.islice(records, 2 * sheet.PROBED_ROWS):
            first_records.append(record)
    return sheet.rows_of(first_records)


def _all_rows(content: str, delimiter: str, is_file_name: IsFileName) -> list[Row]:
    """Tab- and bar-separated manifests are written without quoting, unless a spreadsheet saved them."""
    if delimiter != " ":
        try:
            return _quoted_rows(content, delimiter, is_file_name)
        except _BrokenQuotes:
            if delimiter in ",;":
                raise
    return sheet.rows_of(_records(content, delimiter, csv.QUOTE_NONE, strict=True))


def _quoted_rows(content: str, delimiter: str, is_file_name: IsFileName) -> list[Row]:
    rows = sheet.rows_of(_records(content, delimiter, csv.QUOTE_MINIMAL, strict=True))
    for row in rows:
        if any("\n" in cell and _contains_rows(cell, delimiter, is_file_name) for cell in row.cells):
            raise _BrokenQuotes(f"line {row.line}: a quotation runs on over the next rows")
    return rows


def _contains_rows(cell: str, delimiter: str, is_file_name: IsFileName) -> bool:
    later_lines = [line for line in cell.split("\n")[1:] if delimiter in line]
    return any(is_file_name(part.strip()) for line in later_lines for part in line.split(delimiter))


def _records(content: str, delimiter: str, quoting: Any, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Yields each record's first line number, and its cells."""
    stream = io.StringIO(content)
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, quoting=quoting, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _BrokenQuotes(f"line {line}: {error}") from error
