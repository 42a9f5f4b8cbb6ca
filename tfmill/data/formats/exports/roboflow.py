"""Roboflow's own tables, of which each split's folder has one.

`_classes.csv` has a column of 0 and 1 for each class. `_annotations.csv` has a row for each box: with a header in the
TensorFlow export, and without one in the RetinaNet export. Its COCO, VOC, YOLO and mask exports are those formats.
"""

import re
from collections.abc import Sequence
from typing import ClassVar

from tfmill.base import InputError, Unreadable
from tfmill.data.formats import orientation
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.boxes import Box
from tfmill.data.formats.common import documents
from tfmill.data.formats.exports import export, roboflow_names
from tfmill.data.formats.exports.export import Export, Field, Labels, Record
from tfmill.data.formats.exports.source import NOT_LABELLED, ExportSource
from tfmill.data.formats.file_names import base_name, folder_of
from tfmill.data.formats.tables.sheet import as_cell

Rows = list[tuple[int, list[str]]]

_TOOL = "Roboflow"
_CLASSES_FILE = "_classes.csv"
_BOXES_FILE = "_annotations.csv"
_FIELD = "class"
_UNLABELED = "Unlabeled"  # the column of the images that have no class
_PROBED_LINES = 10
_FILE_TITLE = "filename"
_HEADERLESS_TITLES = ["filename", "xmin", "ymin", "xmax", "ymax", "class"]


class Roboflow(ExportSource):
    """The source for data.format=roboflow."""

    LOOKS_LIKE: ClassVar = "an export of Roboflow, with _classes.csv or _annotations.csv in each split's folder"
    FIELD_NOUN: ClassVar = "column"

    def find(self, tree: Tree, data: Data) -> list[str]:
        if data.label not in (None, _FIELD) and not data.format:  # one class's column, of a plain table
            return []
        names = documents.find(tree, (_CLASSES_FILE, _BOXES_FILE), _has_marks)
        return [name for name in names if base_name(name).lower() in (_CLASSES_FILE, _BOXES_FILE)]

    def parse(self, tree: Tree, names: Sequence[str], data: Data) -> Export:
        parsed = Export()
        for name in names:
            first_line = documents.start_of(tree, name).partition("\n")[0]
            rows = list(documents.csv_rows(tree, name, data, first_line))
            if name.lower().endswith(_CLASSES_FILE):
                _add_classes(parsed, name, rows)
            else:
                _add_boxes(parsed, tree, name, rows)
        return parsed


def _has_marks(start: str) -> bool:
    """A mask export has a `_classes.csv` that names no images. A table with further columns is a plain table."""
    lines = filter(None, map(str.strip, start.splitlines()[:_PROBED_LINES]))
    rows = [[cell.strip('" ') for cell in re.split("[,;\t]", line.strip(",;"))] for line in lines]
    rows = [cells for cells in rows if any(cells)]
    has_header = bool(rows) and rows[0][0].lower() == _FILE_TITLE
    if len(rows) <= has_header or not roboflow_names.source_name(rows[has_header][0]):
        return False
    if not has_header:
        return len(rows[0]) in (1, len(_HEADERLESS_TITLES))
    return set(rows[1][1:]) <= {"0", "1"} or "xmin" in map(str.lower, rows[0])


def _add_classes(parsed: Export, name: str, rows: Rows) -> None:
    (_, header), *body = rows
    if header[0].lower() != _FILE_TITLE:
        raise InputError(f"{name} does not begin with a header of {_FILE_TITLE} and the classes.")
    titles = list(map(as_cell, header[1:]))
    parsed.fields[_FIELD] = Field(export.CHOICES)
    parsed.classes[_FIELD] = list(dict.fromkeys([*parsed.classes.get(_FIELD, []), *titles]))
    for line, (written, *cells) in body:
        with documents.parsing(f"{name} line {line}", _TOOL):
            marks = [(title, cell) for title, cell in _zipped(titles, cells) if title or cell]
            if any(cell not in ("0", "1") for _, cell in marks):
                raise ValueError("each class must have 0 or 1")
        classes = [title for title, cell in marks if cell == "1" and title != _UNLABELED]
        answers = {_FIELD: Labels(classes)}
        unlabelled = NOT_LABELLED if not classes and (_UNLABELED, "1") in marks else ""
        parsed.records.append(Record(name, f"line {line}", written, answers, unlabelled=unlabelled))


def _add_boxes(parsed: Export, tree: Tree, name: str, rows: Rows) -> None:
    has_header = rows[0][1][0].lower() == _FILE_TITLE
    titles = [title.lower() for title in rows[0][1]] if has_header else _HEADERLESS_TITLES
    parsed.fields[_FIELD] = Field(export.BOXES)
    folder = folder_of(name)
    # An image without objects has no row.
    images = {base_name(image): image for image in tree.images if folder_of(image) == folder}
    records = {written: Record(name, "(no row)", written, {_FIELD: Labels()}) for written in images}
    for line, cells in rows[has_header:]:
        record = records.setdefault(cells[0], Record(name, f"line {line}", cells[0], {_FIELD: Labels()}))
        labels = record.answers[_FIELD]
        with documents.parsing(f"{name} line {line}", _TOOL):
            if any(cells[1:]) and cells[0] in images:
                _add_box(labels, dict(_zipped(titles, cells)), tree, images[cells[0]])
    parsed.records += records.values()


def _add_box(labels: Labels, row: dict[str, str], tree: Tree, image: str) -> None:
    try:
        stated = (int(row["width"]), int(row["height"])) if "width" in row else None
        labels.size = labels.size or stated or orientation.upright_size(tree.file(image))
    except Unreadable as reason:
        labels.flaw = str(reason)
        return
    width, height = labels.size
    left, top, right, bottom = (float(row[title]) for title in ("xmin", "ymin", "xmax", "ymax"))
    labels.boxes.append(Box(as_cell(row[_FIELD]), left / width, top / height, right / width, bottom / height))


def _zipped(titles: Sequence[str], cells: Sequence[str]) -> list[tuple[str, str]]:
    if len(cells) < len(list(filter(None, titles))) or any(cells[len(titles) :]):
        raise ValueError("its cells do not match the columns")
    return list(zip(titles, cells, strict=False))
