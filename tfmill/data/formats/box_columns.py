"""Finds the boxes and their classes in a table's columns, and reads them row by row."""

import json
import re
import textwrap
from typing import NamedTuple

import numpy as np

from tfmill.base import InputError, Unreadable
from tfmill.base.questions import Reading
from tfmill.data.formats import box_forms, grouping, label_columns, shape_tables
from tfmill.data.formats.base import Data
from tfmill.data.formats.common import annotated, documents
from tfmill.data.formats.outlines import Size
from tfmill.data.formats.tables.sheet import Row, as_cell, title_key
from tfmill.data.formats.tables.table import Table

_NO_CLASSES = "none"  # as data.label
_CLASS_TITLES = (*label_columns.LABEL_TITLES, *"categories category_name classes name object objects".split())
_CROWD_TITLES = ("iscrowd", "isgroupof", "difficult")
_SIZE_TITLES = [(f"{whose}width", f"{whose}height") for whose in ("image", "img", "")]
_BETWEEN_NUMBERS = re.compile(r"[\s,;|()\[\]]+")
_DECIMAL_COMMA = re.compile(r"^(-?\d+),(\d+)$")
_NOTHING = ("", "nan", "none", "null", "no_box", "no box")
_CREATE_ML = "annotationscoordinatesx"  # whose x and y are the centre
_ANY_FORM = tuple(box_forms.FORMS)


class RowBoxes(NamedTuple):
    """What one row says. Most rows have one box."""

    numbers: np.ndarray  # boxes x 4
    names: list[str]
    is_crowd: bool
    image_size: Size | None


class BoxColumns(NamedTuple):
    """Where a table has its boxes.

    Attributes:
        table: The table.
        numbers: The four columns of a box, or the one whose cells list all the numbers.
        forms: The values of data.box_format that their titles allow.
        classes: The column of the classes, if there is one.
        crowds: The column that marks crowds, if there is one.
        image_size: The columns of the image's width and height, or none.
    """

    table: Table
    numbers: tuple[int, ...]
    forms: tuple[str, ...]
    classes: int | None = None
    crowds: int | None = None
    image_size: tuple[int, ...] = ()

    @property
    def used(self) -> list[int | None]:
        return [*self.numbers, self.classes, self.crowds, *self.image_size]

    def read(self, row: Row) -> RowBoxes:
        """Raises `Unreadable` if the row's boxes are incomplete."""
        cells = [row.cell(column) for column in self.numbers]
        listed = list(map(_numbers_in, cells))
        are_even = len(set(map(len, listed))) == 1
        numbers = np.transpose(listed).ravel() if are_even else np.array([np.nan])
        if len(numbers) % 4 or not np.isfinite(numbers).all():
            raise Unreadable(f"a box is not four numbers: {textwrap.shorten(', '.join(cells), 60)}")
        count = len(numbers) // 4
        names = [box_forms.UNNAMED_CLASS] if self.classes is None else _names_in(row.cell(self.classes))
        if count and (len(names) not in (1, count) or not all(names)):
            raise Unreadable("a box has no class")
        is_crowd = self.crowds is not None and row.cell(self.crowds).lower() in ("1", "true")
        sides = np.nan_to_num([documents.as_number(row.cell(column)) for column in self.image_size], posinf=0)
        size = annotated.stated_size(*sides.tolist()) if len(sides) else None
        return RowBoxes(numbers.reshape(-1, 4), names * count if len(names) == 1 else names[:count], is_crowd, size)


def find(table: Table, data: Data) -> BoxColumns:
    """Returns the columns of a table that `shape_tables.has_boxes`.

    Raises:
        Ambiguous: No title says which column has the classes.
        InputError: The columns of a box are incomplete, or data.label names no column.
    """
    found = _by_titles(table) if table.header else _by_position(table)
    if (data.label or "").lower() == _NO_CLASSES:
        return found._replace(classes=None)
    if data.label and table.column_named(data.label) is None:
        raise table.missing_column_error(data.label)
    if data.label:
        return found._replace(classes=table.column_named(data.label))
    others = [column for column in label_columns.candidates(table, data) if column not in found.used]
    others = [column for column in others if _may_hold_classes(table, column)]
    if found.classes is None and others:
        one_class = Reading("no column, as all the boxes are of one class", {"data.label": _NO_CLASSES})
        raise label_columns.which_column(table, others, "class of the boxes", [one_class])
    return found


