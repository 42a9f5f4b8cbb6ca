"""Images whose labels are in tables. Where the tables cover only some splits, class folders label the others."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, short_list, text
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import (
    audio_segments,
    box_tables,
    folder_labels,
    label_columns,
    missing_labels,
    pairs,
    splits,
    targets,
)
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import SOUND, Data, Scan, Tree, read_image
from tfmill.data.formats.file_names import base_name, folder_of
from tfmill.data.formats.folder_labels import FolderLabel
from tfmill.data.formats.heuristics import image_pairs, label_types
from tfmill.data.formats.label_columns import TableLabels
from tfmill.data.formats.tables import joining, reporting, search, undecodable
from tfmill.data.formats.tables.entry import Entry
from tfmill.data.formats.tables.table import Table

HEEDED = ("input", "label", "encoding", "minus_one")


class LabelTable:
    """The source for data.format=csv, which reads tables of every format."""

    LOOKS_LIKE: ClassVar = "images with a table (CSV, JSON or a workbook) that has the columns path and label"

    def claims(self, tree: Tree, data: Data) -> bool:
        tables = search.find_tables(tree, tree.images, data)
        if not tables or box_tables.find(tree, data):
            return False
        folder_classes = {example.label for example in folder_labels.find_if_unambiguous(tree, tree.images)}
        for labels in _find_labels(tree, tables, data):
            # A table whose files are all missing is claimed too, to be refused, unless the folders have its classes.
            table_classes = labels.indicators or filter(None, labels.values)
            if labels.table.files or not folder_classes.issuperset(table_classes):
                return True
        return False

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        with search.offering_folders(tree, tree.images, data):
            return _scan(tree, data)


def _scan(tree: Tree, data: Data) -> Scan:
    tables = search.find_tables(tree, tree.images, data)
    in_folders = folder_labels.find_if_unambiguous(tree, tree.images)
    scan = Scan(Annotation.CLASS, [], read_image, heeded=HEEDED)
    table_labels = select_labels(_find_labels(tree, tables, data), tables, scan)
    first = table_labels[0]
    if first.column is not None and first.table.names_files(first.column):
        target_columns = [(labels.table, labels.columns[0]) for labels in table_labels]
        return pairs.from_tables(tree, data, target_columns, scan)

    entries = labelled_entries(table_labels, in_folders, data, scan)
    entries = joining.apply_split_lists(entries, joining.unread(tables, scan), scan)
    joining.add_items(entries, tree, scan, no_file="no such image", no_label=targets.MISSING_LABEL[scan.annotation])
    scan.leave_out(tree.images, "no table gives a label")
    if scan.annotation == Annotation.CLASS:
        scan.aliases = _folder_aliases(entries, in_folders)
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
    selected = [labels for labels in candidates if labels.table in kept_tables]
    for labels in selected or candidates:
        undecodable.refuse(labels.table, [*labels.columns, labels.table.file_column])
    if not selected:
        raise _missing_files_error(candidates[0].table)
    reporting.record_use(kept_tables, scan)
    first = selected[0]
    if first.column is None:
        columns = f"the columns {short_list(first.indicators, 3)}"
    else:
        columns = f"the column {first.table.title(first.column)}"
    scan.labels_from = f"{columns} of {short_list([table.name for table in kept_tables])}"
    scan.splits_from = reporting.describe_splits(kept_tables)
    scan.guessed = reporting.guessed_settings([(labels.table, labels.column) for labels in selected])
    return selected


def labelled_entries(
    table_labels: list[TableLabels], in_folders: Sequence[FolderLabel], data: Data, scan: Scan
) -> list[Entry]:
    """Returns an entry for each example in the tables, and in the class folders of other splits.

    Sets the scan's type of annotation. If the scan's input is audio, a row may be about a segment of its recording.
    """
    tree = table_labels[0].table.tree
    entries = _entries_from_tables(table_labels, data, scan)
    if not (data.format or data.label or tree.focus):
        _refuse_conflicting_folders(tree, entries, "sounds" if scan.input == SOUND else "csv")
    return entries + _entries_from_folders(entries, in_folders, scan)


def _entries_from_tables(table_labels: list[TableLabels], data: Data, scan: Scan) -> list[Entry]:
    if not data.input:
        _refuse_second_input(table_labels[0])
    if all(labels.column is None for labels in table_labels):
        return joining.deduplicate(_from_indicators(table_labels, data, scan))
    entries = [entry for labels in table_labels for entry in _entries(labels, labels.as_classes(), data, scan)]
    where = scan.labels_from[0].upper() + scan.labels_from[1:]
    values = [entry.value for entry in entries]
    if missing_labels.leaves_out_minus_one(values, [entry.role for entry in entries], where, data):
        unlabelled = [entry.name for entry in entries if entry.name and entry.value == "-1"]
        scan.leave_out(unlabelled, missing_labels.MINUS_ONE_REASON)
        entries = [entry for entry in entries if entry.value != "-1"]
    return joining.deduplicate(targets.read_entries(entries, table_labels[0].title, where, data, scan))


def _refuse_second_input(labels: TableLabels) -> None:
    """Asks where a second column names other files, as left and right do. Masks are no input."""
    table = labels.table
    columns = [column for column in table.value_columns() if column not in labels.columns and table.names_files(column)]
    inputs = [column for column in columns if not image_pairs.mentions_masks(table.title(column))]
    if others := [column for column in inputs if table.resolve(column).files != table.resolved.files]:
        raise table.which_input_error(others)


def _from_indicators(table_labels: list[TableLabels], data: Data, scan: Scan) -> list[Entry]:
    is_multi_label = any(labels.is_multi_label for labels in table_labels)
    if wanted(data) != Annotation.TAGS and (wanted(data) or not is_multi_label):
        return [entry for labels in table_labels for entry in _entries(labels, labels.as_classes(), data, scan)]
    scan.annotation = Annotation.TAGS
    scan.classes = list(dict.fromkeys(title for labels in table_labels for title in labels.indicators))
    return [entry for labels in table_labels for entry in _entries(labels, labels.values, data, scan)]


def _entries(labels: TableLabels, values: list[str], data: Data, scan: Scan) -> list[Entry]:
    rows = list(labels.table.entries(values, data.group_by, labels.table.metadata_columns(*labels.columns)))
    return audio_segments.with_segments(rows, labels.table) if scan.input == SOUND else rows


def _entries_from_folders(table_entries: list[Entry], in_folders: Sequence[FolderLabel], scan: Scan) -> list[Entry]:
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
        with search.offering_folders(tree, tree.images, data):
            return label_columns.find(tables, folder_labels.find_if_unambiguous(tree, tree.images), data)

    return tree.once((__name__, data), find)


def _missing_files_error(table: Table) -> InputError:
    missing = table.rows[0].cell(table.file_column)
    present = (table.tree.images or table.tree.names)[0]
    return InputError(
        f"{table.name} labels images that are not here, such as {missing}; here is {present}. Fix its paths, "
        "or point at the table if they lead outside this folder."
    )


def _refuse_conflicting_folders(tree: Tree, entries: list[Entry], format_name: str) -> None:
    """Folders named after the classes are labels too, and neither they nor the table should win silently."""
    labelled = [entry for entry in entries if entry.name and entry.value]
    classes = {entry.value.casefold() for entry in labelled}
    for entry in labelled:
        folder = text.normalize_name(base_name(folder_of(str(entry.name)))).casefold()
        if folder in classes and folder != entry.value.casefold() and not splits.is_split_word(folder):
            raise Ambiguous(
                f"In {tree.shown}, {entry.where} labels {entry.name} as {entry.value}, and its folder says otherwise.",
                [Reading("the table's labels", {"data.format": format_name}), label_columns.FOLDERS_READING],
            )


def _folder_aliases(entries: list[Entry], in_folders: list[FolderLabel]) -> dict[str, str]:
    """Returns each class's folder, if the two match one to one."""
    folder_classes = {example.name: example.label for example in in_folders}
    pairs = {(entry.value, folder_classes.get(entry.name, "")) for entry in entries if entry.name and entry.value}
    return dict(pairs) if label_types.are_one_to_one(pairs) else {}
