"""The times in a manifest whose rows are segments of longer recordings."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tfmill.base import InputError
from tfmill.data.formats.tables.entry import WHOLE_RECORDING, Entry
from tfmill.data.formats.tables.sheet import Row
from tfmill.data.formats.tables.table import Table

_START_TITLES = ("onset", "offset", "start", "start_time", "begin", "begin_time")
_END_TITLES = ("end", "end_time", "stop", "stop_time")
_MICROSECONDS_BY_TITLE_ENDING = {"": 1e6, "_s": 1e6, "_sec": 1e6, "_seconds": 1e6, "_ms": 1e3}


class _TimeColumn(NamedTuple):
    column: int
    unit: float  # in microseconds


class _TimeColumns(NamedTuple):
    start: _TimeColumn | None
    end: _TimeColumn | None
    duration: _TimeColumn | None


def time_columns(table: Table) -> list[int]:
    """Returns the columns of the start, the end and the duration, as far as the table has them."""
    return [time.column for time in _find_time_columns(table) if time]


def with_segments(entries: Iterable[Entry], table: Table) -> list[Entry]:
    """Gives the entry of each of the table's rows its start and length. A length of 0 goes to the end.

    Raises:
        InputError: If a row's times cannot be read, or are no interval.
    """
    columns = _find_time_columns(table)
    if not columns.start:
        return list(entries)
    segments = []
    for row in table.rows:
        segment = _segment(row, columns)
        if segment is None:
            times = ", ".join(f"{table.title(column)} {row.cell(column)!r}" for column in time_columns(table))
            raise InputError(f"{table.where(row)} gives no stretch of time: {times}.")
        segments.append(segment)
    return [entry._replace(segment=segment) for entry, segment in zip(entries, segments, strict=True)]


def _find_time_columns(table: Table) -> _TimeColumns:
    has_onset = _find_time_column(table, ["onset"]) is not None  # then the offset is the end, as in DCASE's tables
    return _TimeColumns(
        start=_find_time_column(table, _START_TITLES),
        end=_find_time_column(table, ("offset", *_END_TITLES) if has_onset else _END_TITLES),
        duration=_find_time_column(table, ["duration"]),
    )


def _find_time_column(table: Table, titles: Sequence[str]) -> _TimeColumn | None:
    for title in titles:
        for ending, unit in _MICROSECONDS_BY_TITLE_ENDING.items():
            column = table.find_column([title + ending])
            if column is not None:
                return _TimeColumn(column, unit)
    return None


def _segment(row: Row, columns: _TimeColumns) -> tuple[int, int] | None:
    """Returns None if the row's times are not valid."""
    try:
        start, end, duration = (_microseconds(row, column) for column in columns)
    except (ValueError, OverflowError):
        return None
    if start is None:
        return WHOLE_RECORDING if end is None else None
    length = duration if end is None else end - start
    if start < 0 or (length is not None and length <= 0):
        return None
    return start, length or 0


def _microseconds(row: Row, time: _TimeColumn | None) -> int | None:
    """Parses a number, or a time such as 1:02.5. Returns None for a missing column or an empty cell."""
    if not time or not row.cell(time.column):
        return None
    fields = unicodedata.normalize("NFKC", row.cell(time.column)).replace(",", ".").split(":")
    total = sum(float(field) * 60**power for power, field in enumerate(reversed(fields)))
    return round(total * time.unit)
