"""What the plan and its warnings say about the tables that were read."""

from collections.abc import Sequence

from tfmill.base import short_list
from tfmill.data.formats.base import Scan
from tfmill.data.formats.tables.table import Table


def record_use(tables: Sequence[Table], scan: Scan) -> None:
    """Notes in the scan that these tables were read, and what was assumed in reading them."""
    scan.used |= {table.file for table in tables}
    scan.notes += [note for table in tables for note in table.resolved.notes]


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
    }
    return {key: values.pop() for key, values in choices.items() if len(values) == 1 and "" not in values}
