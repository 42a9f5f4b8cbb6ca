"""A model's answers as a CSV table."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from tfmill.base import text

OF_THE_REQUEST = ("path", "id")
_PATHS = ("path", "output")
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet runs text that starts with one
Row = Mapping[str, object]


def write(rows: Callable[[], Iterable[Row]], file: Path) -> None:
    """It goes through the rows twice, to hold none of them."""
    found = dict.fromkeys(name for row in rows() for name in _flat(row))
    columns = sorted({"path": None, **found, "error": None}, key=lambda n: (n not in OF_THE_REQUEST, n == "error"))
    with file.open("wb") as stream, io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="") as lines:
        table = csv.DictWriter(lines, columns)
        table.writeheader()
        table.writerows({name: _cell(name, value) for name, value in _flat(row).items()} for row in rows())


def number(value: object) -> str:
    """Six digits, and at least three decimals."""
    assert isinstance(value, float)
    return f"{value:.6g}" if abs(value) < 1000 else f"{value:.3f}"


def _flat(row: Row) -> Row:
    """Values by name get a column each, such as probabilities.cat, after the others."""
    named = {key: value for key, value in row.items() if isinstance(value, dict)}
    single = {key: value for key, value in row.items() if key not in named}
    return single | {f"{key}.{name}": one for key, values in named.items() for name, one in values.items()}


def listed_tags(tags: Iterable[str]) -> str:
    return ", ".join(map(text.quoted_tag, tags))


def _cell(column: str, value: object) -> object:
    if isinstance(value, list):
        value = listed_tags(value)
    if isinstance(value, str):
        guard = "./" if column in _PATHS else "'"  # a path must still lead to its file
        return guard + text.encodable(value) if value.startswith(_FORMULA_SIGNS) else text.encodable(value)
    if isinstance(value, bool):
        return str(value).lower()
    return number(value) if isinstance(value, float) else value
