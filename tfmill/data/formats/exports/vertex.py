"""Vertex AI's import files for images, in JSON Lines and CSV: one label, several labels, or boxes.

A row of CSV is `[ML_USE],GCS_FILE_PATH,[LABEL,...]`, or has one label and the four corners of its box.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from tfmill.base import InputError
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import annotations, splits
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.boxes import Box
from tfmill.data.formats.common import documents
from tfmill.data.formats.exports import export
from tfmill.data.formats.exports.export import Export, Field, Labels, Record
from tfmill.data.formats.exports.source import ExportSource
from tfmill.data.formats.tables.sheet import as_cell

_TOOL = "Vertex AI"
_SUFFIXES = (".jsonl", ".json", ".ndjson", ".csv")
_JSON_MARK = re.compile(r'"(imageGcsUri|image_gcs_uri)"\s*:')
_CSV_MARK = re.compile(
    r'(?:"?(?P<use>[a-z]*)"?\s*[,;\t]\s*)?"?gs://[^,;\t\n"]+\.(?:jpe?g|png|gif|bmp|ico|webp|tiff?)"?\s*(?:[,;\t\n]|$)',
    re.IGNORECASE,
)
_LABEL = re.compile(r"[^\W\d][\w-]*")  # as the specification has it, and with the hyphen that people use
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)
_ML_USE = "aiplatform.googleapis.com/ml_use"
_ANNOTATION_SET = "aiplatform.googleapis.com/annotation_set_name"
_CLASS_KEYS = ("classificationAnnotation", "classificationAnnotations")
_CLASSES = "classificationAnnotations"
_BOXES = "boundingBoxAnnotations"
_FIELDS = {
    _CLASSES: Field(export.CHOICES, aliases=(*_CLASS_KEYS, *(f"{key}.displayName" for key in _CLASS_KEYS))),
    _BOXES: Field(export.BOXES, aliases=(f"{_BOXES}.displayName",)),
}


class VertexImport(ExportSource):
    """The source for data.format=vertex."""

    LOOKS_LIKE: ClassVar = "images with an import file of Vertex AI (JSON Lines or CSV)"

    def find(self, tree: Tree, data: Data) -> list[str]:
        names = documents.find(tree, _SUFFIXES, _has_marks)
        return [name for name in names if data.format or not _is_csv(name) or not _is_plain_table(tree, name, data)]

    def parse(self, tree: Tree, names: Sequence[str], data: Data) -> Export:
        records: list[Record] = []
        for name in names:
            records += _csv_records(tree, name, data) if _is_csv(name) else _json_records(tree, name, data)
        fields = _name_fields(records)
        return Export(records, fields, splits_from="each image's ML use")


def _has_marks(start: str) -> bool:
    return bool(_JSON_MARK.search(start) if start.startswith(("{", "[")) else _CSV_MARK.match(start))


def _is_csv(name: str) -> bool:
    return name.lower().endswith(".csv")


def _is_plain_table(tree: Tree, name: str, data: Data) -> bool:
    """A table without a header may list numbers, or tags in one cell. Vertex AI has neither."""
    rows = list(_csv_rows(tree, name, data))
    if any(use or _is_box(cells) for _, use, _, cells in rows):
        return False
    widths = {len(cells) for *_, cells in rows if cells}
    follows_specification = all(_LABEL.fullmatch(cell) for *_, cells in rows for cell in cells)
    return len(widths) == 1 and not follows_specification


def _json_records(tree: Tree, name: str, data: Data) -> Iterator[Record]:
    for place, content in documents.json_records(tree, name, data):
        with documents.parsing(f"{name} {place}", _TOOL):
            yield _json_record(name, place, _camel_case(content))


def _json_record(name: str, place: str, content: Mapping[str, Any]) -> Record:
    """The answers are by the field and the annotation set, with a slash between."""
    answers: dict[str, Labels] = defaultdict(Labels)
    classes = [content.get(_CLASS_KEYS[0]), *(content.get(_CLASS_KEYS[1]) or [])]
    for annotation in map(_camel_case, filter(None, classes)):
        if label := as_cell(annotation["displayName"]):
            answers[_answer_key(_CLASSES, annotation)].values.append(label)
    for annotation in map(_camel_case, content.get(_BOXES) or []):
        # An export omits a coordinate that is 0.
        left, top, right, bottom = (float(annotation.get(key, 0)) for key in ("xMin", "yMin", "xMax", "yMax"))
        box = Box(as_cell(annotation["displayName"]), left, top, right, bottom)
        answers[_answer_key(_BOXES, annotation)].boxes.append(box)
    resource_labels = dict(content.get("dataItemResourceLabels") or {})
    role = _role(as_cell(resource_labels.pop(_ML_USE, "")), f"{name} {place}")
    columns = tuple((key, as_cell(value)) for key, value in resource_labels.items())
    return Record(name, place, as_cell(content["imageGcsUri"]), dict(answers), role, columns)


def _camel_case(content: Mapping[str, Any]) -> dict[str, Any]:
    """Protocol buffers accept image_gcs_uri for imageGcsUri."""
    return {re.sub(r"_([a-z])", lambda match: match[1].upper(), key): value for key, value in content.items()}


def _answer_key(field: str, annotation: Mapping[str, Any]) -> str:
    return f"{field}/{(annotation.get('annotationResourceLabels') or {}).get(_ANNOTATION_SET, '')}"


def _name_fields(records: Sequence[Record]) -> dict[str, Field]:
    """Returns the fields, and renames the answers to them. Annotation sets are fields where there are several."""
    keys = sorted({key for record in records for key in record.answers})
    named_sets = [key for key in keys if not key.endswith("/")]
    names = {}
    fields = {}
    for key in keys:
        field, _, annotation_set = key.partition("/")
        has_several_sets = sum(other.startswith(field) for other in named_sets) > 1
        names[key] = annotation_set if annotation_set and has_several_sets else field
        fields[names[key]] = _FIELDS[field]
    for record in records:
        parts = defaultdict(list)
        for key in list(record.answers):
            parts[names[key]].append(record.answers.pop(key))
        record.answers.update({name: Labels.joined(labels) for name, labels in parts.items()})
    return fields


def _csv_rows(tree: Tree, name: str, data: Data) -> Iterator[tuple[str, str, str, list[str]]]:
    """Yields each row's place, its ML use, its URI, and the cells after that."""
    for line, cells in documents.csv_rows(tree, name, data, documents.start_of(tree, name)):
        use = "" if "://" in cells[0] or len(cells) == 1 else cells.pop(0)
        while not cells[-1] and len(cells) > 1:
            cells.pop()
        yield f"line {line}", use, cells[0], list(map(as_cell, cells[1:]))


