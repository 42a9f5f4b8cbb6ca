"""What the plan and its warnings say about the tables that were read."""

from collections.abc import Sequence

from tfmill.base import InputError, some
from tfmill.data.formats.base import Scan
from tfmill.data.formats.tables.table import Table


def record_use(tables: Sequence[Table], scan: Scan, labels: Sequence[str]) -> None:
    """Notes in the scan that these tables were read, and what was assumed in reading them."""
    scan.used |= {table.file for table in tables}
    scan.notes += [note for table in tables for note in table.notes]
    for table in tables:
        if table.sheet.is_guess:
            _warn_of_encoding(table, scan, labels)


def _warn_of_encoding(table: Table, scan: Scan, labels: Sequence[str]) -> None:
    own = [cell for cells in (*(row.cells for row in table.rows), table.header) for cell in cells if not cell.isascii()]
    shown = sorted(set(own).intersection(labels))
    problem = f"{table.name} is not Unicode, and as Windows-1252 it has"
    advice = "set data.encoding, such as cp1251 (Cyrillic), cp1250, gbk or shift_jis"
    if garbled := next(filter(_is_garbled, shown), None):
        raise InputError(f"{problem} {garbled!r}. Save it as UTF-8, or {advice}.")
    if own:
        scan.notes.append(f"{problem} {(shown or own)[0]!r}. If that is wrong, {advice}.")


def _is_garbled(label: str) -> bool:
    """Words of Western Europe are mostly ASCII. Other scripts, misread, have next to none."""
    odd = [letter for letter in label if not letter.isascii()]
    return len(set(odd)) > 1 and (len(odd) == len(label) or len(odd) > max(3, 0.6 * len(label)))


def describe_splits(tables: Sequence[Table]) -> str:
    if by_column := [table for table in tables if table.split_column is not None]:
        return f"the column {by_column[0].title(by_column[0].split_column or 0)} of {by_column[0].name}"
    named = [table.name for table in tables if table.role]
    return f"the names of {some(named)}" if named else "the folders' names"


def guesses(columns: Sequence[tuple[Table, int | None]]) -> dict[str, object]:
    """The settings that would fix this reading, where all the tables agree on them."""
    found: dict[str, set[str]] = {
        "data.input": {table.title(table.file_column) for table, _ in columns},
        "data.label": {"" if column is None else table.title(column) for table, column in columns},
        "data.encoding": {"cp1252" * table.sheet.is_guess for table, _ in columns},
    }
    return {name: value for name, (value, *others) in found.items() if value and not others} if columns else {}
