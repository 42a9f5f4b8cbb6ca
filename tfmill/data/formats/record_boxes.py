"""Boxes in TFRecords: those of the TensorFlow Object Detection API, of TensorFlow Datasets, and tfmill's own."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfmill.base import InputError, Unreadable, counted, text
from tfmill.data.formats import box_forms, boxes, class_order, orientation, record_features, record_labels
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Item, Scan, Tree
from tfmill.data.formats.common import documents
from tfmill.data.formats.record_features import first_present
from tfmill.io.example_proto import Features

_OWN_KEY = "box_names"
_CROWD_KEYS = (
    *(f"image/object/{name}" for name in ("is_crowd", "group_of", "difficult")),
    "objects/is_crowd",
    "objects/is_difficult",
)
_MAP_ITEM = re.compile(r"item\s*:?\s*\{([^{}]*)")
_MAP_FIELD = re.compile(r"""(\w+)\s*:\s*(?:"([^"]*)"|'([^']*)'|(\d+))""")


class _Objects(NamedTuple):
    fractions: np.ndarray  # left, top, right and bottom of each
    classes: list[Any]  # names or ids; none if they are not given
    is_crowd: list[int]


def _of_detection_api(features: Features) -> _Objects:
    edges = [features.get(f"image/object/bbox/{edge}", []) for edge in ("xmin", "ymin", "xmax", "ymax")]
    if len(set(map(len, edges))) > 1:
        raise Unreadable("its boxes do not all have four edges")
    names = features.get("image/object/class/text", [])
    classes = names if any(names) else features.get("image/object/class/label", [])
    return _Objects(np.array(edges, np.float64).T, classes, _crowds(features))


def _of_tensorflow_datasets(features: Features) -> _Objects:
    numbers = np.array(features.get("objects/bbox", []), np.float64)
    if len(numbers) % 4:
        raise Unreadable("its boxes do not all have four edges")
    return _Objects(numbers.reshape(-1, 4)[:, [1, 0, 3, 2]], features.get("objects/label", []), _crowds(features))


def _of_tfmill(features: Features) -> _Objects:
    rows = np.frombuffer(features["label"][0], "<f4").reshape(-1, 6)
    sides = [features["width"][0], features["height"][0]] * 2
    return _Objects(rows[:, :4] / sides, json.loads(features[_OWN_KEY][0]), rows[:, 5].tolist())


_LAYOUTS: dict[str, Callable[[Features], _Objects]] = {  # by a feature that marks them
    _OWN_KEY: _of_tfmill,
    "image/object/bbox/xmin": _of_detection_api,
    "objects/bbox": _of_tensorflow_datasets,
}


def marking_key(probes: Sequence[Features], data: Data) -> str | None:
    """Returns the feature that marks the boxes, if those are to be read. ImageNet's records have a class too."""
    keys = {key for features in probes for key in features}
    key = next((key for key in _LAYOUTS if key in keys), None)
    has_class = data.label or not keys.isdisjoint(record_features.LABEL_KEYS)
    return key if key == _OWN_KEY or wanted(data) == Annotation.BOXES or not has_class else None


def classes_in(features: Features) -> list[str]:
    """Returns the class of each of a record's boxes, as the record has it."""
    key = next((key for key in _LAYOUTS if key in features), None)
    try:
        return [_class_name(value, {}) for value in _LAYOUTS[key](features).classes] if key else []
    except Unreadable:
        return []


def add_items(
    records: Iterable[tuple[Item, Features]], key: str, input_keys: Sequence[str], tree: Tree, scan: Scan
) -> None:
    """Gives the scan an item for each record, with its boxes."""
    name_of = _label_map(tree, scan)
    used = set()
    for item, features in records:
        try:
            found = _boxes(_LAYOUTS[key](features), _turn(features, input_keys), name_of)
        except Unreadable as reason:
            scan.skipped.append((item.source, str(reason)))
            continue
        used |= {box.label for box in found}
        of_objects = [name for name in features if "object" in name or name == _OWN_KEY]
        columns = record_features.metadata_columns(features, [*input_keys, *of_objects])
        scan.items.append(item._replace(label=boxes.packed(found), columns=columns))
    scan.classes = class_order.of(used, name_of.values())


def _boxes(objects: _Objects, turn: int, name_of: Mapping[int, str]) -> list[boxes.Box]:
    count = len(objects.fractions)
    if len(objects.classes) not in (0, count):
        raise Unreadable(f"it has {counted(count, 'boxes')}, and {counted(len(objects.classes), 'classes')}")
    if count and not box_forms.are_fractions(objects.fractions):
        raise Unreadable("its boxes are not in fractions of the image's width and height")
    names = [_class_name(value, name_of) for value in objects.classes] or [box_forms.UNNAMED_CLASS] * count
    crowds = objects.is_crowd if len(objects.is_crowd) == count else [0] * count
    found = []
    for name, edges, is_crowd in zip(names, objects.fractions.tolist(), crowds, strict=True):
        left, top, right, bottom = orientation.upright_bounds(edges, turn)
        found.append(boxes.Box(name, left, top, right, bottom, bool(is_crowd)))
    return found


def _class_name(value: Any, name_of: Mapping[int, str]) -> str:
    if isinstance(value, int) and name_of and value not in name_of:
        raise Unreadable(f"it has the class {value}, which the list of names lacks")
    name = name_of.get(value) or (value if isinstance(value, str) else record_labels.as_text(value))
    if not name:
        raise Unreadable("a box has no class")
    return name


def _crowds(features: Features) -> list[int]:
    flags = [features[key] for key in _CROWD_KEYS if features.get(key)]
    return list(map(any, zip(*flags, strict=False)))


def _turn(features: Features, input_keys: Sequence[str]) -> int:
    """TensorFlow ignores EXIF, so boxes are on the stored pixels, unless the record states the upright size."""
    image = first_present(features, input_keys)
    header = orientation.read_header(image[0]) if image and isinstance(image[0], bytes) else orientation.Header()
    stated = (*features.get("image/width", []), *features.get("image/height", []))
    is_upright = stated == header.upright_size != header.stored_size
    return orientation.UPRIGHT if is_upright else header.orientation


def _label_map(tree: Tree, scan: Scan) -> dict[int, str]:
    """The names of the class ids, from the API's label_map.pbtxt or from TensorFlow Datasets' list."""
    candidates = [name for name in tree.names if name.endswith((".pbtxt", "label.labels.txt"))]
    maps = {}
    for name in candidates:
        if names := _parse_names(name, list(documents.lines(tree, name).values())):
            maps[name] = names
    if not maps:
        return {}
    first, *others = maps
    if other := next((name for name in others if maps[name] != maps[first]), None):
        raise InputError(f"{first} and {other} give the class ids different names. Remove one.")
    scan.used.update(maps)
    return maps[first]


def _parse_names(file: str, lines: list[str]) -> dict[int, str]:
    if file.endswith(".txt"):
        return dict(enumerate(map(text.normalize_name, lines)))
    names = {}
    for item in _MAP_ITEM.findall("\n".join(line for line in lines if not line.startswith("#"))):
        fields = {key: "".join(values) for key, *values in _MAP_FIELD.findall(item)}
        if fields.get("id", "").isdecimal() and (name := fields.get("display_name") or fields.get("name")):
            names[int(fields["id"])] = text.normalize_name(name)
    return dict(sorted(names.items()))
