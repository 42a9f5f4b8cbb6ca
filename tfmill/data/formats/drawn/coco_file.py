"""Parses one COCO file, as cocodataset.org/#format-data describes it."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import pydantic

from tfmill.base import InputError, Unreadable
from tfmill.data.formats import outlines, splits
from tfmill.data.formats.base import Columns, Data, Tree
from tfmill.data.formats.common import annotated, documents
from tfmill.data.formats.common.annotated import AnnotatedImage, Bounds, Kind, Shape
from tfmill.data.formats.drawn import annotation_files
from tfmill.data.formats.drawn.annotation_files import Record

_STANDARD_KEYS = frozenset("license coco_url flickr_url date_captured url path extra".split())  # of an image
_SPLIT_KEYS = ("split", "subset")


def _as_polygons(segmentation: object) -> object:
    """Some scripts write a single polygon without the list around it."""
    is_flat = isinstance(segmentation, list) and segmentation and not isinstance(segmentation[0], list)
    return [segmentation] if is_flat else segmentation or []


class _Document(Record):
    images: list[Any]
    annotations: list[Any] | None = None
    categories: list[Any] | None = None
    info: Any = None


class _Image(Record, extra="allow"):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(Record):
    id: str
    name: str = ""


class _RunLengths(Record):
    counts: Any  # checked when they are drawn
    size: tuple[int, int]  # the height comes first


class _Annotation(Record):
    image_id: str
    category_id: str | None = None
    bbox: Annotated[tuple[float, float, float, float] | None, pydantic.BeforeValidator(lambda box: box or None)] = None
    segmentation: Any = None
    keypoints: Any = None
    iscrowd: bool | None = False
    ignore: bool | None = False


class _Polygons(Record):
    segmentation: Annotated[list[list[float]], pydantic.BeforeValidator(_as_polygons)]


class CocoFile(NamedTuple):
    """One file's content. Its images have not been located yet.

    Attributes:
        images: In the file's order.
        classes: The categories' names, in the file's order.
        unsupported: What it holds in place of objects or classes, such as "captions", or "".
        orphans: How many annotations name an image that it does not list.
        is_from_label_studio: Whether that tool wrote it.
    """

    images: list[AnnotatedImage]
    classes: list[str]
    unsupported: str
    orphans: int
    is_from_label_studio: bool


def read(tree: Tree, name: str, data: Data) -> CocoFile:
    """Parses the file of this name.

    Raises:
        InputError: If it is damaged, or gives one id to two images or categories.
    """
    document = annotation_files.validated(_Document, documents.read_json(tree, name, data), name)
    images = _images(document.images, name)
    class_of = _categories(document.categories or [], name)
    records = document.annotations or []
    unsupported = _unsupported(records[0], class_of) if records else ""
    orphans = 0
    for index in range(0 if unsupported else len(records)):
        record = annotation_files.validated(_Annotation, records[index], name, "annotations", index)
        records[index] = None  # a large file is not held twice
        if record.image_id in images:
            _add(record, images[record.image_id], class_of, index)
        else:
            orphans += 1
    for image in images.values():
        image.shapes.sort(key=_area, reverse=True)  # COCO has no order of depth, and a tie must show on its wearer
    is_from_label_studio = isinstance(document.info, dict) and document.info.get("contributor") == "Label Studio"
    return CocoFile(list(images.values()), list(class_of.values()), unsupported, orphans, is_from_label_studio)


def _images(records: Sequence[object], name: str) -> dict[str, AnnotatedImage]:
    images: dict[str, AnnotatedImage] = {}
    for index, value in enumerate(records):
        record = annotation_files.validated(_Image, value, name, "images", index)
        columns = _columns(record)
        role = next((splits.role(cell) for title, cell in columns if title in _SPLIT_KEYS), "")
        size = annotated.stated_size(record.width, record.height)
        image = AnnotatedImage(name, record.file_name, size, role=role, columns=columns)
        first = images.setdefault(record.id, image)
        if first.written != image.written:
            raise InputError(f"{name} gives the id {record.id} to two images: {first.written} and {image.written}.")
    return images


def _columns(record: _Image) -> Columns:
    others = {key: value for key, value in (record.model_extra or {}).items() if key not in _STANDARD_KEYS}
    return tuple((key, str(value)) for key, value in others.items() if isinstance(value, str | int | float))


def _categories(records: Sequence[object], name: str) -> dict[str, str]:
    class_of: dict[str, str] = {}
    for index, value in enumerate(records):
        record = annotation_files.validated(_Category, value, name, "categories", index)
        label = annotated.class_name(record.name) or record.id
        if class_of.setdefault(record.id, label) != label:
            raise InputError(f"{name} gives the id {record.id} to two categories: {class_of[record.id]} and {label}.")
    return class_of


def _unsupported(record: object, class_of: dict[str, str]) -> str:
    if not isinstance(record, dict) or str(record.get("category_id")) in class_of:
        return ""
    if "segments_info" in record:
        return "panoptic segments"
    return "captions" if "caption" in record else ""


def _add(record: _Annotation, image: AnnotatedImage, class_of: dict[str, str], index: int) -> None:
    label = class_of.get(record.category_id or "") if class_of else record.category_id
    if not label:
        image.problem = f"annotations[{index}] has the category_id {record.category_id}, which is not in categories"
        return
    region = _region(record, outlines.IGNORED if record.ignore else label, image, index)
    try:
        bounds = _bounds(record, region)
    except Unreadable as reason:
        image.problem = f"annotations[{index}]: {reason}"
        return
    if region or bounds:
        kind = Kind.BOX if not region or (record.bbox and _is_rectangle(region)) else Kind.OUTLINE
        image.shapes.append(Shape(kind, label, region, bounds, bool(record.iscrowd or record.ignore)))
    elif record.keypoints:
        image.shapes.append(Shape(Kind.POINT, label))
    elif record.segmentation is None:
        image.tags.append(label)
    else:
        image.shapes.append(Shape(Kind.OTHER, label))


def _region(record: _Annotation, label: str, image: AnnotatedImage, index: int) -> outlines.Region | None:
    place = (image.annotation_file, "annotations", index)
    if record.segmentation and isinstance(record.segmentation, dict):
        runs = annotation_files.validated(_RunLengths, record.segmentation, *place, "segmentation")
        height, width = runs.size
        image.size = image.size or annotated.stated_size(width, height)
        if image.size != (width, height):
            image.problem = f"annotations[{index}] has run lengths for {width}x{height}, which is not the stated size"
        return outlines.RunLengths(label, runs.counts, width, height)
    polygons = annotation_files.validated(_Polygons, {"segmentation": record.segmentation}, *place).segmentation
    with_area = [coordinates for coordinates in polygons if len(coordinates) > 4]
    return outlines.Polygons(label, with_area) if with_area else None


def _bounds(record: _Annotation, region: outlines.Region | None) -> Bounds | None:
    if record.bbox:
        left, top, width, height = record.bbox
        return left, top, left + width, top + height
    if region is None or isinstance(region, outlines.Polygons):
        return annotated.bounds_of(region.polygons) if region else None
    inside = outlines.window_of(region)
    columns = np.flatnonzero(inside.any(0)).tolist()
    rows = np.flatnonzero(inside.any(1)).tolist()
    return (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1) if rows else (0, 0, 0, 0)


def _is_rectangle(region: outlines.Region) -> bool:
    """Converters from formats of boxes write each box as a polygon too, with or without the first corner again."""
    if not isinstance(region, outlines.Polygons) or len(region.polygons) > 1 or len(region.polygons[0]) not in (8, 10):
        return False
    xs = region.polygons[0][::2]
    ys = region.polygons[0][1::2]
    return len(set(xs)) <= 2 and len(set(ys)) <= 2 and len(set(zip(xs, ys, strict=True))) != 3


def _area(shape: Shape) -> float:
    left, top, right, bottom = shape.bounds or (0, 0, 0, 0)
    return abs((right - left) * (bottom - top))
