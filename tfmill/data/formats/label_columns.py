"""Finds which tables hold the examples' labels, and in which of their columns."""

import functools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tfmill.base import InputError
from tfmill.data.formats import numbers, splits, tag_lists
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data
from tfmill.data.formats.errors import TaskMismatch
from tfmill.data.formats.folder_labels import FolderLabel
from tfmill.data.formats.heuristics import boxes, label_types
from tfmill.data.formats.tables import sheet
from tfmill.data.formats.tables.table import Table

_LABEL_TITLES = "label labels class class_name category target class_id y label_name category_id tags".split()
_MISSING_VALUES = ("", "n/a", "#n/a", "nan", "null")
_FLAG_WORDS = {"true": True, "x": True, "yes": True, "false": False, "no": False, "": False}
_FLAG_CELLS = frozenset([*_FLAG_WORDS, "0", "1", "0.0", "1.0"])
_METADATA_WORDS = frozenset(
    """
    width height size bytes format url source license licence author photographer date time timestamp created md5 sha
    hash checksum camera caption text description fold kfold patient subject session group predicted prediction
    pred reason note notes comment comments valid""".split()
)
_OUTLINE_TITLE = re.compile(r"^(rle|rlemask|maskrle|encodedpixels|segmentation|polygons?)$")


class TableLabels(NamedTuple):
    """The labels in one table: in a single column, or in an indicator column (0 or 1) for each class."""

    table: Table
    column: int | None  # None where each class has a column
    values: list[str]  # for each row; empty for a row without a label
    indicators: tuple[str, ...] = ()  # the indicator columns' titles; each value then packs those that its row marks

    @property
    def title(self) -> str:
        """The label column's title, or "" if there is none."""
        if self.column is None or not self.table.header:
            return ""
        return self.table.title(self.column)

    @property
    def is_named_as_label(self) -> bool:
        """Whether the column's title or the table's name says that these are labels."""
        return self.column is None or self.column == _titled_column(self.table) or "label" in self.table.file.lower()

    @property
    def is_multi_label(self) -> bool:
        """Whether a row marks several indicator columns, or over a fifth of the rows mark none."""
        if not self.indicators:
            return False
        mark_counts = [len(tag_lists.unpacked(value)) for value in self.values]
        return any(count > 1 for count in mark_counts) or 5 * mark_counts.count(0) > len(mark_counts)

    def metadata_columns(self) -> list[int]:
        """Returns the titled columns besides the file, the split and the labels."""
        if self.column is not None:
            return self.table.metadata_columns(self.column)
        return [
            column
            for column in self.table.metadata_columns()
            if not _FLAG_CELLS.issuperset(map(str.lower, self.table.values(column)))
        ]

    def as_classes(self) -> list[str]:
        """Returns one class for each row. A row that marks the columns a and b has the class `a+b`."""
        if not self.indicators:
            return self.values
        marked_by_row = map(tag_lists.unpacked, self.values)
        return ["+".join(title for title in self.indicators if title in marked) for marked in marked_by_row]

    def describe(self) -> str:
        """Says where the labels are, for the plan."""
        return "one column per class" if self.column is None else f"the column {self.table.title(self.column)}"


