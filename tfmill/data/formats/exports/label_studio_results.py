"""Reads one result of a Label Studio annotation: a choice, a number, a text or a region.

A result is known by the keys of its value, since JSON-MIN and CSV do not state its type.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfmill.data.formats import outlines
from tfmill.data.formats.boxes import Box
from tfmill.data.formats.exports import export, label_studio_brush
from tfmill.data.formats.exports.export import Field, Labels
from tfmill.data.formats.tables.sheet import as_cell

Value = Mapping[str, Any]

_PATH_SEPARATOR = " / "  # between the levels of a taxonomy, as Label Studio shows them
_PLACE_KEYS = frozenset(["x", "points", "rle", "start", "sequence", "imageDataURL", "vertices"])
_CHOICE_KEYS = ("choices", "taxonomy")
_NUMBER_KEYS = ("number", "rating")
_UNREAD = Field(types=())


def read(control: str, value: Value, is_audio: bool) -> tuple[Field, Labels]:
    """Returns what kind of control gave a result, and its labels.

    Args:
        control: The control's name.
        value: The result's value, with the image's `original_width` and `original_height` if they are known.
        is_audio: Whether the task is about a clip.
    """
    if not _PLACE_KEYS.isdisjoint(value):
        return _region(control, value)
    for key in (*_CHOICE_KEYS, *_NUMBER_KEYS, "text"):
        if key not in value:
            continue
        labels = Labels(_names(value[key]))
        aliases = (f"annotations.result.value.{key}", f"{control}.{key}")
        if key in _CHOICE_KEYS:
            return Field(export.CHOICES, rank=1, aliases=aliases), labels
        if key in _NUMBER_KEYS:
            return Field(export.NUMBERS, rank=1, aliases=aliases), labels
        if is_audio:
            return Field(export.TRANSCRIPTS, rank=1, aliases=aliases), labels
        return Field(export.CHOICES, is_typed=False, aliases=aliases), labels  # usually a remark
    return _UNREAD, Labels()


def _names(values: Any) -> list[str]:
    """A choice among nested ones, and one in a taxonomy, is the list of the names on its path."""
    listed = values if isinstance(values, list) else [values]
    paths = (value if isinstance(value, list) else [value] for value in listed)
    names = (_PATH_SEPARATOR.join(map(as_cell, path)) for path in paths)
    return list(filter(None, names))


def _region(control: str, value: Value) -> tuple[Field, Labels]:
    """A control that draws without classes, and one that gives regions a choice, rank below those with labels."""
    label_key = next((key for key in value if key.endswith("labels")), None)
    class_key = label_key or next((key for key in _CHOICE_KEYS if key in value), None)
    is_rectangle = "width" in value and "height" in value
    is_outline = any(key in value for key in ("points", "rle", "radiusX"))
    describes_region = not class_key and any(key in value for key in (*_NUMBER_KEYS, "text"))
    if describes_region or not (is_rectangle or is_outline):
        return _UNREAD, Labels(flaw="it has a region of a kind that is not read, such as a key point")
    field = Field(export.OUTLINES if is_outline else export.RECTANGLES, rank=1 if label_key else 0)
    names = _names(value[class_key]) if class_key else [control]
    if not names:
        return field, Labels(flaw="one of its regions has no label")
    size = (int(value.get("original_width") or 0), int(value.get("original_height") or 0))
    labels = Labels(size=size if all(size) else None)
    if "rle" in value:
        _add_brush(labels, names, value)
    else:
        _add_polygon(labels, names, _corners(value, labels.size or (1, 1)))
    return field, labels


def _corners(value: Value, size: outlines.Size) -> np.ndarray:
    """Returns rows of x and y, in fractions. The values are percentages, and shapes are turned in pixels."""
    if "points" in value:
        return np.asarray(np.array(value["points"], float).reshape(-1, 2) / 100)
    scale = np.array(size) / 100
    if "radiusX" in value:  # x and y are the centre
        radii = np.array([value["radiusX"], value["radiusY"]], float) * scale
        offsets = np.reshape(outlines.ellipse("", 0, 0, *radii).polygons[0], (-1, 2))
    else:  # x and y are the corner about which it is turned
        sides = np.array([value["width"], value["height"]], float) * scale
        offsets = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * sides
    angle = math.radians(value.get("rotation") or 0)
    rotation = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    origin = np.array([value["x"], value["y"]], float) * scale
    return np.asarray((origin + offsets @ rotation) / size)


def _add_polygon(labels: Labels, names: list[str], corners: np.ndarray) -> None:
    if not len(corners):
        return
    corners = corners.round(7)
    edges = [*corners.min(0).tolist(), *corners.max(0).tolist()]
    labels.boxes += [Box(name, *edges) for name in names]
    labels.regions.append(outlines.polygon(_class_of_pixels(names), corners.ravel().tolist()))


def _add_brush(labels: Labels, names: list[str], value: Value) -> None:
    width = int(value["original_width"])
    height = int(value["original_height"])
    try:
        counts = label_studio_brush.painted_runs(value["rle"], width, height)
    except ValueError as error:
        labels.flaw = str(error)
        return
    if len(counts) < 2:  # all of it was erased
        return
    labels.regions.append(outlines.RunLengths(_class_of_pixels(names), counts, width, height, by_rows=True))
    bounds = np.cumsum(counts)
    last_rows, last_columns = np.divmod(bounds[1::2] - 1, width)
    rows, columns = np.divmod(bounds[:-1:2], width)
    wraps = (rows != last_rows).any()
    left = 0 if wraps else int(columns.min())
    right = width if wraps else int(last_columns.max()) + 1
    edges = (left / width, int(rows[0]) / height, right / width, int(last_rows[-1] + 1) / height)
    labels.boxes += [Box(name, *edges) for name in names]


def _class_of_pixels(names: list[str]) -> str:
    """A pixel has one class, so a region with several labels is a class of its own."""
    return " + ".join(sorted(names))
