"""What the plan and its warnings say about the tables that were read."""

from collections.abc import Sequence

from tfmill.base import InputError, short_list
from tfmill.data.formats.base import Scan
from tfmill.data.formats.tables.table import Table


def record_use(tables: Sequence[Table], scan: Scan, labels: Sequence[str]) -> None:
    """Notes in the scan that these tables were read, and what was assumed in reading them.

    Raises:
        InputError: If a table's encoding was guessed, and one of its `labels` came out garbled.
    """
    scan.used |= {table.file for table in tables}
    scan.notes += [note for table in tables for note in table.notes]
    for table in tables:
        if table.sheet.is_encoding_guessed:
            _check_guessed_encoding(table, scan, labels)


def describe_splits(tables: Sequence[Table]) -> str:
    """Returns `Scan.splits_from` for examples that come from these tables."""
    for table in tables:
        if table.split_column is not None:
            return f"the column {table.title(table.split_column)} of {table.name}"
    named_for_splits = [table.name for table in tables if table.role]
    return f"the names of {short_list(named_for_splits)}" if named_for_splits else "the folders' names"


def guessed_settings(label_columns: Sequence[tuple[Table, int | None]]) -> dict[str, object]:
    """Returns the settings that would pin this reading, where all the tables agree on them."""
    choices: dict[str, set[str]] = {
        "data.input": {table.title(table.file_column) for table, _ in label_columns},
        "data.label": {"" if column is None else table.title(column) for table, column in label_columns},
        "data.encoding": {"cp1252" if table.sheet.is_encoding_guessed else "" for table, _ in label_columns},
    }
    return {key: values.pop() for key, values in choices.items() if len(values) == 1 and "" not in values}


def _check_guessed_encoding(table: Table, scan: Scan, labels: Sequence[str]) -> None:
    lines = [*(row.cells for row in table.rows), table.header]
    non_ascii_cells = [cell for cells in lines for cell in cells if not cell.isascii()]
    non_ascii_labels = sorted(set(non_ascii_cells).intersection(labels))
    problem = f"{table.name} is not Unicode, and as Windows-1252 it has"
    advice = "set data.encoding, such as cp1251 (Cyrillic), cp1250, gbk or shift_jis"
    for label in non_ascii_labels:
        if _is_garbled(label):
            raise InputError(f"{problem} {label!r}. Save it as UTF-8, or {advice}.")
    if non_ascii_cells:
        example = (non_ascii_labels or non_ascii_cells)[0]
        scan.notes.append(f"{problem} {example!r}. If that is wrong, {advice}.")


def _is_garbled(label: str) -> bool:
    """Words of Western Europe are mostly ASCII. Other scripts, misread, have next to none."""
    non_ascii = [letter for letter in label if not letter.isascii()]
    if len(set(non_ascii)) < 2:
        return False
    return len(non_ascii) == len(label) or len(non_ascii) > max(3, 0.6 * len(label))
