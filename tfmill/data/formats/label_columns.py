"""Finds which tables hold the examples' labels, and in which of their columns.

A column is the label if data.label names it, if its whole title says so, or if it is the only candidate. Otherwise the
user is asked.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tfmill.base import short_list
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import audio_segments, grouping, indicators, missing_labels, shape_tables, splits, tag_lists
from tfmill.data.formats.annotations import Annotation, reading_as, wanted
from tfmill.data.formats.base import Data
from tfmill.data.formats.folder_labels import FolderLabel
from tfmill.data.formats.heuristics import label_types
from tfmill.data.formats.tables import sheet, undecodable
from tfmill.data.formats.tables.table import Table
from tfmill.modalities.audio import audio_codec

# Of several that give the same classes, the earliest counts.
LABEL_TITLES = tuple("label labels class class_name category target class_id label_name category_id tags".split())
_BOOKKEEPING_WORDS = frozenset(
    """
    width height size bytes format url source license licence author photographer date time timestamp created md5 sha
    hash checksum camera caption text description fold kfold patient subject session group predicted prediction
    pred reason note notes comment comments valid speaker duration""".split()
)
_BATCH_WORDS = frozenset("batch part shard chunk fold folder cam camera image images img audio data".split())
FOLDERS_READING = Reading("the folders as the classes", {"data.format": "folders"})


class TableLabels(NamedTuple):
    """The labels in one table: in a single column, or in an indicator column for each class."""

    table: Table
    columns: tuple[int, ...]
    values: list[str]  # for each row; empty for a row without a label. Indicators give packed tags.

    @property
    def column(self) -> int | None:
        """The label column, or None where each class has one."""
        return self.columns[0] if len(self.columns) == 1 else None

    @property
    def indicators(self) -> list[str]:
        """The titles of the indicator columns."""
        return list(map(self.table.title, self.columns)) if self.column is None else []

    @property
    def title(self) -> str:
        """The label column's title, or "" if there is none."""
        if self.column is None or not self.table.header:
            return ""
        return self.table.title(self.column)

    @property
    def is_multi_label(self) -> bool:
        """Whether a row marks several indicator columns, or over a fifth of the rows mark none."""
        if self.column is not None:
            return False
        mark_counts = [len(tag_lists.unpacked(value)) for value in self.values]
        return any(count > 1 for count in mark_counts) or 5 * mark_counts.count(0) > len(mark_counts)

    def as_classes(self) -> list[str]:
        """Returns one class for each row. A row that marks the columns a and b has the class `a+b`."""
        titles = self.indicators
        if not titles:
            return self.values
        marked_by_row = map(tag_lists.unpacked, self.values)
        return ["+".join(title for title in titles if title in marked) for marked in marked_by_row]


def find(tables: Sequence[Table], in_folders: Sequence[FolderLabel], data: Data) -> list[TableLabels]:
    """Finds the labels.

    Args:
        tables: The tables that name the data's files.
        in_folders: The examples that lie in class folders.
        data: The recipe's `data` section.

    Returns:
        The labels of each table that has some.

    Raises:
        InputError: If the column is missing or ambiguous, or the tables hold boxes or outlines.
    """
    folder_classes = {example.name: example.label for example in in_folders}
    usable = [table for table in tables if table.value_columns() and not _matches_files_by_chance(table)]
    if not wanted(data):
        if of_objects := about_objects(usable, in_folders, data):
            raise shape_tables.refusal(of_objects[0])
        usable = _without_accompanying_shapes(usable, data)
    if data.label:
        return _in_named_columns(usable, data.label, data)
    titled = list(filter(None, (_in_titled_column(table) for table in usable)))
    if titled:
        return titled + list(filter(None, (_with_same_classes(table, titled) for table in usable)))
    untitled = list(filter(None, (_in_only_candidate(table, folder_classes, data) for table in usable if table.files)))
    _refuse_different_titles(untitled)
    return untitled


def candidates(table: Table, data: Data) -> list[int]:
    """Returns the columns that may be the label. Groups, row numbers and empty ones only if nothing else is."""
    named = {table.column_named(key) for key in (data.group_by, data.split_by) if key}
    if audio_codec.has_audio_suffix(min(table.files, default="")):
        named.update(audio_segments.time_columns(table))
    columns = [column for column in table.value_columns() if column not in named]
    others = [
        column
        for column in columns
        if any(table.values(column)) and not grouping.is_group_title(table.title(column)) and not table.is_id(column)
    ]
    return others or columns


