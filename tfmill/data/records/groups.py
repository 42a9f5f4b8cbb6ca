"""Groups that data.group_by finds in the items' paths, such as the shots of one part."""

import re

from tfmill.base import InputError
from tfmill.data.formats.base import Scan


def by_pattern(scan: Scan, group_by: str) -> None:
    """`group_by` is `folder`, or a pattern for the path; or a column, and then the items have their groups already."""
    if any(item.group for item in scan.items):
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
