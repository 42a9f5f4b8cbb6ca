"""A model's answers as a CSV table."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

OF_THE_REQUEST = ("path", "id")
Row = Mapping[str, object]


def write(rows: Callable[[], Iterable[Row]], file: Path) -> None:
    """It goes through the rows twice, to hold none of them."""
    found = dict.fromkeys(name for row in rows() for name in _flat(row))
    columns = sorted({"path": None, **found, "error": None}, key=lambda n: (n not in OF_THE_REQUEST, n == "error"))
    with file.open("wb") as stream, io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="") as lines:
        table = csv.DictWriter(lines, columns)
        table.writeheader()
        table.writerows({name: _cell(value) for name, value in _flat(row).items()} for row in rows())


def is_one(file: Path) -> bool:
    """Whether `write` made it."""
    with file.open("rb") as stream:
        head = stream.read(2**22).partition(b"\r\n")[0]
    return head.startswith(b"path,") and head.endswith(b",error")


def number(value: object) -> str:
    """Six digits, and at least three decimals."""
    assert isinstance(value, float)
    return f"{value:.6g}" if abs(value) < 1000 else f"{value:.3f}"


def _flat(row: Row) -> Row:
    """Values by name get a column each, such as probabilities.cat, after the others."""
    named = {key: value for key, value in row.items() if isinstance(value, dict)}
    single = {key: value for key, value in row.items() if key not in named}
    return single | {f"{key}.{name}": one for key, values in named.items() for name, one in values.items()}


def _cell(value: object) -> object:
    """A spreadsheet would take text that starts with one of these signs for a formula."""
    if isinstance(value := ", ".join(value) if isinstance(value, list) else value, str):
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return str(value).lower() if isinstance(value, bool) else number(value) if isinstance(value, float) else value
