"""Examples whose label is in their name or path, where the regular expression in data.label_from finds it."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, text
from tfmill.data.formats import item_values, targets
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Data, Scan, Tree, read_image
from tfmill.data.formats.file_names import folder_of
from tfmill.data.formats.tables import joining, search
from tfmill.data.formats.tables.entry import Entry


class LabelsInNames:
    """The source for data.format=names."""

    LOOKS_LIKE: ClassVar = "images with the class in their name, such as cat.1.jpg, with data.label_from set"

    def claims(self, tree: Tree, data: Data) -> bool:
        return bool(data.label_from and tree.images) and not tree.focus

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = Scan(Annotation.CLASS, [], read_image, heeded=("label_from", "encoding"))
        entries = labelled_entries(tree, tree.images, data, scan)
        split_lists = search.without_values(search.find_tables(tree, tree.images, data))
        entries = joining.apply_split_lists(entries, split_lists, scan)
        joining.add_items(entries, tree, scan, no_label=targets.MISSING_LABEL[scan.annotation])
        return scan


def labelled_entries(tree: Tree, names: Sequence[str], data: Data, scan: Scan) -> list[Entry]:
    """Returns the `matching_entries` with their values parsed as classes, tags or numbers. Sets the scan's task."""
    entries = matching_entries(tree, names, str(data.label_from), scan)
    return targets.read_entries(entries, "", "What data.label_from finds", data, scan)


def matching_entries(tree: Tree, names: Sequence[str], expression: str, scan: Scan) -> list[Entry]:
    """Returns an entry for each file in whose name, or else in whose path, a group of the expression finds something.

    Raises:
        InputError: If it finds nothing for any file.
    """
    labels = item_values.in_paths(map(text.normalize_name, names), "data.label_from", expression)
    entries = []
    for name, label in zip(names, map(str.strip, labels), strict=True):
        if label:
            role = tree.roles.of(folder_of(name), ignore=label)
            entries.append(Entry.of_file(name, role, label))
    if not entries:
        raise InputError(f"data.label_from={expression} finds nothing in any name, such as {names[0]}.")
    scan.leave_out(set(names) - {entry.name for entry in entries}, "data.label_from finds no label in the name")
    scan.labels_from = f"the names, by {expression}: {entries[0].name} is {entries[0].value}"
    scan.splits_from = "the folders' names"
    return entries