def is_bookkeeping(table: Table, column: int) -> bool:
    """Returns whether a column beside class folders holds sizes, dates, checksums or the like, and so no labels."""
    title_words = [word for word in splits.words(table.title(column)) if word != "id"]
    is_about_splits = not table.header and re.search("split|fold", table.file, re.IGNORECASE)
    if is_about_splits or _BOOKKEEPING_WORDS.intersection(title_words[-1:]):
        return True
    values = table.values(column)
    is_file_name = "." in values[0] and table.finder.is_file_name(values[0])
    is_free_text = len(values) >= 10 and len(set(values)) == len(values) and not re.fullmatch(r"[-+\d.,]+", values[0])
    return is_free_text and not is_file_name


def which_column(table: Table, columns: Sequence[int], noun: str, further: Sequence[Reading] = ()) -> Ambiguous:
    """Returns the question which of the columns is the `noun`. `further` are its other answers."""
    undecodable.refuse(table, columns, titles_only=True)
    readings = [Reading(f"the column {table.title(column)}", {"data.label": table.title(column)}) for column in columns]
    counting = "" if table.header else " It has no header row, so they are counted from 1."
    seen = table.preview(table.value_columns())
    return Ambiguous(f"Which column of {table.name} is the {noun}?{counting}", [*readings, *further], seen)


def _in_column(table: Table, column: int) -> TableLabels:
    return TableLabels(table, (column,), list(map(missing_labels.cleaned, table.values(column))))


def _in_indicators(table: Table, columns: Sequence[int], data: Data) -> TableLabels:
    return TableLabels(table, tuple(columns), indicators.read(table, columns, data))


def _in_named_columns(tables: list[Table], setting: str, data: Data) -> list[TableLabels]:
    """data.label is one title, or the titles of indicator columns with commas between them."""
    labels = []
    for table in tables:
        listed = [table.column_named(title.strip()) for title in setting.split(",")]
        if (column := table.column_named(setting)) is not None:
            labels.append(_in_column(table, column))
        elif len(listed) > 1 and None not in listed:
            labels.append(_in_indicators(table, [column for column in listed if column is not None], data))
    if tables and not labels:
        undecodable.refuse(tables[0], tables[0].value_columns(), titles_only=True)
        raise tables[0].missing_column_error(setting)
    return labels


def _in_titled_column(table: Table) -> TableLabels | None:
    """Several titles may say so. That is no question if one column only gives the other's ids or names."""
    titled = [_in_column(table, column) for column in table.columns_titled(LABEL_TITLES)]
    titled = [labels for labels in titled if any(labels.values)] or titled
    if not titled:
        return None
    first, *others = titled
    agree = all(_are_same_classes(first.values, other.values) for other in others)
    if table.files and not agree:
        raise which_column(table, sorted(labels.columns[0] for labels in titled), "label")
    return first


def _are_same_classes(first: list[str], second: list[str]) -> bool:
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def _matches_files_by_chance(table: Table) -> bool:
    """The numbers in a list of class names by id, or in a log by epoch, match files named 1.jpg, 2.jpg by chance."""
    if table.role or table.title_key(table.file_column) in sheet.FILE_TITLES:
        return False
    first_values = table.values(table.value_columns()[0])
    are_unique = len(set(first_values)) == len(table.rows)
    is_numbered = all(map(str.isdecimal, table.values(table.file_column)))
    return is_numbered and are_unique and 2 * len(table.rows) < table.finder.file_count


def about_objects(tables: Sequence[Table], in_folders: Sequence[FolderLabel], data: Data) -> list[Table]:
    """Returns the tables of boxes or outlines, unless something shows that the images have one class each."""
    folder_classes = {example.name: example.label for example in in_folders}
    return [
        table
        for table in _without_accompanying_shapes(tables, data)
        if _has_shapes(table)
        and not shape_tables.give_each_image_a_class(
            table, _class_column(table, data), folder_classes, bool(data.label)
        )
    ]


def _without_accompanying_shapes(tables: Sequence[Table], data: Data) -> list[Table]:
    """A table of classes counts for more than one of shapes beside it."""
    with_shapes = list(filter(_has_shapes, tables))
    others = [table for table in tables if table not in with_shapes]
    has_classes = any(table.files and _class_column(table, data) is not None for table in others)
    return others if has_classes else others + with_shapes


def _has_shapes(table: Table) -> bool:
    return bool(table.files) and shape_tables.has_shapes(table)


def _class_column(table: Table, data: Data) -> int | None:
    return table.column_named(data.label) if data.label else next(iter(table.columns_titled(LABEL_TITLES)), None)


def _with_same_classes(table: Table, known: Sequence[TableLabels]) -> TableLabels | None:
    """Finds the labels in a table for other files, whose column has another title and the same classes.

    Under another title, 0 and 1 may be anything, so there the classes must have names.
    """
    if any(labels.table is table or labels.table.files & table.files for labels in known):
        return None
    classes = {value for labels in known for value in labels.values}
    return _only_column_of(table, {name for name in classes if not (table.header and name.isdecimal())})


