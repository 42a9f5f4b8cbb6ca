"""Loads a file in any of the table formats, each with its library."""

import io
from collections.abc import Callable

from tfmill.base import InputError, Unreadable, text
from tfmill.data.formats import file_names
from tfmill.data.formats.base import Tree
from tfmill.data.formats.tables import delimited, json_tables, sheet
from tfmill.data.formats.tables.sheet import IsFileName, Sheet
from tfmill.io import files

Parser = Callable[[IsFileName], list[Sheet]]


def load(tree: Tree, name: str, encoding: str | None) -> Parser:
    """Reads a table's file once.

    Args:
        tree: The data set's files.
        name: The table's name in the tree.
        encoding: The value of data.encoding.

    Returns:
        A function that gives the file's sheets. It takes a test for file names, since that decides how text is split.

    Raises:
        InputError: If the file cannot be read or decoded.
    """
    suffix = file_names.suffix_of(name)
    if suffix in file_names.TEXT_TABLE_SUFFIXES or suffix in file_names.JSON_TABLE_SUFFIXES:
        return _load_text(tree, name, encoding, is_json=suffix in file_names.JSON_TABLE_SUFFIXES)
    read_sheets = _workbook_sheets if suffix in file_names.WORKBOOK_SUFFIXES else _parquet_sheets
    try:
        sheets = read_sheets(tree.file(name))
    except Unreadable as reason:
        raise InputError(f"Cannot read {tree.file(name)}: {reason}. Save it again, or move it away.") from reason
    return lambda is_file_name: sheets


def _load_text(tree: Tree, name: str, encoding: str | None, is_json: bool) -> Parser:
    content = text.read_leniently(tree.path(name), encoding)
    has_undecodable = text.has_undecodable(content)
    read_sheets = json_tables.sheets if is_json else delimited.sheets

    def parse(is_file_name: IsFileName) -> list[Sheet]:
        sheets = read_sheets(content, name, is_file_name)
        return [parsed._replace(has_undecodable=has_undecodable) for parsed in sheets]

    return parse


def _workbook_sheets(file: str) -> list[Sheet]:
    import python_calamine

    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(files.read_item(file)))
        grids = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except (python_calamine.CalamineError, OSError) as error:
        raise Unreadable(str(error)) from error
    return [Sheet(sheet.rows_of(enumerate(grid, 1)), name=name, row_noun="row") for name, grid in grids.items()]


def _parquet_sheets(file: str) -> list[Sheet]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with files.open_binary(file) as stream:
            source = parquet.ParquetFile(stream)
            table = source.read([field.name for field in source.schema_arrow if "binary" not in str(field.type)])
    except (pa.ArrowException, OSError) as error:
        raise Unreadable(str(error)) from error
    records = table.to_pylist()
    return [json_tables.sheet_of(enumerate(records, 1), row_noun="row")]
