"""Which tables hold images' labels, and in which of their columns."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple, NoReturn

from tfmill.base import InputError
from tfmill.data.formats import splits, tag_lists
from tfmill.data.formats.base import Data
from tfmill.data.formats.evidence import OtherTask, boxes, labels
from tfmill.data.formats.placing import Placed
from tfmill.data.formats.tables import sheet
from tfmill.data.formats.tables.sheet import key
from tfmill.data.formats.tables.table import Table

_TITLES = "label labels class class_name category target class_id y label_name category_id tags".split()
_NO_LABEL = ("", "n/a", "#n/a", "nan", "null")
_FLAGS = {"true": True, "x": True, "yes": True, "false": False, "no": False, "": False}
_ABOUT_THE_FILE = frozenset(
    """
    width height size bytes format url source license licence author photographer date time timestamp created md5 sha
    hash checksum camera caption text description fold kfold patient subject session group predicted prediction
    pred reason note notes comment comments valid""".split()
)
_OUTLINES = re.compile(r"^(rle|rlemask|maskrle|encodedpixels|segmentation|polygons?)$")


class Labels(NamedTuple):
    table: Table
    column: int | None  # None where each class has a column
    values: list[str]  # empty for a row without a label
    flags: tuple[str, ...] = ()  # the titles of those columns; each row's value then lists its own, packed

    @property
    def title(self) -> str:
        return "" if self.column is None or not self.table.header else self.table.title(self.column)

    @property
    def is_called_a_label(self) -> bool:
        return self.column is None or self.column == _titled(self.table) or "label" in self.table.file.lower()

    def extras(self) -> list[int]:
        if self.column is not None:
            return self.table.extras(self.column)
        flags = {*_FLAGS, "0", "1", "0.0", "1.0"}
        return [at for at in self.table.extras() if not flags.issuperset(map(str.lower, self.table.values(at)))]

    @property
    def has_tags(self) -> bool:
        """Whether a row marks several columns, or many mark none."""
        counts = Counter(min(len(tag_lists.unpacked(value)), 2) for value in self.values) if self.flags else Counter()
        return bool(counts[2] or 5 * counts[0] > len(self.values))

    def as_classes(self) -> list[str]:
        marked = map(tag_lists.unpacked, self.values)
        return (
            ["+".join(title for title in self.flags if title in own) for own in marked] if self.flags else self.values
        )

    def describe(self) -> str:
        return "one column per class" if self.column is None else f"the column {self.table.title(self.column)}"


def find(tables: Sequence[Table], placed: Sequence[Placed], data: Data) -> list[Labels]:
    """Of the tables that have a column of labels by name, or failing that of all."""
    folders = {one.name: one.label for one in placed}
    usable = [table for table in tables if table.others() and not _is_about_something_else(table)]
    if not data.task:
        usable = _without_outlines(usable, folders, data)
    if data.label:
        chosen = [_of(table, at) for table in usable if (at := table.chosen(data.label)) is not None]
        if usable and not chosen:
            raise usable[0].lacks(data.label)
        return chosen
    if named := [_of(table, at) for table in usable if (at := _titled(table)) is not None]:
        return named + [one for table in usable if (one := _like(table, named))]
    return [one for table in usable if table.files and (one := _unnamed(table, folders, data))]


def _titled(table: Table) -> int | None:
    """Beside an x, y is a coordinate."""
    return table.column([title for title in _TITLES if title != "y" or table.column(["x"]) is None])


def _of(table: Table, column: int) -> Labels:
    return Labels(table, column, list(map(_label, table.values(column))))


def _label(value: str) -> str:
    """pandas writes a column of whole numbers as 1.0 once one of them is missing."""
    return "" if value.lower() in _NO_LABEL else re.sub(r"^(-?\d+)[.,]0$", r"\1", value)


def _is_about_something_else(table: Table) -> bool:
    """A list of class names by id, or a log by epoch, whose numbers match files named 1.jpg, 2.jpg by chance."""
    if table.role or key(table.title(table.file_column)) in sheet.FILE_TITLES:
        return False
    is_one_each = all(len(set(table.values(at))) == len(table.rows) for at in table.others()[:1])
    is_numbered = all(map(str.isdecimal, table.values(table.file_column)))
    return is_numbered and is_one_each and 2 * len(table.rows) < table.finder.count


def _without_outlines(tables: list[Table], folders: dict[str, str], data: Data) -> list[Table]:
    """Tables of boxes or outlines are refused, unless the images have one class each by other evidence."""
    outlined = [table for table in tables if table.files and _has_outlines(table)]
    kept = [table for table in tables if table not in outlined]
    if not outlined or any(
        table.files and table.column([data.label] if data.label else _TITLES) is not None for table in kept
    ):
        return kept
    for table in outlined:
        column = table.chosen(data.label) if data.label else table.column(_TITLES)
        kinds = table.values(column) if column is not None else [""] * len(table.rows)
        pairs = [
            (folders.get(names[0], ""), kind) for names, kind in zip(table.resolved.files, kinds, strict=True) if names
        ]
        if boxes.only_repeat(pairs) or (data.label and len(table.files) == len(pairs)):
            kept.append(table)
        elif boxes.in_columns(list(map(key, table.header))) or not table.header:
            raise boxes.refusal(f"{table.name} holds boxes around objects")
        else:
            advice = "For segmentation, draw them as mask images, since tfmill reads no polygons or run lengths."
            raise OtherTask(f"{table.name} holds outlines of objects. {advice} {labels.OVERRULE}")
    return kept


def _has_outlines(table: Table) -> bool:
    keys = list(map(key, table.header))
    if not keys:  # path,x1,y1,x2,y2,class
        numbers = [at for at in table.others() if all(re.fullmatch(r"[\d.]*", cell) for cell in table.values(at))]
        return len(numbers) >= 4 and len(table.files) < len(table.rows)
    return boxes.in_columns(keys) or any(map(_OUTLINES.match, keys))


def _like(table: Table, named: Sequence[Labels]) -> Labels | None:
    """A table for other images, whose column has another title and the same classes."""
    if any(one.table is table or one.table.files & table.files for one in named):
        return None
    return _column_of(table, {value for one in named for value in one.values})


def _column_of(table: Table, classes: Collection[str]) -> Labels | None:
    fitting = [one for at in table.others() if {*(one := _of(table, at)).values} <= {*classes, ""} and any(one.values)]
    return fitting[0] if len(fitting) == 1 else None


def _unnamed(table: Table, folders: dict[str, str], data: Data) -> Labels | None:
    columns = table.others()
    if len(masked := [at for at in columns if "mask" in key(table.title(at)) and table.names_files(at)]) == 1:
        return _of(table, masked[0])
    if by_flags := _one_column_per_class(table, data):
        return by_flags
    in_folders = [folders.get(names[0]) if names else None for names in table.resolved.files]
    for at in columns:  # of several versions of the labels, the one that the folders have too
        if "label" in key(table.title(at)) and table.values(at) == in_folders:
            return _of(table, at)
    if known := _column_of(table, {label for name, label in folders.items() if name not in table.files}):
        return known if len(columns) == 1 or not table.files & folders.keys() else _ask(table, columns, True)
    has_folders = len(set(folders.values())) > 1 and not (data.format or table.tree.focus)
    if has_folders and not any(_may_hold_labels(table, at) for at in columns):
        return None
    is_a_side_note = has_folders and not table.role and 2 * len(table.files) < len(folders)
    return _of(table, columns[0]) if len(columns) == 1 and not is_a_side_note else _ask(table, columns, has_folders)


def _ask(table: Table, columns: Sequence[int], has_folders: bool) -> NoReturn:
    raise table.which(columns, "label", " If the folders are the classes, set data.format=folders." * has_folders)


def _may_hold_labels(table: Table, column: int) -> bool:
    values = table.values(column)
    is_free_text = len(values) >= 10 and len(set(values)) == len(values) and not re.fullmatch(r"[-+\d.,]+", values[0])
    is_a_file = "." in values[0] and table.finder.knows(values[0])
    words = [word for word in splits.words(table.title(column)) if word != "id"][-1:]
    is_about_splits = not table.header and bool(re.search("split|fold", table.file, re.IGNORECASE))
    return not (is_about_splits or _ABOUT_THE_FILE.intersection(words)) and (is_a_file or not is_free_text)


def _one_column_per_class(table: Table, data: Data) -> Labels | None:
    columns = table.others() if table.header else []
    each = {table.title(at): list(map(_flag, table.values(at))) for at in columns}
    flags = {title: marks for title, marks in each.items() if 5 * marks.count(None) <= len(marks)}
    if sum(map(any, flags.values())) < 2 and not (data.task == "tagging" and len(flags) > 1):
        return None
    for title, marks in flags.items():
        if None in marks:
            where = table.where(table.rows[marks.index(None)])
            raise InputError(f"{where} has neither 0 nor 1 under {title}. Mend it, or name one column in data.label.")
    marked = [[title for title, marks in flags.items() if marks[at]] for at in range(len(table.rows))]
    found = Labels(table, None, list(map(tag_lists.packed, marked)), tuple(flags))
    is_a_side_note = not data.task and found.has_tags and 2 * len(flags) <= len(columns)  # a few among other columns
    return None if is_a_side_note else found


@functools.lru_cache(maxsize=256)
def _flag(cell: str) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(_label(cell).replace(",", ".")))
    except ValueError:
        return _FLAGS.get(_label(cell).lower())