def _csv_records(tree: Tree, name: str, data: Data) -> list[Record]:
    records = []
    for place, use, uri, cells in _csv_rows(tree, name, data):
        where = f"{name} {place}"
        if "://" not in uri:
            raise InputError(f"{where} has {uri!r} where an image's URI should be, such as gs://bucket/a.jpg.")
        answers = {}
        if _is_box(cells):
            with documents.parsing(where, _TOOL):
                answers[f"{_BOXES}/"] = Labels(boxes=[_box(cells)])
        elif cells:
            answers[f"{_CLASSES}/"] = Labels(list(filter(None, cells)))
        records.append(Record(name, place, uri, answers, _role(use, where)))
    return _one_for_each_image(records, data)


def _is_box(cells: Sequence[str]) -> bool:
    """A box's corners are fractions, or have empty cells between them. Classes may be whole numbers."""
    corners = cells[1:]
    numbers = list(filter(_NUMBER.fullmatch, corners))
    return len(numbers) >= 2 and ("" in corners or len(corners) == 8 or not all(map(str.isdecimal, numbers)))


def _box(cells: Sequence[str]) -> Box:
    label, *corners = cells
    xs = [float(cell.replace(",", ".")) for cell in corners[::2] if cell]
    ys = [float(cell.replace(",", ".")) for cell in corners[1::2] if cell]
    if len(xs) != len(ys) or len(xs) not in (2, 4):
        raise ValueError("a box has two or four corners, as in X_MIN,Y_MIN,,,X_MAX,Y_MAX,,")
    return Box(label, min(xs), min(ys), max(xs), max(ys))


def _one_for_each_image(records: list[Record], data: Data) -> list[Record]:
    """Joins the rows about one image. Its rows' classes are joined as tags, or else stay apart as votes."""
    key = f"{_CLASSES}/"
    by_image = defaultdict(list)
    for record in records:
        by_image[record.written, record.role].append(record)
    classes = {
        image: [row.answers[key].values for row in rows if key in row.answers] for image, rows in by_image.items()
    }
    has_tags = any(len(values) > 1 for rows in classes.values() for values in rows)
    disputed = [uri for (uri, _), rows in classes.items() if any(values != rows[0] for values in rows)]
    if disputed and not has_tags and annotations.wanted(data) == Annotation.CLASS:
        return records
    if disputed and not has_tags and not annotations.wanted(data):
        readings = [
            annotations.reading_as(Annotation.TAGS, "a row for each of an image's tags"),
            annotations.reading_as(Annotation.CLASS, "one class for each image, where most of its rows agree"),
        ]
        raise Ambiguous(f"{records[0].document} gives {disputed[0]} different labels in different rows.", readings)
    joined = []
    for rows in by_image.values():
        keys = {key for row in rows for key in row.answers}
        answers = {key: Labels.joined(row.answers[key] for row in rows if key in row.answers) for key in keys}
        joined.append(rows[0]._replace(answers=answers))
    return joined


def _role(use: str, where: str) -> str:
    if use.lower() in ("", "unassigned"):
        return ""
    if not splits.role(use):
        raise InputError(f"{where}: the ML use is {use!r}, not training, validation or test.")
    return splits.role(use)
