"""JSON and JSON Lines, in the shapes that scripts and pandas give a table."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tfmill.base import InputError
from tfmill.data.formats.tables import sheet
from tfmill.data.formats.tables.sheet import IsFileName, Sheet

_NON_SPACE = re.compile(r"[^ \t\n\r]")


def sheets(content: str, name: str, is_file_name: IsFileName) -> list[Sheet]:
    """Parses JSON or JSON Lines, and returns the tables in it.

    Raises:
        InputError: If the text is not valid, and names some of the data's files.
    """
    try:
        values = list(_top_level_values(content))
    except (ValueError, RecursionError) as error:
        if not any(map(is_file_name, content[: 2**16].split('"'))):  # it is about something else
            return []
        raise InputError(f"{name} is not valid JSON or JSON Lines: {error}.") from error
    if len(values) != 1:
        return [sheet_of(values)]
    _, document = values[0]
    if isinstance(document, dict) and all(isinstance(document.get(key), list) for key in ("images", "annotations")):
        return []  # COCO, whose ids could match files named by number
    return list(_sheets_in(document, "", is_file_name))


def sheet_of(numbered: Iterable[tuple[int, Any]], name: str = "", row_noun: str = "line") -> Sheet:
    """Makes a sheet from numbered records: objects, whose keys are the columns, or else lists or single values."""
    records = list(numbered)
    objects = [(line, dict(_flatten(record))) for line, record in records if isinstance(record, dict)]
    if not objects:
        rows = ((line, record if isinstance(record, list) else [record]) for line, record in records)
        return Sheet(sheet.rows_of(rows), None, name, row_noun)
    titles = list(dict.fromkeys(title for _, record in objects for title in record))
    rows = ((line, [record.get(title) for title in titles]) for line, record in objects)
    return Sheet(sheet.rows_of(rows), list(map(sheet.as_cell, titles)), name, row_noun)


def _top_level_values(content: str) -> Iterator[tuple[int, Any]]:
    """Yields each value with its line: one for JSON, and many for JSON Lines."""
    decoder = json.JSONDecoder(strict=False)
    end = 0
    line = 1
    while non_space := _NON_SPACE.search(content, end):
        start = non_space.start()
        line += content.count("\n", end, start)
        value, end = decoder.raw_decode(content, start)
        yield line, value
        line += content.count("\n", start, end)


def _flatten(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields nested values under dotted titles. A list of objects gives a list of values for each of their keys."""
    for title, value in record.items():
        if isinstance(value, list) and value and all(isinstance(member, dict) for member in value):
            members = [dict(_flatten(member, f"{prefix}{title}.")) for member in value]
            for key in dict.fromkeys(key for member in members for key in member):
                values = [member[key] for member in members if key in member]
                yield key, values[0] if len(values) == 1 else values
        elif isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{title}.")
        else:
            yield f"{prefix}{title}", value


def _sheets_in(value: Any, name: str, is_file_name: IsFileName) -> Iterator[Sheet]:
    """Yields the value as a table, or else the tables one level down in it."""
    records = _records_of(value, is_file_name)
    if records is not None:
        yield sheet_of(enumerate(records, 1), name, "entry")
    elif isinstance(value, dict) and not name:
        for key, member in value.items():
            yield from _sheets_in(member, key, is_file_name)


def _records_of(value: Any, is_file_name: IsFileName) -> Iterable[Any] | None:
    """Returns the rows of a JSON value, or None if it has none of the known shapes of a table."""
    if isinstance(value, list):
        return value
    if not isinstance(value, dict):
        return None
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):  # pandas' orient="split"
        return [value["columns"], *value["data"]]
    return _records_by_file_key(value, is_file_name) or _records_by_file_names(value, is_file_name)


def _records_by_file_key(value: dict[str, Any], is_file_name: IsFileName) -> list[Any] | None:
    """Reads an object with a key such as "file": a list or an object for each column, or one line of JSON Lines."""
    file_key = next((key for key in value if sheet.title_key(key) in sheet.FILE_OR_ID_TITLES), None)
    if file_key is None:
        return None
    columns = {}
    for key, member in value.items():
        if isinstance(member, list | dict):
            columns[key] = member if isinstance(member, dict) else dict(enumerate(member))
    if file_key in columns and _any_file_name(columns[file_key].values(), is_file_name):
        return [{key: column.get(row) for key, column in columns.items()} for row in columns[file_key]]
    return [value] if _any_file_name([value[file_key]], is_file_name) else None


def _records_by_file_names(value: dict[str, Any], is_file_name: IsFileName) -> list[Any] | None:
    """Reads an object whose keys are files, or one that lists the files of each class or split."""
    file_lists = {
        key: member
        for key, member in value.items()
        if isinstance(member, list) and _any_file_name(member, is_file_name)
    }
    if not file_lists and _any_file_name(value, is_file_name):
        return [{"file": key, **member} if isinstance(member, dict) else [key, member] for key, member in value.items()]
    if len(file_lists) > 1:
        return [[file, key] for key, names in file_lists.items() for file in names]
    return None


def _any_file_name(values: Iterable[Any], is_file_name: IsFileName) -> bool:
    probed = itertools.islice(values, sheet.PROBED_ROWS)
    return any(is_file_name(sheet.as_cell(value)) for value in probed if isinstance(value, str | int))
