"""Asks about a column that is called the split, and whose values are not the names of splits."""

from tfmill.base import short_list, text
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats.base import Data, Scan
from tfmill.data.formats.tables.sheet import title_key

_TITLES = ("split", "partition")
_MAX_OFFERED = 5


def refuse(scan: Scan, data: Data) -> None:
    """Raises `Ambiguous` rather than let a hash mix what such a column keeps apart."""
    if data.split_by or not scan.items or scan.items[0].split:
        return
    title = next((title for title, _ in scan.items[0].columns if title_key(title) in _TITLES), None)
    if title is None or title == data.group_by:
        return
    values = sorted({dict(item.columns).get(title, "") for item in scan.items} - {""}, key=text.natural_sort_key)
    if len(values) < 2:
        return
    readings = [
        Reading(f"{value} held out", {"data.split_by": title, "data.holdout": (value,)})
        for value in values[:_MAX_OFFERED]
    ]
    readings.append(Reading("a split by hash, without this column", {"data.split_by": "none"}))
    question = f"The column {title} holds {short_list(values)}, and not train, val or test. What is held out?"
    raise Ambiguous(question, readings)
