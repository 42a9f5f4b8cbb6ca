"""Pictures whose labels are in tables. Where the tables cover only some splits, class folders label the others."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from tfmill.core.base import InputError, some, text
from tfmill.core.sources import label_columns, pairs, placing, splits
from tfmill.core.sources.base import Data, Scan, Tree, read_picture
from tfmill.core.sources.evidence import boxes, labels, lacking
from tfmill.core.sources.label_columns import Labels
from tfmill.core.sources.placing import Placed
from tfmill.core.sources.tables import joining, search, telling
from tfmill.core.sources.tables.table import Entry, Table


class LabelTable:
    LOOKS_LIKE: ClassVar = "pictures with a table (CSV, JSON or a workbook) that has the columns path and label"

    def claims(self, tree: Tree, data: Data) -> bool:
        if not (tables := search.tables(tree, tree.pictures, data)):
            return False
        classes = {one.label for one in placing.if_clear(tree, tree.pictures)}
        found = _labels(tree, tables, data)
        return any(one.table.files or not classes.issuperset(filter(None, one.values)) for one in found)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        tables, placed = search.tables(tree, tree.pictures, data), placing.if_clear(tree, tree.pictures)
        scan = Scan("classification", [], read_picture, heeded=("input", "label", "encoding"))
        scan.leave_out((table.file for table in tables if not table.files), "none of the files that it names is here")
        found = _present(_labels(tree, tables, data), scan)
        labelled = [one.table for one in found]
        telling.record_use(labelled, scan, [value for one in found for value in one.values])
        scan.labels_from = f"{found[0].describe()} of {some([table.name for table in labelled])}"
        scan.splits_from = telling.describe_splits(labelled)
        scan.guessed = telling.guesses([(one.table, one.column) for one in found])
        if pairs.are_in_table(found[0].table, found[0].column):
            return pairs.from_tables(tree, data, [(one.table, one.column or 0) for one in found], scan)
        entries = _entries(found, data, scan)
        if not (data.format or data.label or tree.focus):
            _refuse_rival_folders(tree, entries)
        entries += _from_folders(entries, placed, scan)
        lists = [table for table in tables if table not in labelled and table.file not in scan.unused]
        entries = joining.split_by_lists(entries, lists, scan)
        joining.add_items(entries, tree, scan, ("no such picture", "no label"))
        scan.leave_out(tree.pictures, "no table gives a label")
        scan.notes += _near_twins({item.label for item in scan.items})
        folders = {one.name: one.label for one in placed}
        named = {(entry.value, folders.get(entry.name or "", "")) for entry in entries if entry.name and entry.value}
        scan.aliases = dict(named) if boxes.only_repeat(named) else {}
        rivals = sorted({folder for _, folder in named} - {""})
        if len(rivals) > 1 and not (
            scan.aliases or found[0].is_called_a_label or data.label or data.format or tree.focus
        ):
            advice = f"If the folders {some(rivals, 3)} are the classes, set data.format=folders."
            scan.notes.append(f"The labels are {scan.labels_from}. {advice}")
        return scan


def _labels(tree: Tree, tables: list[Table], data: Data) -> list[Labels]:
    return tree.once((__name__, data), lambda: label_columns.find(tables, placing.if_clear(tree, tree.pictures), data))


def _present(found: list[Labels], scan: Scan) -> list[Labels]:
    if not (kept := joining.without_overlap([one.table for one in found if one.table.files], scan)):
        table = found[0].table
        raise InputError(
            f"{table.name} labels pictures that are not here, such as {table.rows[0].cell(table.file_column)}; here "
            f"is {table.tree.pictures[0]}. Mend its paths, or set data.format=folders if the folders are the classes."
        )
    return [one for one in found if one.table in kept]


def _entries(found: list[Labels], data: Data, scan: Scan) -> list[Entry]:
    rows = [entry for one in found for entry in one.table.entries(one.values, data.group_by, one.extras())]
    if unlabelled := labels.no_label([row.value for row in rows]):
        scan.leave_out((row.name for row in rows if row.name and row.value == unlabelled), labels.UNLABELLED)
        rows = [row for row in rows if row.value != unlabelled]
    values = [row.value for row in rows if row.value]
    if values and not data.task and found[0].column is not None:
        names = some([one.table.name for one in found])
        labels.check(values, found[0].title, f"The column {found[0].table.title(found[0].column)} of {names}")
        _refuse_a_row_for_each_tag(rows, names)
    return list(joining.merged(rows))


def _refuse_a_row_for_each_tag(rows: Sequence[Entry], tables: str) -> None:
    tags = defaultdict(set)
    for row in rows:
        tags[row.name].add(row.value)
    several = [name for name in tags if name and len(tags[name]) > 1]
    if len(several) > max(2, len(tags) // 10):
        shown = f"In {tables}, {len(several):,} pictures have several labels, such as {several[0]}"
        raise lacking("tagging", shown, "To classify, keep one row for each picture.")


def _from_folders(entries: Sequence[Entry], placed: Sequence[Placed], scan: Scan) -> list[Entry]:
    """The splits that lie in class folders, and that no table touches."""
    listed, classes = {entry.name for entry in entries}, {entry.value.casefold() for entry in entries}
    touched = {"", *(one.role for one in placed if one.name in listed), *(entry.role for entry in entries)}
    by_role = defaultdict(list)
    for one in placed:
        if one.role not in touched and not scan.unused.get(one.name):
            by_role[one.role].append(one)
    needs_train = not any(entry.role in ("", "train") for entry in entries)
    roles = [
        r for r, own in by_role.items() if (r == "train" and needs_train) or classes & {o.label.casefold() for o in own}
    ]
    if roles:
        scan.labels_from += f", and for {' and '.join(roles)} the folders' names"
        scan.splits_from = "the names of the tables and folders"
    return [Entry(one.name, one.name, one.name, role, one.label) for role in roles for one in by_role[role]]


def _near_twins(classes: set[str]) -> list[str]:
    spellings = defaultdict(list)
    for label in sorted(classes):
        spellings[label.casefold()].append(label)
    return [f"{' and '.join(same)} count as different classes." for same in spellings.values() if len(same) > 1]


def _refuse_rival_folders(tree: Tree, entries: list[Entry]) -> None:
    """Folders named after the classes are labels too, and neither should win in silence."""
    usable = [entry for entry in entries if entry.name and entry.value]
    classes = {entry.value.casefold() for entry in usable}
    for entry in usable:
        folder = text.clean(f"/{entry.name}".split("/")[-2]).casefold()
        if folder in classes and folder != entry.value.casefold() and not splits.is_plain(folder):
            raise InputError(
                f"In {tree.shown}, {entry.where} labels {entry.name} as {entry.value}, and its folder says "
                "otherwise. Set data.format to csv or folders to choose."
            )