def _refuse_different_titles(untitled: Sequence[TableLabels]) -> None:
    """Each table may have one candidate, and they may still be two: a diagnosis in one, and a site in the other."""
    by_title = {sheet.title_key(labels.title): labels for labels in untitled if labels.title}
    if len(by_title) > 1:
        rivals = by_title.values()
        readings = [Reading(f"the column {labels.title}", {"data.label": labels.title}) for labels in rivals]
        seen = [f"{labels.table.name}: {labels.table.preview(labels.columns)[0]}" for labels in rivals]
        raise Ambiguous("Which of the tables' columns is the label? If all are, give them one title.", readings, seen)


def _only_column_of(table: Table, classes: Collection[str]) -> TableLabels | None:
    """Returns the labels in the column that holds nothing but these classes, if there is exactly one."""
    allowed = {*classes, ""}
    in_each = (_in_column(table, column) for column in table.value_columns())
    fitting = [labels for labels in in_each if any(labels.values) and allowed.issuperset(labels.values)]
    return fitting[0] if len(fitting) == 1 else None


def _in_only_candidate(table: Table, folder_classes: Mapping[str, str], data: Data) -> TableLabels | None:
    """Finds the labels in a table whose titles do not say. Returns None where the class folders should count."""
    if labels := _mask_column(table) or _with_classes_of_folders(table, folder_classes):
        return labels
    columns = candidates(table, data)
    has_class_folders = _spans_class_folders(table, folder_classes) and not (data.format or table.tree.focus)
    if not columns or (has_class_folders and all(is_bookkeeping(table, column) for column in columns)):
        return None
    flags = _indicator_columns(table, columns, data)
    if flags and (flags == columns or wanted(data) == Annotation.TAGS):
        return _in_indicators(table, flags, data)
    if len(columns) == 1 and not (has_class_folders and _may_be_beside_classes(table, columns[0], folder_classes)):
        return _in_column(table, columns[0])

    further = []
    if flags:
        titles = list(map(table.title, flags))
        further.append(Reading(f"the columns {short_list(titles, 4)} together", {"data.label": ",".join(titles)}))
    if table.has_ragged_rows and not table.header:
        further.append(reading_as(Annotation.TAGS, "a cell for each tag"))
    if has_class_folders:
        further.append(FOLDERS_READING)
    raise which_column(table, [column for column in columns if column not in flags] or columns, "label", further)


def _spans_class_folders(table: Table, folder_classes: Mapping[str, str]) -> bool:
    """One folder with nearly all images is no class beside doc/, which has a few figures."""
    counts = Counter(folder_classes.values())
    listed = Counter(folder_classes[name] for name in table.files & folder_classes.keys())
    lists_one_large_folder = len(listed) == 1 and listed.total() > 0.9 * counts.total()
    return len(counts) > 1 and not lists_one_large_folder


def _may_be_beside_classes(table: Table, column: int, folder_classes: Mapping[str, str]) -> bool:
    """Whether the folders are a second candidate: they are no batches such as part_1, and do not match the column."""
    if not table.role and 2 * len(table.files) < len(folder_classes):
        return True
    rows = zip(table.resolved.unambiguous(), table.values(column), strict=True)
    pairs = {(folder_classes[name], value) for name, value in rows if name in folder_classes}
    words = {word for folder, _ in pairs for word in splits.words(folder) or [""]}
    are_batches = words <= _BATCH_WORDS
    is_declared = "label" in table.file.lower() or table.names_files(column)
    return not (are_batches or is_declared or label_types.are_one_to_one(pairs))


def _indicator_columns(table: Table, columns: list[int], data: Data) -> list[int]:
    """Returns the columns of one-hot or multi-hot labels, or none if there are fewer than two."""
    wants_tags = wanted(data) == Annotation.TAGS
    if wanted(data) == Annotation.VALUE or not (table.header or wants_tags):
        return []
    flags = indicators.among(table, columns)
    class_count = len(flags) if wants_tags else sum(indicators.marks_any(table, column) for column in flags)
    return flags if class_count > 1 else []


def _mask_column(table: Table) -> TableLabels | None:
    titled = [column for column in table.value_columns() if "mask" in table.title_key(column)]
    columns = list(filter(table.names_files, titled))
    return _in_column(table, columns[0]) if len(columns) == 1 else None


def _with_classes_of_folders(table: Table, folder_classes: Mapping[str, str]) -> TableLabels | None:
    """Finds a column of labels that the files' folders confirm, or one with the classes of another split's folders."""
    if table.files.isdisjoint(folder_classes):
        return _only_column_of(table, set(folder_classes.values()))
    expected = [folder_classes.get(names[0]) if names else None for names in table.resolved.files]
    for column in table.value_columns():
        if "label" in table.title_key(column) and table.values(column) == expected:
            return _in_column(table, column)
    return None