def _by_titles(table: Table) -> BoxColumns:
    column_of = {shape_tables.unprefixed(table.title(column)): column for column in reversed(table.value_columns())}
    listing = [column for column in table.value_columns() if shape_tables.are_box_titles([table.title(column)])]
    for titles, forms in shape_tables.COORDINATE_TITLES.items():
        if column_of.keys() >= set(titles):
            found = BoxColumns(table, tuple(column_of[title] for title in titles), forms)
            if table.title_key(found.numbers[0]) == _CREATE_ML:
                found = found._replace(forms=("cxcywh",))
            break
    else:
        if len(listing) != 1:
            advice = "Call them xmin, ymin, xmax and ymax, or x, y, width and height."
            raise InputError(f"{table.name} holds boxes, and it is not clear in which four columns. {advice}")
        found = BoxColumns(table, (listing[0],), _ANY_FORM)

    free = {title_key(table.title(column).rpartition(".")[2]): column for column in reversed(table.value_columns())}
    free = {title: column for title, column in free.items() if column not in found.numbers}
    classes = [free[title] for title in map(title_key, _CLASS_TITLES) if title in free]
    return found._replace(
        classes=min(classes, key=lambda column: _are_numbers(table, column), default=None),  # names before ids
        crowds=next((free[title] for title in _CROWD_TITLES if title in free), None),
        image_size=next(((free[w], free[h]) for w, h in _SIZE_TITLES if w in free and h in free), ()),
    )


def _by_position(table: Table) -> BoxColumns:
    """The file, four numbers and the class, as in keras-retinanet; or the class's name before the numbers."""
    columns = table.value_columns()
    numeric = [column for column in columns if _are_numbers(table, column)]
    if len(numeric) < 4 or len(columns) > 5:
        advice = "Give it a header with the columns path, label, xmin, ymin, xmax and ymax, and a row for each box."
        raise InputError(f"{table.name} holds boxes, in a layout that is not clear. {advice}")
    if len(numeric) == 5 and _looks_like_ids(table, numeric[0]) and not _looks_like_ids(table, numeric[-1]):
        numeric = numeric[1:]
    classes = next((column for column in columns if column not in numeric[:4]), None)
    return BoxColumns(table, tuple(numeric[:4]), _ANY_FORM, classes)


def _are_numbers(table: Table, column: int) -> bool:
    return all(np.isfinite(documents.as_number(cell)) for cell in set(table.values(column)) if cell)


def _looks_like_ids(table: Table, column: int) -> bool:
    cells = set(table.values(column)) - {""}
    return all(map(str.isdecimal, cells)) and max(map(int, cells), default=0) <= len(cells)


def _may_hold_classes(table: Table, column: int) -> bool:
    """Areas, scores and the like do not, and neither does a column with one value."""
    if (
        label_columns.is_bookkeeping(table, column)
        or grouping.is_group_title(table.title(column))
        or table.is_id(column)
    ):
        return False
    cells = set(table.values(column)) - {""}
    is_measure = _are_numbers(table, column) and not _looks_like_ids(table, column)
    return len(cells) > 1 and not is_measure and not any(cell.startswith("[") for cell in cells)


def _numbers_in(cell: str) -> list[float]:
    """A cell may list several. One with a single comma and nothing else between digits has a decimal comma."""
    words = [] if cell.lower() in _NOTHING else _BETWEEN_NUMBERS.split(_DECIMAL_COMMA.sub(r"\1.\2", cell))
    return [documents.as_number(word) for word in words if word]


def _names_in(cell: str) -> list[str]:
    """A row with several boxes may list a class for each, as JSON."""
    try:
        listed = json.loads(cell) if cell.startswith("[") else None
    except ValueError:
        listed = None
    return list(map(as_cell, listed)) if isinstance(listed, list) else [cell]
