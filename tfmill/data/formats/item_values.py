"""Finds each item's value of a column, of its folder or of a pattern, as keys such as `data.group_by` name."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from tfmill.base import InputError, text
from tfmill.data.formats import file_names, numbers
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import SOUND, Data, Scan, Tree
from tfmill.data.formats.tables import search
from tfmill.data.formats.tables.sheet import title_key
from tfmill.data.formats.tables.table import Table

FOLDER = "folder"
_PATTERN_SIGNS = re.compile(r"[][\\^$*+?(){}|]")


class Column(NamedTuple):
    """What the data says of each item under one title."""

    title: str
    values: list[str]  # for each item; empty where the data says nothing
    tables: Sequence[str] = ()  # the files that were read for it


def is_audio(scan: Scan) -> bool:
    """Returns whether the scan's inputs are clips."""
    return scan.input == SOUND or scan.annotation == Annotation.TEXT


def is_plain_name(setting: str) -> bool:
    """Returns whether a setting reads as a column's title, and not as `folder` or a regular expression."""
    return setting != FOLDER and not _PATTERN_SIGNS.search(setting)


def names_column(setting: str, title: str) -> bool:
    """Returns whether a setting means the column of this title. A pattern such as `^(id)` does not mean `id`."""
    if _PATTERN_SIGNS.search(setting):
        return setting.casefold() == title.casefold()
    return title_key(setting) == title_key(title)


def titles(scan: Scan, tree: Tree, data: Data) -> list[str]:
    """Returns the titles of the further columns in all tables that list the items."""
    tables = _tables(scan, tree, data)
    in_tables = {text.normalize_name(table.title(column)) for table in tables for column in table.metadata_columns()}
    return sorted(_titles_of_items(scan) | in_tables)


def named_column(scan: Scan, tree: Tree, data: Data, setting: str) -> Column | None:
    """Returns the column that a setting names, even if that also gives the labels or the data's own splits."""

    def fits(title: str) -> bool:
        return names_column(setting, title)

    return _of_items(scan, fits) or _of_tables(scan, tree, _tables(scan, tree, data), fits)


def further_column(scan: Scan, tree: Tree, data: Data, fits: Callable[[str], bool]) -> Column | None:
    """Returns a column whose title fits: one beside the labels, or else one of another table that lists the files."""
    if column := _of_items(scan, fits):
        return column
    if not any(file_names.is_table(name) for name in tree.names if name not in scan.used):
        return None
    unread = [table for table in _tables(scan, tree, data) if table.file not in scan.used]
    return _of_tables(scan, tree, unread, fits)


def in_paths(paths: Iterable[str], key: str, setting: str) -> list[str]:
    """Returns what a setting finds in each path, or "" where it finds nothing.

    Args:
        paths: The items' sources.
        key: The setting's key, for messages.
        setting: `folder`, or a regular expression, whose first group that matches, or else whole match, is the value.

    Raises:
        InputError: If the expression is invalid.
    """
    try:
        pattern = re.compile(r"^(.*)/" if setting == FOLDER else text.normalize_name(setting))
    except re.error as error:
        raise InputError(f"{key} is not a valid regular expression: {error}.") from error
    # The file's own name comes first, so that one part's shots have one value across class folders.
    matches = (pattern.search(file_names.base_name(path)) or pattern.search(path) for path in paths)
    return [next(filter(None, match.groups() or [match[0]]), "") if match else "" for match in matches]


def cleaned(value: str) -> str:
    """Returns a cell in the form in which it is compared. A spreadsheet may have saved 5 as 5.0."""
    return numbers.without_zero_decimal(text.normalize_name(value).strip())


def _titles_of_items(scan: Scan) -> set[str]:
    return {title for item in scan.items for title, _ in item.columns}


def _of_items(scan: Scan, fits: Callable[[str], bool]) -> Column | None:
    title = min(filter(fits, _titles_of_items(scan)), default=None)
    if title is None:
        return None
    return Column(title, [cleaned(dict(item.columns).get(title, "")) for item in scan.items])


def _of_tables(scan: Scan, tree: Tree, tables: Collection[Table], fits: Callable[[str], bool]) -> Column | None:
    title = ""
    value_by_file = {}
    table_files = []
    for table in tables:
        columns = [column for column in range(table.width) if column != table.file_column and fits(table.title(column))]
        if not columns:
            continue
        title = text.normalize_name(table.title(columns[0]))
        table_files.append(table.file)
        for name, value in zip(table.resolved.unambiguous(), table.values(columns[0]), strict=True):
            if name:
                value_by_file[tree.file(name)] = cleaned(value)
    values = [value_by_file.get(item.file, "") for item in scan.items]
    return Column(title, values, table_files) if any(values) else None


def _tables(scan: Scan, tree: Tree, data: Data) -> list[Table]:
    def read() -> list[Table]:
        if not any(map(file_names.is_table, tree.names)):
            return []
        try:
            return search.find_tables(tree, tree.audio_files if is_audio(scan) else tree.images, data)
        except InputError:  # the table is reported as left out, like any other file
            return []

    return tree.once((__name__, is_audio(scan)), read)
