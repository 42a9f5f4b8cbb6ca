"""Asks about a column that is about the split, and whose values are not all the names of splits."""

from collections import defaultdict

from tfmill.base import short_list, text
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import splits
from tfmill.data.formats.base import Data, Scan
from tfmill.data.formats.tables.sheet import title_key

_TITLES = ("split", "partition")
_MAX_OFFERED = 5


def refuse(scan: Scan, data: Data) -> None:
    """Raises `Ambiguous` rather than let a hash mix what such a column keeps apart."""
    if data.split_by or not scan.items or scan.items[0].split:
        return
    values_by_title = defaultdict(set)
    for title, value in {cell for item in scan.items for cell in item.columns}:
        values_by_title[title].add(value)
    titles = [title for title, values in values_by_title.items() if _is_about_splits(title, values)]
    if not titles or data.group_by in titles:
        return
    title = min(titles)
    values = sorted(values_by_title[title] - {""}, key=text.natural_sort_key)
    readings = [
        Reading(f"{value} held out", {"data.split_by": title, "data.holdout": (value,)})
        for value in values[:_MAX_OFFERED]
    ]
    readings.append(Reading("a split by hash, without this column", {"data.split_by": "none"}))
    question = f"The column {title} holds {short_list(values)}, and not just train, val or test. What is held out?"
    raise Ambiguous(question, readings)


def _is_about_splits(title: str, values: set[str]) -> bool:
    """A flag called test says so by its title, and a column of train, test and holdout by its values."""
    has_split_title = title_key(title) in _TITLES or (splits.is_split_word(title) and len(values) == 2)
    roles = {splits.role(value) for value in values if splits.is_split_word(value)}
    return len(values - {""}) > 1 and (has_split_title or {"train"} < roles)
