"""Reads the label objects of FiftyOne's samples, such as a `Classification` or `Detections`."""

import base64
import io
import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfmill.base import Unreadable, limits
from tfmill.data.formats import outlines
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Tree
from tfmill.data.formats.boxes import Box
from tfmill.data.formats.exports import export
from tfmill.data.formats.exports.export import Labels
from tfmill.data.formats.tables.sheet import as_cell
from tfmill.modalities.image import mask_codec

Object = Mapping[str, Any]
_MAX_MASK_VALUES = 256
_MAX_ARRAY_BYTES = 8 * limits.SERVED_PIXELS


class Context(NamedTuple):
    """What a label needs to know of its sample and its field.

    Attributes:
        tree: The data set's files.
        image_size: Returns the image's width and height. It may raise `Unreadable`.
        mask_file: Returns the name in the tree for a mask's path. It may raise `Unreadable`.
        mask_names: The field's classes by their codes in a mask.
    """

    tree: Tree
    image_size: Callable[[], outlines.Size]
    mask_file: Callable[[str], str]
    mask_names: Mapping[int, str]


def types_of(label: Object) -> tuple[Annotation, ...]:
    """Returns the types of annotation that a label can give."""
    if label["_cls"] in ("Detection", "Detections") and any(map(_has_mask, label.get("detections", [label]))):
        return export.OUTLINES
    return _KINDS[label["_cls"]][0] if label["_cls"] in _KINDS else ()


def read(label: Object, context: Context) -> Labels:
    """Returns what a label says. One of a class that tfmill does not read says nothing."""
    if label["_cls"] not in _KINDS:
        return Labels()
    try:
        return _KINDS[label["_cls"]][1](label, context)
    except Unreadable as reason:
        return Labels(flaw=str(reason))


def box(name: str, detection: Object) -> Box:
    """Returns a detection's box, which is given as left, top, width and height in fractions."""
    left, top, width, height = map(float, detection["bounding_box"])
    attributes = detection.get("attributes") or {}
    is_crowd = detection.get("iscrowd", attributes.get("iscrowd"))
    return Box(name, left, top, left + width, top + height, is_crowd in (1, "1"))


def _classification(label: Object, context: Context) -> Labels:
    names = (as_cell(one.get("label")) for one in label.get("classifications", [label]))
    return Labels(list(filter(None, names)))


def _regression(label: Object, context: Context) -> Labels:
    value = label.get("value")
    return Labels([as_cell(value)] if isinstance(value, int | float) else [])


def _detections(label: Object, context: Context) -> Labels:
    labels = Labels()
    for detection in label.get("detections", [label]):
        found = box(as_cell(detection["label"]), detection)
        labels.boxes.append(found)
        if _has_mask(detection):
            labels.size = context.image_size()
            labels.regions.append(_instance(found, detection, labels.size, context))
        else:  # nobody knows which of its pixels are the object
            labels.regions.append(outlines.rectangle(outlines.IGNORED, *found[1:5]))
    labels.regions.sort(key=lambda region: region.label != outlines.IGNORED)
    return labels


def _has_mask(label: Object) -> bool:
    return bool(label.get("mask") or label.get("mask_path"))


def _instance(found: Box, detection: Object, size: outlines.Size, context: Context) -> outlines.RunLengths:
    """An instance's mask is stretched over its box."""
    mask = _array(detection["mask"]) if detection.get("mask") else _mask_in_file(detection["mask_path"], context)
    left, top, right, bottom = (round(edge * side) for edge, side in zip(found[1:5], size * 2, strict=True))
    if not 0 <= (right - left) * (bottom - top) <= limits.SERVED_PIXELS or right < left:
        raise Unreadable(f"its box of {found.label} has an impossible size")
    rows = _nearest(bottom - top, mask.shape[0])
    columns = _nearest(right - left, mask.shape[1])
    return _run_lengths(found.label, (mask != 0)[rows][:, columns])._replace(left=left, top=top)


def _nearest(length: int, source_length: int) -> np.ndarray:
    return (2 * np.arange(length) + 1) * source_length // max(2 * length, 1)


def _polylines(label: Object, context: Context) -> Labels:
    labels = Labels()
    for polyline in label.get("polylines", [label]):
        name = as_cell(polyline["label"])
        shapes = [np.array(points, float).reshape(-1, 2) for points in polyline["points"] if points]
        if not (polyline.get("filled") or polyline.get("closed")):
            labels.flaw = f"its polyline of {name} is an open line, which covers no area"
        if shapes:
            corners = np.concatenate(shapes)
            labels.boxes.append(Box(name, *corners.min(0).tolist(), *corners.max(0).tolist()))
            labels.regions.append(outlines.Polygons(name, [shape.ravel().tolist() for shape in shapes]))
    return labels


def _segmentation(label: Object, context: Context) -> Labels:
    if not label.get("mask"):
        return Labels(mask_file=context.mask_file(label["mask_path"]))
    mask = _array(label["mask"])
    codes = mask_codec.of_pixels(mask) if mask.ndim == 3 else mask
    values = [int(value) for value in np.unique(codes) if value or value in context.mask_names]
    if len(values) > _MAX_MASK_VALUES:
        raise Unreadable(f"its mask has {len(values):,} different values")
    names = context.mask_names or {value: str(value) for value in values}
    regions: list[outlines.Region] = [
        _run_lengths(names.get(value, outlines.IGNORED), codes == value) for value in values
    ]
    return Labels(regions=regions, size=(mask.shape[1], mask.shape[0]))


def _mask_in_file(path: str, context: Context) -> np.ndarray:
    return mask_codec.read(context.tree.file(context.mask_file(path))).codes


def _array(stored: Object) -> np.ndarray:
    """An array is a compressed .npy file, in MongoDB's JSON for bytes."""
    binary = stored["$binary"]
    try:
        compressed = base64.b64decode(binary["base64"] if isinstance(binary, dict) else binary)
        content = zlib.decompressobj().decompress(compressed, _MAX_ARRAY_BYTES)
        array: np.ndarray = np.load(io.BytesIO(content), allow_pickle=False)
    except (ValueError, zlib.error, EOFError, MemoryError) as error:
        raise Unreadable(f"its mask is damaged: {error}") from error
    return array[..., 0] if array.shape[2:] == (1,) else array


def _run_lengths(name: str, inside: np.ndarray) -> outlines.RunLengths:
    changes = np.flatnonzero(np.diff(inside.ravel(), prepend=False))
    counts = np.diff([0, *changes, inside.size]).tolist()
    return outlines.RunLengths(name, counts, inside.shape[1], inside.shape[0], by_rows=True)


_KINDS: dict[str, tuple[tuple[Annotation, ...], Callable[[Object, Context], Labels]]] = {
    "Classification": (export.CHOICES, _classification),
    "Classifications": (export.TAGS, _classification),
    "Regression": (export.NUMBERS, _regression),
    "Detection": (export.BOXES, _detections),
    "Detections": (export.BOXES, _detections),
    "Polyline": (export.OUTLINES, _polylines),
    "Polylines": (export.OUTLINES, _polylines),
    "Segmentation": (export.MASKS, _segmentation),
}