def find(tables: Sequence[Table], in_folders: Sequence[FolderLabel], data: Data) -> list[TableLabels]:
    """Finds the labels: in the column that data.label names, else in one with a usual title, else by the cells.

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
        usable = _without_shape_tables(usable, folder_classes, data)
    if data.label:
        return _in_named_column(usable, data.label)
    titled = [_labels_in(table, column) for table in usable if (column := _titled_column(table)) is not None]
    if titled:
        return titled + list(filter(None, (_with_same_classes(table, titled) for table in usable)))
    guesses = (_guess_labels(table, folder_classes, data) for table in usable if table.files)
    return list(filter(None, guesses))


def _in_named_column(tables: list[Table], title: str) -> list[TableLabels]:
    labels = [_labels_in(table, column) for table in tables if (column := table.column_named(title)) is not None]
    if tables and not labels:
        raise tables[0].missing_column_error(title)
    return labels


def _titled_column(table: Table) -> int | None:
    titles = list(_LABEL_TITLES)
    if table.find_column(["x"]) is not None:  # beside an x, y is a coordinate
        titles.remove("y")
    return table.find_column(titles)


def _labels_in(table: Table, column: int) -> TableLabels:
    return TableLabels(table, column, list(map(_clean_label, table.values(column))))


def _clean_label(cell: str) -> str:
    return "" if cell.lower() in _MISSING_VALUES else numbers.without_zero_decimal(cell)


def _matches_files_by_chance(table: Table) -> bool:
    """The numbers in a list of class names by id, or in a log by epoch, match files named 1.jpg, 2.jpg by chance."""
    if table.role or table.title_key(table.file_column) in sheet.FILE_TITLES:
        return False
    first_values = table.values(table.value_columns()[0])
    are_unique = len(set(first_values)) == len(table.rows)
    is_numbered = all(map(str.isdecimal, table.values(table.file_column)))
    return is_numbered and are_unique and 2 * len(table.rows) < table.finder.file_count


def _without_shape_tables(tables: list[Table], folder_classes: dict[str, str], data: Data) -> list[Table]:
    """Refuses tables of boxes or outlines, unless something else shows that the images have one class each."""
    shape_tables = [table for table in tables if table.files and _has_shapes(table)]
    kept = [table for table in tables if table not in shape_tables]
    titles = [data.label] if data.label else _LABEL_TITLES
    if any(table.files and table.find_column(titles) is not None for table in kept):
        return kept
    for table in shape_tables:
        if not _gives_one_class_per_image(table, folder_classes, data):
            raise _shapes_error(table)
    return kept + shape_tables


def _has_shapes(table: Table) -> bool:
    if table.header:
        keys = list(map(sheet.title_key, table.header))
        return boxes.in_columns(keys) or any(map(_OUTLINE_TITLE.match, keys))
    # path,x1,y1,x2,y2,class
    numeric_count = sum(
        all(re.fullmatch(r"[\d.]*", cell) for cell in table.values(column)) for column in table.value_columns()
    )
    return numeric_count >= 4 and len(table.files) < len(table.rows)


def _gives_one_class_per_image(table: Table, folder_classes: dict[str, str], data: Data) -> bool:
    """It does if the shapes' classes repeat the folders', or if data.label is set and each image has one row."""
    column = table.column_named(data.label) if data.label else table.find_column(_LABEL_TITLES)
    shape_classes = [""] * len(table.rows) if column is None else table.values(column)
    rows = zip(table.resolved.files, shape_classes, strict=True)
    pairs = [(folder_classes.get(names[0], ""), shape_class) for names, shape_class in rows if names]
    return label_types.are_one_to_one(pairs) or (bool(data.label) and len(table.files) == len(pairs))


def _shapes_error(table: Table) -> TaskMismatch:
    if not table.header or boxes.in_columns(list(map(sheet.title_key, table.header))):
        return boxes.detection_error(f"{table.name} holds boxes around objects")
    advice = "For segmentation, draw them as mask images, since tfmill reads no polygons or run lengths."
    return TaskMismatch(f"{table.name} holds outlines of objects. {advice} {label_types.CLASSIFICATION_ADVICE}")


def _with_same_classes(table: Table, known: Sequence[TableLabels]) -> TableLabels | None:
    """Finds the labels in a table for other files, whose column has another title and the same classes."""
    if any(labels.table is table or labels.table.files & table.files for labels in known):
        return None
    return _only_column_of(table, {value for labels in known for value in labels.values})


def _only_column_of(table: Table, classes: Collection[str]) -> TableLabels | None:
    """Returns the labels in the column that holds nothing but these classes, if there is exactly one."""
    allowed = {*classes, ""}
    candidates = (_labels_in(table, column) for column in table.value_columns())
    fitting = [labels for labels in candidates if any(labels.values) and allowed.issuperset(labels.values)]
    return fitting[0] if len(fitting) == 1 else None


def _guess_labels(table: Table, folder_classes: dict[str, str], data: Data) -> TableLabels | None:
    """Finds the labels in a table without a usual title. Returns None where the class folders should count."""
    labels = _mask_column(table) or _indicator_columns(table, data) or _column_equal_to_folders(table, folder_classes)
    if labels:
        return labels
    columns = table.value_columns()
    other_files_classes = {label for name, label in folder_classes.items() if name not in table.files}
    if labels := _only_column_of(table, other_files_classes):
        if len(columns) > 1 and table.files & folder_classes.keys():
            raise _which_label_error(table, has_class_folders=True)
        return labels
    has_class_folders = len(set(folder_classes.values())) > 1 and not (data.format or table.tree.focus)
    if has_class_folders and not any(_may_hold_labels(table, column) for column in columns):
        return None
    covers_few_files = has_class_folders and not table.role and 2 * len(table.files) < len(folder_classes)
    if len(columns) > 1 or covers_few_files:
        raise _which_label_error(table, has_class_folders)
    return _labels_in(table, columns[0])


def _mask_column(table: Table) -> TableLabels | None:
    titled = [column for column in table.value_columns() if "mask" in table.title_key(column)]
    columns = list(filter(table.names_files, titled))
    return _labels_in(table, columns[0]) if len(columns) == 1 else None


def _column_equal_to_folders(table: Table, folder_classes: dict[str, str]) -> TableLabels | None:
    """Of several versions of the labels, finds the one that the folders have too."""
    expected = [folder_classes.get(names[0]) if names else None for names in table.resolved.files]
    for column in table.value_columns():
        if "label" in table.title_key(column) and table.values(column) == expected:
            return _labels_in(table, column)
    return None


def _which_label_error(table: Table, has_class_folders: bool) -> InputError:
    advice = " If the folders are the classes, set data.format=folders." if has_class_folders else ""
    return table.which_column_error(table.value_columns(), "label", advice)


def _may_hold_labels(table: Table, column: int) -> bool:
    title_words = [word for word in splits.words(table.title(column)) if word != "id"]
    is_about_splits = not table.header and re.search("split|fold", table.file, re.IGNORECASE)
    if is_about_splits or _METADATA_WORDS.intersection(title_words[-1:]):
        return False
    values = table.values(column)
    is_file_name = "." in values[0] and table.finder.is_file_name(values[0])
    is_free_text = len(values) >= 10 and len(set(values)) == len(values) and not re.fullmatch(r"[-+\d.,]+", values[0])
    return is_file_name or not is_free_text


def _indicator_columns(table: Table, data: Data) -> TableLabels | None:
    """Reads one-hot or multi-hot labels. A column is an indicator if at least four fifths of its cells are flags."""
    columns = table.value_columns() if table.header else []
    parsed = {table.title(column): list(map(_parse_flag, table.values(column))) for column in columns}
    indicators = {title: flags for title, flags in parsed.items() if 5 * flags.count(None) <= len(flags)}
    class_count = len(indicators) if wanted(data) == Annotation.TAGS else sum(map(any, indicators.values()))
    if class_count < 2:
        return None
    for title, flags in indicators.items():
        if None in flags:
            where = table.where(table.rows[flags.index(None)])
            raise InputError(f"{where} has neither 0 nor 1 under {title}. Fix it, or name one column in data.label.")
    values = [
        tag_lists.packed(title for title in indicators if indicators[title][row]) for row in range(len(table.rows))
    ]
    labels = TableLabels(table, None, values, tuple(indicators))
    are_metadata = (
        not wanted(data) and labels.is_multi_label and 2 * len(indicators) <= len(columns)
    )  # a few among many
    return None if are_metadata else labels


@functools.lru_cache(maxsize=256)
def _parse_flag(cell: str) -> bool | None:
    cleaned = _clean_label(cell)
    try:
        number = float(cleaned.replace(",", "."))
    except ValueError:
        return _FLAG_WORDS.get(cleaned.lower())
    return bool(number) if number in (0, 1) else None
