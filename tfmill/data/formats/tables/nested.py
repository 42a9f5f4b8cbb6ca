"""JSON and JSON Lines, in the shapes that scripts, pandas and COCO give a table."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tfmill.base import InputError
from tfmill.data.formats.tables import sheet
from tfmill.data.formats.tables.sheet import Knows, Sheet

_BOXES = {"bbox", "coordinates"}


def sheets(content: str, name: str, knows: Knows) -> list[Sheet]:
    try:
        values = list(_values(content))
    except (ValueError, RecursionError) as error:
        if not any(map(knows, content[: 2**16].split('"'))):  # it is about something else
            return []
        raise InputError(f"{name} is not valid JSON or JSON Lines: {error}.") from error
    return list(_shapes(values[0][1], "", knows)) if len(values) == 1 else [of_entries(values)]


def _values(content: str) -> Iterator[tuple[int, Any]]:
    """Each value with its line: one for JSON, and many for JSON Lines."""
    decoder, at, line = json.JSONDecoder(strict=False), 0, 1
    while (start := json.decoder.WHITESPACE.match(content, at).end()) < len(content):  # type: ignore[attr-defined]
        line += content.count("\n", at, start)
        value, at = decoder.raw_decode(content, start)
        yield line, value
        line += content.count("\n", start, at)


def of_entries(numbered: Iterable[tuple[int, Any]], part: str = "", unit: str = "line") -> Sheet:
    """From objects, whose keys are the columns; or from lists or single values."""
    entries = list(numbered)
    if not any(isinstance(entry, dict) for _, entry in entries):
        rows = ((line, entry if isinstance(entry, list) else [entry]) for line, entry in entries)
        return Sheet(sheet.rows_of(rows), None, part, unit)
    flat = [(line, dict(_flattened(entry))) for line, entry in entries if isinstance(entry, dict)]
    titles = list(dict.fromkeys(title for _, entry in flat for title in entry))
    rows = ((line, [entry.get(title) for title in titles]) for line, entry in flat)
    return Sheet(sheet.rows_of(rows), list(map(sheet.as_cell, titles)), part, unit)


def _flattened(entry: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for title, value in entry.items():
        if (
            isinstance(value, list)
            and value
            and isinstance(value[0], dict)
            and (len(value) == 1 or value[0].keys() & _BOXES)
        ):
            value = value[0]
        yield from _flattened(value, f"{prefix}{title}.") if isinstance(value, dict) else [(f"{prefix}{title}", value)]


def _shapes(value: Any, part: str, knows: Knows) -> Iterator[Sheet]:
    def table(entries: Iterable[Any]) -> Sheet:
        return of_entries(enumerate(entries, 1), part, "entry")

    def names_files(cells: Iterable[Any]) -> bool:
        return any(knows(sheet.as_cell(one)) for one in itertools.islice(cells, 200) if isinstance(one, str | int))

    if isinstance(value, list):
        yield table(value)
    if not isinstance(value, dict):
        return
    parts = {name: one for name, one in value.items() if isinstance(one, list | dict)}
    columns = {name: one if isinstance(one, dict) else dict(enumerate(one)) for name, one in parts.items()}
    file_title = next((name for name in value if sheet.key(name) in sheet.FILE_TITLES | sheet.ID_TITLES), None)
    if _is_coco(value):
        yield table(_coco(value))
    elif isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):  # pandas' orient="split"
        yield table([value["columns"], *value["data"]])
    elif file_title in columns and names_files(columns[file_title].values()):  # a list or an object for each column
        yield table({name: column.get(row) for name, column in columns.items()} for row in columns[file_title])
    elif file_title and names_files([value[file_title]]):  # one line of JSON Lines
        yield table([value])
    elif names_files(value) and not any(isinstance(one, list) and names_files(one) for one in parts.values()):
        yield table({"file": name, **one} if isinstance(one, dict) else [name, one] for name, one in value.items())
    elif len(listing := [name for name, one in parts.items() if isinstance(one, list) and names_files(one)]) > 1:
        yield table([file, name] for name in listing for file in parts[name])  # the files of each class or split
    elif not part:
        for name, one in parts.items():
            yield from _shapes(one, name, knows)


def _is_coco(value: Mapping[str, Any]) -> bool:
    lists = [value.get(name) for name in ("images", "annotations")]
    return all(isinstance(one, list) and one and all(isinstance(entry, dict) for entry in one) for one in lists)


def _coco(value: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    files = {str(image.get("id")): image.get("file_name") for image in value["images"]}
    names = {str(one.get("id")): one.get("name") for one in value.get("categories") or () if isinstance(one, dict)}
    for one in value["annotations"]:
        label = names.get(str(one.get("category_id")), one.get("category_id"))
        others = {title: one[title] for title in ("bbox", "caption") if title in one}
        others |= {"segmentation": "yes"} if one.get("segmentation") else {}
        yield {"file": files.get(str(one.get("image_id"))), **({} if label is None else {"label": label}), **others}
