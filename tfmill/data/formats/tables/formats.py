"""Opens a file of any of the table formats, each with its library."""

import io
from collections.abc import Callable

from tfmill.base import InputError, Unreadable, text
from tfmill.data.formats import litter
from tfmill.data.formats.base import Tree
from tfmill.data.formats.tables import delimited, nested, sheet
from tfmill.data.formats.tables.sheet import Knows, Sheet
from tfmill.io import files

Parse = Callable[[str, str, Knows], list[Sheet]]
Open = Callable[[bytes], list[Sheet]]


def opened(tree: Tree, name: str, encoding: str | None) -> Callable[[Knows], list[Sheet]]:
    """Reads the file once. How text parts into cells depends on which of them are known as files."""
    suffix = name[name.rfind(".") :].lower()
    if parse := _TEXT.get(suffix):
        try:
            content = text.decoded(tree.path(name), encoding)
        except text.NotText as error:
            raise InputError(f"{error} Or name its encoding in data.encoding.") from error
        return lambda knows: [one._replace(is_guess=content.is_guess) for one in parse(content.text, name, knows)]
    try:
        sheets = _BINARY[suffix](files.read_item(tree.file(name)))
    except Unreadable as reason:
        raise InputError(f"Cannot read {tree.file(name)}: {reason}. Save it again, or move it away.") from reason
    return lambda knows: sheets


def _workbook(content: bytes) -> list[Sheet]:
    import python_calamine

    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        grids = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except (python_calamine.CalamineError, OSError) as error:
        raise Unreadable(str(error)) from error
    return [Sheet(sheet.rows_of(enumerate(grid, 1)), None, name, "row") for name, grid in grids.items()]


def _parquet(content: bytes) -> list[Sheet]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(pa.BufferReader(content)).read()
    except (pa.ArrowException, OSError) as error:
        raise Unreadable(str(error)) from error
    plain = [field.name for field in table.schema if "binary" not in str(field.type)]
    return [nested.of_entries(enumerate(table.select(plain).to_pylist(), 1), unit="row")]


_TEXT: dict[str, Parse] = {
    **dict.fromkeys(litter.TEXT_TABLES, delimited.sheets),
    **dict.fromkeys(litter.JSON_TABLES, nested.sheets),
}
_BINARY: dict[str, Open] = {**dict.fromkeys(litter.WORKBOOKS, _workbook), ".parquet": _parquet}
