"""JSON and JSON Lines, in the shapes that scripts, pandas and COCO give a table."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tfmill.base import InputError
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.tables import sheet
from tfmill.data.formats.tables.sheet import IsFileName, Sheet

_NON_SPACE = re.compile(r"[^ \t\n\r]")
_BOX_KEYS = {"bbox", "coordinates"}
_FILE_KEYS = sheet.FILE_TITLES | sheet.ID_TITLES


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
    """Yields nested values under dotted titles. A list of one object, or of boxes, stands for its first object."""
    for title, value in record.items():
        is_object_list = isinstance(value, list) and value and isinstance(value[0], dict)
        if is_object_list and (len(value) == 1 or value[0].keys() & _BOX_KEYS):
            value = value[0]
        if isinstance(value, dict):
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
    if _is_coco(value):
        return _coco_records(value)
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):  # pandas' orient="split"
        return [value["columns"], *value["data"]]
    return _records_by_file_key(value, is_file_name) or _records_by_file_names(value, is_file_name)


def _records_by_file_key(value: dict[str, Any], is_file_name: IsFileName) -> list[Any] | None:
    """Reads an object with a key such as "file": a list or an object for each column, or one line of JSON Lines."""
    file_key = next((key for key in value if sheet.title_key(key) in _FILE_KEYS), None)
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


def _is_coco(value: Mapping[str, Any]) -> bool:
    return _is_list_of_objects(value.get("images")) and _is_list_of_objects(value.get("annotations"))


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(element, dict) for element in value)


def _coco_records(coco: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    file_by_id = {str(image.get("id")): image.get("file_name") for image in coco["images"]}
    categories = [category for category in coco.get("categories") or () if isinstance(category, dict)]
    class_by_id = {str(category.get("id")): category.get("name") for category in categories}
    for annotation in coco["annotations"]:
        record = {"file": file_by_id.get(str(annotation.get("image_id")))}
        category_id = annotation.get("category_id")
        label = class_by_id.get(str(category_id), category_id)
        if label is not None:
            record["label"] = label
        record |= {title: annotation[title] for title in ("bbox", "caption") if title in annotation}
        if annotation.get(Annotation.MASK):
            record[Annotation.MASK] = "yes"
        yield record
