"""Images whose label is in their name or path, where data.label_from finds it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, text
from tfmill.data.formats import targets
from tfmill.data.formats.base import Data, Scan, Tree, read_picture
from tfmill.data.formats.tables import joining, search
from tfmill.data.formats.tables.table import Entry


class NamedPictures:
    LOOKS_LIKE: ClassVar = "images with the class in their name, such as cat.1.jpg, with data.label_from set"

    def claims(self, tree: Tree, data: Data) -> bool:
        return bool(data.label_from and tree.pictures) and not tree.focus

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = Scan("classification", [], read_picture, heeded=("label_from", "encoding"))
        found = entries(tree, tree.pictures, str(data.label_from), scan)
        found = targets.of_rows(found, "", "What data.label_from finds", data, scan)
        lists = [table for table in search.tables(tree, tree.pictures, data) if not table.others()]
        joining.add_items(joining.split_by_lists(found, lists, scan), tree, scan, ("", targets.MISSING[scan.task]))
        return scan


def entries(tree: Tree, names: Sequence[str], expression: str, scan: Scan) -> list[Entry]:
    """Of the files in whose name, or else in whose path, the expression's first group finds something."""
    pattern, found = re.compile(text.clean(expression)), []
    for name in names:
        path = text.clean(name)
        match = pattern.search(path.rpartition("/")[2]) or pattern.search(path)
        if label := match and next(filter(None, match.groups()), "").strip():
            found.append(Entry(name, name, name, tree.roles.of(name.rpartition("/")[0], but=label), label))
    if not found:
        raise InputError(f"data.label_from={expression} finds nothing in any name, such as {names[0]}.")
    scan.leave_out(set(names) - {entry.name for entry in found}, "data.label_from finds no label in the name")
    scan.labels_from = f"the names, by {expression}: {found[0].name} is {found[0].value}"
    scan.splits_from = "the folders' names"
    return found
