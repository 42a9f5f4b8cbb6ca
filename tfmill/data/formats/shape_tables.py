"""Tables whose rows are boxes or outlines. Their classes belong to the objects, and not to the images."""

import re
from collections.abc import Mapping, Sequence

from tfmill.base import InputError
from tfmill.data.formats import annotations
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.heuristics import label_types
from tfmill.data.formats.tables.sheet import title_key
from tfmill.data.formats.tables.table import Table

_COORDINATE_TITLES = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("x", "y", "w", "h"),
    ("x", "y", "width", "height"),
    ("xmin", "ymin", "width", "height"),
    ("xcenter", "ycenter"),
    ("left", "top"),
)
_BOX_TITLE = re.compile(r"bbox(es)?$|boundingbox(es)?$|^box(es)?$|regionshape|coordinatesx$")
_BOXES_IN_CELL = re.compile(r"(\d+(,\d+){4}\b ?)+")  # x1,y1,x2,y2,class for each, as keras-yolo3 lists them
_OUTLINE_TITLE = re.compile(r"rle|rlemask|maskrle|encodedpixels|segmentation|polygons?")


def are_box_titles(titles: Sequence[str]) -> bool:
    """Returns whether columns or features of these names describe boxes."""
    keys = list(map(title_key, titles))
    unprefixed = {re.sub(r"^(bbox|box|rect)(?=.)", "", key) for key in keys}
    return any(map(_BOX_TITLE.search, keys)) or any(map(unprefixed.issuperset, _COORDINATE_TITLES))


def has_shapes(table: Table) -> bool:
    """Returns whether the table's rows are boxes or outlines."""
    if table.header:
        return are_box_titles(table.header) or any(_OUTLINE_TITLE.fullmatch(title_key(title)) for title in table.header)
    cells = [row.cells[-1] for row in table.rows if len(row.cells) == 2]
    if cells and all(map(_BOXES_IN_CELL.fullmatch, cells)):
        return True
    # path,x1,y1,x2,y2,class
    numeric_count = sum(
        all(re.fullmatch(r"[\d.]*", cell) for cell in table.values(column)) for column in table.value_columns()
    )
    return numeric_count >= 4 and len(table.files) < len(table.rows)


def refuse(table: Table, class_column: int | None, folder_classes: Mapping[str, str], is_named: bool) -> None:
    """Raises InputError, unless the shapes show that each image has one class.

    Args:
        table: A table of shapes.
        class_column: The column with their classes, if there is one.
        folder_classes: The class of each image that lies in a class folder. The shapes may only repeat it.
        is_named: Whether data.label names the column. Then it is enough that each image has one row.
    """
    shape_classes = [""] * len(table.rows) if class_column is None else table.values(class_column)
    rows = zip(table.resolved.files, shape_classes, strict=True)
    pairs = [(folder_classes.get(names[0], ""), shape_class) for names, shape_class in rows if names]
    if label_types.are_one_to_one(pairs) or (is_named and len(table.files) == len(pairs)):
        return
    if not table.header or are_box_titles(table.header):
        raise annotations.no_task_error(Annotation.BOXES, table.name)
    raise InputError(
        f"{table.name} holds outlines of objects. For segmentation, save them as mask images or in COCO's format. "
        "If each image has one class, set data.task=classification."
    )
