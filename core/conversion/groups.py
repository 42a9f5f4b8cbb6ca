"""Groups of items, such as the shots of one part, that must stay on one side of the split."""

import re

from tfmill.core.base import InputError, counted, some
from tfmill.core.formats.records import Records
from tfmill.core.sources.base import Scan


def assign(scan: Scan, group_by: str | None) -> None:
    """`group_by` is a table's column, which the source has read, or `folder`, or a pattern for the path."""
    if not group_by or any(item.group for item in scan.items):
        return
    if all(group_by in dict(item.columns) for item in scan.items):  # a feature of records
        scan.items[:] = [item._replace(group=dict(item.columns)[group_by]) for item in scan.items]
        return
    try:
        pattern = re.compile(r"^(.*)/" if group_by == "folder" else group_by)
    except re.error as error:
        raise InputError(f"data.group_by is not a valid regular expression: {error}.") from error
    for at, item in enumerate(scan.items):
        # The file's own name comes first, so that one part's shots stay together across class folders.
        match = pattern.search(item.source.rpartition("/")[2]) or pattern.search(item.source)
        if not match or not (group := match.group(min(pattern.groups, 1))):
            raise InputError(
                f"data.group_by={group_by} is no column of a table, and as a pattern it does not match "
                f"{item.source}. Give a column, folder, or a regular expression such as '^(part\\d+)_'."
            )
        scan.items[at] = item._replace(group=group)
    if len({item.group for item in scan.items}) == 1:
        raise InputError(f"data.group_by={group_by} puts all items in one group, so nothing can be held out.")


def straddling(records: Records) -> list[str]:
    """Warns of groups on both sides, which the user's own splits can bring about."""
    train, held_out = records.split("train"), records.split(records.gate_split)
    ours, theirs = (set(side.table["group"].unique().to_pylist()) for side in (train, held_out))
    both = sorted(ours & theirs - {""})
    text = f"{counted(len(both), 'groups are')} in both train and {records.gate_split}: {some(both)}."
    return [f"{text} That flatters the score, so keep each group in one split."] if both else []
