"""Predictions as a CSV table."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, cast

from tfmill.base import text

INPUT_COLUMNS = ("path", "id")  # they say which input a row is about
TIME_COLUMNS = ("start", "end")  # in seconds
_EDGES = ("left", "top", "right", "bottom")
_PATH_COLUMNS = ("path", "output")
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet runs text that starts with one of these

Row = Mapping[str, object]


def write(rows: Callable[[], Iterable[Row]], file: Path) -> None:
    """Writes predictions as CSV, with the input's columns first and `error` last.

    Args:
        rows: Returns the predictions. It is called twice, for the columns and then for the cells, so that no row
            has to be kept in memory.
        file: The file to write.
    """
    with file.open("wb") as stream:
        _write(rows, stream)


def encode(rows: Sequence[Row]) -> bytes:
    """The content that `write` would give the file."""
    stream = io.BytesIO()
    _write(lambda: rows, stream)
    return stream.getvalue()


def lines(rows: Iterable[Row]) -> Iterator[Row]:
    """A line for each prediction, or for each of its detections. An image without any has one line, with no label."""
    for row in rows:
        if "detections" not in row:
            yield _flatten(row)
            continue
        for detection in cast(list[dict[str, Any]], row["detections"]) or [{"box": [None] * len(_EDGES)}]:
            cells = {key: detection.get(key) for key in ("label", "score")}
            cells |= zip(_EDGES, detection["box"], strict=True)
            yield {key: value for key, value in row.items() if key in INPUT_COLUMNS} | cells


def _write(rows: Callable[[], Iterable[Row]], stream: IO[bytes]) -> None:
    text_stream = io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="")
    writer = csv.DictWriter(text_stream, _columns(lines(rows())))
    writer.writeheader()
    for line in lines(rows()):
        writer.writerow({column: _cell(column, value) for column, value in line.items()})
    text_stream.detach()


def format_number(value: float) -> str:
    """Six significant digits, or three decimals where that shows more."""
    return f"{value:.6g}" if abs(value) < 1000 else f"{value:.3f}"


def format_labels(labels: Iterable[str]) -> str:
    """A multi-label prediction as one text that can be split again."""
    return ", ".join(map(text.quoted_tag, labels))


def _columns(rows: Iterable[Row]) -> list[str]:
    names = dict.fromkeys(["path"])  # a set that keeps the order of first appearance
    for row in rows:
        names.update(dict.fromkeys(row))
    leading = [name for name in names if name in INPUT_COLUMNS]
    others = [name for name in names if name not in (*INPUT_COLUMNS, "error")]
    return [*leading, *others, "error"]


def _flatten(row: Row) -> Row:
    """Gives each entry of a dict its own column, such as probabilities.cat, after the other columns."""
    flat = {key: value for key, value in row.items() if not isinstance(value, dict) and key != "words"}
    for key, entries in row.items():
        if isinstance(entries, dict):
            flat.update({f"{key}.{name}": value for name, value in entries.items()})
    return flat


def _cell(column: str, value: object) -> object:
    if isinstance(value, list):
        return _text_cell(column, format_labels(value))
    if isinstance(value, str):
        return _text_cell(column, value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.3f}" if column in TIME_COLUMNS else format_number(value)
    return value


def _text_cell(column: str, value: str) -> str:
    """Text that no spreadsheet takes for a formula."""
    cell = text.escape_undecodable(value)
    if not value.startswith(_FORMULA_PREFIXES):
        return cell
    if column in _PATH_COLUMNS:
        return f"./{cell}"  # it must still lead to its file
    return f"'{cell}"
