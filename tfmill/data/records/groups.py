"""Finds the groups of `data.group_by` in the items' paths, such as the shots of one part."""

from tfmill.base import InputError
from tfmill.data.formats import item_values
from tfmill.data.formats.base import Scan


def by_pattern(scan: Scan, group_by: str) -> None:
    """Sets the group of each item of the scan, in place.

    Args:
        scan: The items. If they have groups already, then `group_by` named a table's column, and they are left alone.
        group_by: `folder`, or a regular expression. Its first capture group, or else its whole match, is the group.

    Raises:
        InputError: The expression is invalid, does not match an item, or puts all items in one group.
    """
    if any(item.group for item in scan.items):
        return
    groups = item_values.in_paths([item.source for item in scan.items], "data.group_by", group_by)
    for position, (item, group) in enumerate(zip(scan.items, groups, strict=True)):
        if not group:
            raise InputError(
                f"data.group_by={group_by} is no column of a table, and as a pattern it does not match "
                f"{item.source}. Give a column, folder, or a regular expression such as '^(part\\d+)_'."
            )
        scan.items[position] = item._replace(group=group)
    if len({item.group for item in scan.items}) == 1:
        raise InputError(f"data.group_by={group_by} puts all items in one group, so nothing can be held out.")
