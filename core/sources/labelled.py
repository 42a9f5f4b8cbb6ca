"""Pictures whose labels are in a CSV."""

import re
from collections import defaultdict
from pathlib import Path
from typing import ClassVar

from tfmill.core.base import InputError, text
from tfmill.core.sources import splits, tables
from tfmill.core.sources.base import Data, Scan, read_picture
from tfmill.core.sources.tree import TABLES, Tree

_LABEL_COLUMNS = ("label", "labels", "class", "class_name", "category", "target", "class_id", "y")
_NO_LABEL = ("", "n/a", "#n/a", "nan", "null")


class LabelTable:
    LOOKS_LIKE: ClassVar = "pictures with a CSV beside them that has the columns path and label"

    def claims(self, tree: Tree, data: Data) -> bool:
        if not any(name.lower().endswith(TABLES) for name in tree.names):
            return False
        return bool(tables.find(tree, tables.Finder(tree.pictures())))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        names = list(tree.pictures())
        finder = tables.Finder(names)
        rows = tables.entries(tables.find(tree, finder), finder, data.label, _LABEL_COLUMNS, data.group_by)
        entries = list(tables.merged(entry._replace(value=_label(entry.value)) for entry in rows))
        scan = Scan("classification", [], read_picture)
        usable = [entry for entry in entries if entry.name and entry.value]
        if not (data.format or data.label or tree.focus):
            _refuse_rival_folders(tree, usable)
        split_of = splits.settle(entry.role for entry in usable)
        for entry in entries:
            if entry.name and entry.value:
                scan.items.append(tables.as_item(entry, tree, split_of[entry.role]))
            else:
                problem = "no label" if entry.name else "no such picture"
                scan.skipped.append((entry.written or entry.where, f"{problem} ({entry.where})"))
        scan.leave_out(sorted(set(names) - {entry.name for entry in entries}), "pictures have no label and were")
        scan.notes += _near_twins({entry.value for entry in usable})
        return scan


def _label(value: str) -> str:
    """pandas writes a column of whole numbers as 1.0 once one of them is missing."""
    return "" if value.lower() in _NO_LABEL else re.sub(r"^(-?\d+)[.,]0$", r"\1", value)


def _near_twins(labels: set[str]) -> list[str]:
    spellings = defaultdict(list)
    for label in sorted(labels):
        spellings[label.casefold()].append(label)
    return [f"{' and '.join(same)} count as different classes." for same in spellings.values() if len(same) > 1]


def _refuse_rival_folders(tree: Tree, entries: list[tables.Entry]) -> None:
    """Folders named after the classes are labels too, and neither should win in silence."""
    labels = {entry.value.casefold() for entry in entries}
    for entry in entries:
        folder = text.clean(f"/{entry.name}".split("/")[-2]).casefold()
        if folder in labels and folder != entry.value.casefold() and not splits.is_plain(folder):
            raise InputError(
                f"In {tree.shown}, {entry.where} labels {entry.name} as {entry.value}, and its folder says "
                "otherwise. Set data.format to csv or folders to choose."
            )
