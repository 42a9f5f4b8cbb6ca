"""Images whose labels are in tables. Where the tables cover only some splits, class folders label the others."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, some, text
from tfmill.data.formats import label_columns, pairs, placing, splits, targets, transcripts
from tfmill.data.formats.base import Data, Scan, Tree, read_picture
from tfmill.data.formats.evidence import boxes, labels
from tfmill.data.formats.label_columns import Labels
from tfmill.data.formats.placing import Placed
from tfmill.data.formats.tables import joining, search, telling
from tfmill.data.formats.tables.table import Entry, Table


class LabelTable:
    LOOKS_LIKE: ClassVar = "images with a table (CSV, JSON or a workbook) that has the columns path and label"

    def claims(self, tree: Tree, data: Data) -> bool:
        if not (tables := search.tables(tree, tree.pictures, data)):
            return False
        classes = {one.label for one in placing.if_clear(tree, tree.pictures)}
        found = _labels(tree, tables, data)
        return any(one.table.files or not classes.issuperset(one.flags or filter(None, one.values)) for one in found)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        tables, placed = search.tables(tree, tree.pictures, data), placing.if_clear(tree, tree.pictures)
        scan = Scan("classification", [], read_picture, heeded=("input", "label", "encoding"))
        found = adopt(_labels(tree, tables, data), tables, scan)
        if (column := found[0].column) is not None and found[0].table.names_files(column):
            return pairs.from_tables(tree, data, [(one.table, one.column or 0) for one in found], scan)

        entries, labelled = entries_of(found, data, scan), [one.table for one in found]
        if not (data.format or data.label or tree.focus):
            _refuse_rival_folders(tree, entries)
        entries += from_folders(entries, placed, scan)
        lists = [table for table in tables if table not in labelled and table.file not in scan.unused]
        entries = joining.split_by_lists(entries, lists, scan)
        joining.add_items(entries, tree, scan, ("no such image", targets.MISSING[scan.task]))
        scan.leave_out(tree.pictures, "no table gives a label")
        if scan.task != "classification":
            return scan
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


def adopt(found: list[Labels], tables: list[Table], scan: Scan) -> list[Labels]:
    """Those of the labels that count. The scan is told where they come from."""
    scan.leave_out((table.file for table in tables if not table.files), "none of the files that it names is here")
    found = _present(found, scan)
    labelled = [one.table for one in found]
    telling.record_use(labelled, scan, [value for one in found for value in one.flags or one.values])
    scan.labels_from = f"{found[0].describe()} of {some([table.name for table in labelled])}"
    scan.splits_from = telling.describe_splits(labelled)
    scan.guessed = telling.guesses([(one.table, one.column) for one in found])
    return found


def _present(found: list[Labels], scan: Scan) -> list[Labels]:
    if not (kept := joining.without_overlap([one.table for one in found if one.table.files], scan)):
        table = found[0].table
        raise InputError(
            f"{table.name} labels images that are not here, such as {table.rows[0].cell(table.file_column)}; here "
            f"is {(table.tree.pictures or table.tree.names)[0]}. Mend its paths, "
            "or set data.format=folders if the folders are the classes."
        )
    return [one for one in found if one.table in kept]


def entries_of(found: list[Labels], data: Data, scan: Scan, with_times: bool = False) -> list[Entry]:
    """Sets the scan's task. If `with_times`, a row may be about a stretch of its recording."""
    if data.task == "tagging" or (not data.task and any(one.has_tags for one in found)):
        scan.task, scan.classes = "tagging", list(dict.fromkeys(title for one in found for title in one.flags))
        scan.labels_from = scan.labels_from.replace("one column per class", "one column per tag", 1)
    rows = []
    for one in found:
        values = one.values if scan.task == "tagging" else one.as_classes()
        own = list(one.table.entries(values, data.group_by, one.extras()))
        parts = transcripts.parts(one.table) if with_times else [(0, 0)] * len(own)
        rows += [row._replace(part=part) for row, part in zip(own, parts, strict=True)]
    if unlabelled := labels.no_label([row.value for row in rows]):
        scan.leave_out((row.name for row in rows if row.name and row.value == unlabelled), labels.UNLABELLED)
        rows = [row for row in rows if row.value != unlabelled]
    if (column := found[0].column) is not None or scan.task == "tagging":
        title = "" if column is None else found[0].table.title(column)
        where = f"The column {title} of {some([one.table.name for one in found])}"
        rows = targets.of_rows(rows, found[0].title, where, data, scan)
    return list(joining.merged(rows))


def from_folders(entries: Sequence[Entry], placed: Sequence[Placed], scan: Scan) -> list[Entry]:
    """The splits that lie in class folders, and that no table touches."""
    if scan.task != "classification":
        return []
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
