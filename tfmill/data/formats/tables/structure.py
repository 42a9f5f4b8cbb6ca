"""Finds a sheet's header and the column that names files."""

import dataclasses
import json
import re

from tfmill.data.formats.base import Tree
from tfmill.data.formats.tables import sheet
from tfmill.data.formats.tables.finder import FileFinder
from tfmill.data.formats.tables.sheet import IsFileName, Row, Sheet, title_key
from tfmill.data.formats.tables.table import Table

_LIKE_A_FILE_NAME = re.compile(r"\.\w{3,4}$|^\d+$|/")


def as_table(
    tree: Tree, finder: FileFinder, file: str, raw: Sheet, is_file_name: IsFileName, file_title: str | None
) -> Table | None:
    """Makes a table of a sheet, or returns None if no column names files.

    Args:
        tree: The data set's files.
        finder: The index of the files that the table may name.
        file: The table's name in the tree.
        raw: The sheet as it was loaded.
        is_file_name: Says whether a cell names a file.
        file_title: The value of data.input, which overrides the choice of the file column.

    Raises:
        InputError: If two columns of numbers could both name the files.
    """
    scores = sheet.file_column_scores(raw.rows, is_file_name, raw.header)
    if not scores:
        return None
    file_column = max(sorted(scores), key=scores.__getitem__)
    with_header = raw if raw.header is not None else _split_off_header(raw, file_column, is_file_name)
    table = Table(tree, finder, file, with_header, file_column)
    is_sentence = len(raw.rows) == 1 and file.lower().endswith(".txt") and raw.rows[0].cell(file_column).isdecimal()
    if not table.rows or is_sentence:
        return None
    if not file_title:
        _refuse_ambiguous_file_column(table, is_file_name)
    elif table.title_key(file_column) != title_key(file_title):
        named_column = table.column_named(file_title)
        if named_column is not None:
            return dataclasses.replace(table, file_column=named_column)
    return table


def with_tags_in_one_cell(table: Table) -> Table:
    """Makes one list of a row's last cells, where the table has a cell for each tag. Other tables stay as they are."""
    columns = table.value_columns()
    first = min(columns, default=table.width)
    if not table.has_ragged_rows or table.file_column > first or (table.header and len(columns) > 1):
        return table
    rows = [Row(row.line, [*map(row.cell, range(first)), _as_list(row.cells[first:])]) for row in table.rows]
    return dataclasses.replace(table, sheet=table.sheet._replace(rows=rows))


def _as_list(cells: list[str]) -> str:
    return json.dumps(list(filter(None, cells)), ensure_ascii=False)


def _split_off_header(raw: Sheet, file_column: int, is_file_name: IsFileName) -> Sheet:
    """Sets the sheet's header, and drops title rows, comments and repeats of the header."""
    preamble = _preamble(raw.rows, file_column, is_file_name)
    header = []
    if preamble and len(preamble[-1].cells) > max(1, file_column):
        header = preamble[-1].cells

    def is_comment(row: Row) -> bool:
        return row.cells[0].startswith("#") and not any(map(is_file_name, row.cells))

    body = [row for row in raw.rows[len(preamble) :] if row.cells != header and not is_comment(row)]
    return raw._replace(header=header, rows=body)


def _preamble(rows: list[Row], file_column: int, is_file_name: IsFileName) -> list[Row]:
    """Returns the rows before the data. The last of them is the header, if there is one."""
    first_known = next(index for index, row in enumerate(rows) if is_file_name(row.cell(file_column)))
    preamble = rows[:first_known]
    has_one_column = all(len(row.cells) == 1 for row in rows)

    def is_wide_enough(row: Row) -> bool:
        return has_one_column or len(row.cells) > 1

    for index, row in reversed(list(enumerate(preamble))):
        if is_wide_enough(row) and title_key(row.cell(file_column)) in sheet.FILE_OR_ID_TITLES:
            return preamble[: index + 1]
    while preamble and is_wide_enough(preamble[-1]) and _LIKE_A_FILE_NAME.search(preamble[-1].cell(file_column)):
        preamble.pop()  # a row whose file is missing, and not a header
    return preamble


def _refuse_ambiguous_file_column(table: Table, is_file_name: IsFileName) -> None:
    """Where two columns of bare numbers both name the files, either may be a row number."""
    file_cells = table.values(table.file_column)[: sheet.PROBED_ROWS]
    if table.title_key(table.file_column) in sheet.FILE_TITLES or not all(map(str.isdecimal, file_cells)):
        return
    for column in table.value_columns():
        cells = table.values(column)[: sheet.PROBED_ROWS]
        if cells == file_cells or table.title_key(column) in sheet.ROW_NUMBER_TITLES:
            continue
        file_count = sum(map(is_file_name, set(cells)))
        if 10 * file_count >= 9 * max(len(file_cells), 5):
            raise table.which_input_error([column])
