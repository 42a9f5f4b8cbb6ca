"""Images whose labels are in tables. Where the tables cover only some splits, class folders label the others."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, short_list, text
from tfmill.data.formats import audio_segments, folder_labels, label_columns, pairs, splits, targets
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import SOUND, Data, Scan, Tree, read_image
from tfmill.data.formats.file_names import base_name, folder_of
from tfmill.data.formats.folder_labels import FolderLabel
from tfmill.data.formats.heuristics import label_types
from tfmill.data.formats.label_columns import TableLabels
from tfmill.data.formats.tables import joining, reporting, search
from tfmill.data.formats.tables.entry import Entry
from tfmill.data.formats.tables.table import Table


class LabelTable:
    """The source for data.format=csv, which reads tables of every format."""

    LOOKS_LIKE: ClassVar = "images with a table (CSV, JSON or a workbook) that has the columns path and label"

    def claims(self, tree: Tree, data: Data) -> bool:
        tables = search.find_tables(tree, tree.images, data)
        if not tables:
            return False
        folder_classes = {example.label for example in folder_labels.find_if_unambiguous(tree, tree.images)}
        for labels in _find_labels(tree, tables, data):
            # A table whose files are all missing is claimed too, to be refused, unless the folders have its classes.
            table_classes = labels.indicators or filter(None, labels.values)
            if labels.table.files or not folder_classes.issuperset(table_classes):
                return True
        return False

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        tables = search.find_tables(tree, tree.images, data)
        in_folders = folder_labels.find_if_unambiguous(tree, tree.images)
        scan = Scan(Annotation.CLASS, [], read_image, heeded=("input", "label", "encoding"))
        table_labels = select_labels(_find_labels(tree, tables, data), tables, scan)
        first = table_labels[0]
        if first.column is not None and first.table.names_files(first.column):
            target_columns = [(labels.table, labels.column or 0) for labels in table_labels]
            return pairs.from_tables(tree, data, target_columns, scan)

        entries = entries_from_tables(table_labels, data, scan)
        is_requested = bool(data.format or data.label or tree.focus)
        if not is_requested:
            _refuse_conflicting_folders(tree, entries)
        entries += entries_from_folders(entries, in_folders, scan)
        label_tables = [labels.table for labels in table_labels]
        other_tables = [table for table in tables if table not in label_tables and table.file not in scan.unused]
        entries = joining.apply_split_lists(entries, other_tables, scan)
        joining.add_items(entries, tree, scan, no_file="no such image", no_label=targets.MISSING_LABEL[scan.annotation])
        scan.leave_out(tree.images, "no table gives a label")
        if scan.annotation == Annotation.CLASS:
            _compare_with_folders(entries, in_folders, scan, may_warn=not (is_requested or first.is_named_as_label))
        return scan


def select_labels(candidates: list[TableLabels], tables: list[Table], scan: Scan) -> list[TableLabels]:
    """Returns the labels that count, and tells the scan where they come from.

    Args:
        candidates: What `label_columns.find` returned.
        tables: All the tables that were searched.
        scan: Receives the descriptions and warnings.

    Raises:
        InputError: If none of the labelled files is here.
    """
    scan.leave_out((table.file for table in tables if not table.files), "none of the files that it names is here")
    kept_tables = joining.without_overlap([labels.table for labels in candidates if labels.table.files], scan)
    if not kept_tables:
        raise _missing_files_error(candidates[0].table)
    selected = [labels for labels in candidates if labels.table in kept_tables]
    values = [value for labels in selected for value in labels.indicators or labels.values]
    reporting.record_use(kept_tables, scan, values)
    scan.labels_from = f"{selected[0].describe()} of {short_list([table.name for table in kept_tables])}"
    scan.splits_from = reporting.describe_splits(kept_tables)
    scan.guessed = reporting.guessed_settings([(labels.table, labels.column) for labels in selected])
    return selected


def entries_from_tables(table_labels: list[TableLabels], data: Data, scan: Scan) -> list[Entry]:
    """Returns one entry for each example in the tables, and sets the scan's task.

    If the scan's input is audio, a row may be about a segment of its recording.
    """
    if wanted(data) == Annotation.TAGS or (not wanted(data) and any(labels.is_multi_label for labels in table_labels)):
        scan.annotation = Annotation.TAGS
        scan.classes = list(dict.fromkeys(title for labels in table_labels for title in labels.indicators))
        scan.labels_from = scan.labels_from.replace("one column per class", "one column per tag", 1)
    entries = []
    for labels in table_labels:
        values = labels.values if scan.annotation == Annotation.TAGS else labels.as_classes()
        rows = list(labels.table.entries(values, data.group_by, labels.metadata_columns()))
        entries += audio_segments.with_segments(rows, labels.table) if scan.input == SOUND else rows
    if marker := label_types.unlabelled_marker([entry.value for entry in entries]):
        unlabelled = [entry.name for entry in entries if entry.name and entry.value == marker]
        scan.leave_out(unlabelled, label_types.UNLABELLED_REASON)
        entries = [entry for entry in entries if entry.value != marker]
    first = table_labels[0]
    if first.column is not None or scan.annotation == Annotation.TAGS:
        column_name = "" if first.column is None else first.table.title(first.column)
        where = f"The column {column_name} of {short_list([labels.table.name for labels in table_labels])}"
        entries = targets.read_entries(entries, first.title, where, data, scan)
    return joining.deduplicate(entries)


def entries_from_folders(table_entries: Sequence[Entry], in_folders: Sequence[FolderLabel], scan: Scan) -> list[Entry]:
    """Returns the entries of the splits that lie in class folders, and that no table touches."""
    if scan.annotation != Annotation.CLASS:
        return []
    listed = {entry.name for entry in table_entries}
    table_classes = {entry.value.casefold() for entry in table_entries}
    table_roles = {entry.role for entry in table_entries}
    covered_roles = {""} | table_roles | {example.role for example in in_folders if example.name in listed}
    by_role = defaultdict(list)
    for example in in_folders:
        if example.role not in covered_roles and not scan.unused.get(example.name):
            by_role[example.role].append(example)
    needs_train = table_roles.isdisjoint({"", "train"})
    roles = []
    for role, examples in by_role.items():
        shares_a_class = any(example.label.casefold() in table_classes for example in examples)
        if shares_a_class or (role == "train" and needs_train):
            roles.append(role)
    if roles:
        scan.labels_from += f", and for {' and '.join(roles)} the folders' names"
        scan.splits_from = "the names of the tables and folders"
    return [Entry.of_file(example.name, role, example.label) for role in roles for example in by_role[role]]


def _find_labels(tree: Tree, tables: list[Table], data: Data) -> list[TableLabels]:
    def find() -> list[TableLabels]:
        return label_columns.find(tables, folder_labels.find_if_unambiguous(tree, tree.images), data)

    return tree.once((__name__, data), find)


def _missing_files_error(table: Table) -> InputError:
    missing = table.rows[0].cell(table.file_column)
    present = (table.tree.images or table.tree.names)[0]
    return InputError(
        f"{table.name} labels images that are not here, such as {missing}; here is {present}. Fix its paths, "
        "or set data.format=folders if the folders are the classes."
    )


def _refuse_conflicting_folders(tree: Tree, entries: list[Entry]) -> None:
    """Folders named after the classes are labels too, and neither they nor the table should win silently."""
    labelled = [entry for entry in entries if entry.name and entry.value]
    classes = {entry.value.casefold() for entry in labelled}
    for entry in labelled:
        folder = text.normalize_name(base_name(folder_of(str(entry.name)))).casefold()
        if folder in classes and folder != entry.value.casefold() and not splits.is_split_word(folder):
            raise InputError(
                f"In {tree.shown}, {entry.where} labels {entry.name} as {entry.value}, and its folder says "
                "otherwise. Set data.format to csv or folders to choose."
            )


def _compare_with_folders(entries: list[Entry], in_folders: list[FolderLabel], scan: Scan, may_warn: bool) -> None:
    """Folders that match the classes one to one give their aliases. Other folders may be the intended classes."""
    folder_classes = {example.name: example.label for example in in_folders}
    class_and_folder = {
        (entry.value, folder_classes.get(entry.name, "")) for entry in entries if entry.name and entry.value
    }
    folders = sorted({folder for _, folder in class_and_folder if folder})
    if label_types.are_one_to_one(class_and_folder):
        scan.aliases = dict(class_and_folder)
    elif may_warn and len(folders) > 1:
        advice = f"If the folders {short_list(folders, 3)} are the classes, set data.format=folders."
        scan.notes.append(f"The labels are {scan.labels_from}. {advice}")
