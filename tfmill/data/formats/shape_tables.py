"""Tables whose rows are boxes or outlines. Their classes belong to the objects, and not to the images."""

import re
from collections.abc import Mapping, Sequence

from tfmill.base import InputError
from tfmill.data.formats.heuristics import label_types
from tfmill.data.formats.tables.sheet import title_key
from tfmill.data.formats.tables.table import Table

_SIZES = (("w", "h"), ("width", "height"))
_TOP_LEFTS = (("xmin", "ymin"), ("x1", "y1"), ("x0", "y0"), ("left", "top"))
_CENTRES = (("xcenter", "ycenter"), ("xcentre", "ycentre"), ("centerx", "centery"), ("cx", "cy"), ("xc", "yc"))
COORDINATE_TITLES: dict[tuple[str, ...], tuple[str, ...]] = {  # and the values of data.box_format that they allow
    ("xmin", "ymin", "xmax", "ymax"): ("xyxy",),
    ("x0", "y0", "x1", "y1"): ("xyxy",),
    ("x1", "y1", "x2", "y2"): ("xyxy",),
    ("left", "top", "right", "bottom"): ("xyxy",),
    **{(*corner, *size): ("xywh",) for corner in _TOP_LEFTS for size in _SIZES},
    **{(*centre, *size): ("cxcywh",) for centre in _CENTRES for size in _SIZES},
    **{("x", "y", *size): ("xywh", "cxcywh") for size in _SIZES},
}
_BOX_TITLE = re.compile(r"bbox(es)?$|boundingbox(es)?$|^(objects?)?box(es)?$|regionshape|coordinatesx$")
_BOXES_IN_CELL = re.compile(r"(\d+(,\d+){4}\b ?)+")  # x1,y1,x2,y2,class for each, as keras-yolo3 lists them
_OUTLINE_TITLE = re.compile(r"rle|rlemask|maskrle|encodedpixels|segmentation|polygons?")


def unprefixed(title: str) -> str:
    """Returns the form in which a coordinate's title is compared: `xmin` for `bbox_x_min`."""
    return re.sub(r"^(bbox|bndbox|box|rect)(?=.)", "", title_key(title.rpartition(".")[2]))


def are_box_titles(titles: Sequence[str]) -> bool:
    """Returns whether columns or features of these names describe boxes."""
    coordinates = set(map(unprefixed, titles))
    return any(_BOX_TITLE.search(title_key(title)) for title in titles) or any(
        map(coordinates.issuperset, COORDINATE_TITLES)
    )


def has_shapes(table: Table) -> bool:
    """Returns whether the table's rows are boxes or outlines."""
    return has_boxes(table) or any(_OUTLINE_TITLE.fullmatch(title_key(title)) for title in table.header)


def has_boxes(table: Table) -> bool:
    """Returns whether the table's rows are boxes."""
    if table.header:
        return are_box_titles(table.header)
    cells = [row.cells[-1] for row in table.rows if len(row.cells) == 2]
    if cells and all(map(_BOXES_IN_CELL.fullmatch, cells)):
        return True
    # path,x1,y1,x2,y2,class
    numeric_count = sum(
        all(re.fullmatch(r"[\d.]*", cell) for cell in table.values(column)) for column in table.value_columns()
    )
    return numeric_count >= 4 and len(table.files) < len(table.rows)


def give_each_image_a_class(
    table: Table, class_column: int | None, folder_classes: Mapping[str, str], is_named: bool
) -> bool:
    """Returns whether the shapes show that each image has one class.

    Args:
        table: A table of shapes.
        class_column: The column with their classes, if there is one.
        folder_classes: The class of each image that lies in a class folder. The shapes may only repeat it.
        is_named: Whether data.label names the column. Then it is enough that each image has one row.
    """
    shape_classes = [""] * len(table.rows) if class_column is None else table.values(class_column)
    rows = zip(table.resolved.files, shape_classes, strict=True)
    pairs = [(folder_classes.get(names[0], ""), shape_class) for names, shape_class in rows if names]
    return label_types.are_one_to_one(pairs) or (is_named and len(table.files) == len(pairs))


def refusal(table: Table) -> InputError:
    """Returns the error for shapes where classes were expected."""
    if has_boxes(table):
        return InputError(f"{table.name} holds boxes around objects. To learn them, set data.task=detection.")
    return InputError(
        f"{table.name} holds outlines of objects. For segmentation, save them as mask images or in COCO's format. "
        "If each image has one class, set data.task=classification."
    )
