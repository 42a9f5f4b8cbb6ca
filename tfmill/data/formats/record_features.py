"""Which features of other people's records hold the image and the label, and how the label is written."""

import functools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfmill.base import InputError, Unreadable, nearest, text
from tfmill.data.formats import splits, tag_lists
from tfmill.data.formats.base import Columns, Data
from tfmill.data.formats.evidence import boxes
from tfmill.io.example_proto import Features
from tfmill.modalities.image import image_codec

IMAGE = ("image", "image/encoded", "image_raw")
_NAMES, _IDS = ("class_name", "image/class/text"), ("label", "image/class/label", "class")
LABEL = (*_NAMES, *_IDS)
OWN = {"tag_names": "tagging", "target_value": "regression"}  # our records' features that give the task
_LABEL_WORDS = frozenset("label labels class category target y".split())
_SIDE_WORDS = frozenset("height width depth channels rows cols shape size h w format".split())
_SIZE_WORDS = _SIDE_WORDS | {"filename", "name", "id", "index", "source"}
MASK = re.compile(r"mask|segment|annotation|trimap", re.IGNORECASE)
_SMALLEST_PICTURE = 48  # values
_LARGEST_ID = 2**24


class Chosen(NamedTuple):
    input: tuple[str, ...]  # the first of these that a record has counts
    label: tuple[str, ...]
    is_pair: bool = False


def first(features: Features, keys: Sequence[str]) -> list[Any]:
    return next((features[key] for key in keys if features.get(key)), [])


def is_encoded(values: list[Any]) -> bool:
    try:
        return bool(values) and isinstance(values[0], bytes) and image_codec.decode(values[0]).format != "TGA"
    except Unreadable:  # TGA has no magic number
        return False


def choose_input(probes: Sequence[Features], data: Data, shown: str) -> tuple[str, ...]:
    known = _known(probes)
    if data.input:
        return (_existing(data.input, known, shown),)
    if not probes or any(key in known for key in IMAGE):
        return IMAGE
    large = [key for key in known if _size(known[key]) >= _SMALLEST_PICTURE and key != data.label]
    inputs = [key for key in large if not (MASK.search(key) or _LABEL_WORDS.intersection(splits.words(key)))]
    if len(inputs := [key for key in inputs if is_encoded(known[key])] or inputs) != 1:
        problem = "Which feature holds the image" if inputs else "No feature looks like an image"
        raise InputError(f"{problem} in {shown}{'?' if inputs else '.'} {_listed(known)} Name it in data.input.")
    return (inputs[0],)


def choose(probes: Sequence[Features], data: Data, shown: str) -> Chosen:
    known, inputs = _known(probes), choose_input(probes, data, shown)
    others = {key: values for key, values in known.items() if key not in inputs}
    if data.label:
        keys: tuple[str, ...] = (_existing(data.label, known, shown),)
    elif own := [key for key in OWN if key in known]:
        keys = (own[0],)
    elif not probes or any(key in known for key in LABEL):
        keys = LABEL
    else:
        keys = (_only_label(others, data, shown),)
    if not any(_is_picture(first(one, keys), first(one, inputs)) for one in probes[:8]):
        return Chosen(inputs, keys)
    return Chosen(inputs, tuple(key for key in keys if key in known), is_pair=True)


def _only_label(others: Features, data: Data, shown: str) -> str:
    if not data.task and (boxed := [key for key in others if "bbox" in key or boxes.in_columns([key])]):
        raise boxes.refusal(f"The records in {shown} have {boxed[0]}")
    plain = [key for key in others if not _SIZE_WORDS.intersection(splits.words(key)[-1:])]
    worded = [key for key in others if _LABEL_WORDS.intersection(splits.words(key)[-2:])]
    found = [key for key in worded if key in plain] or worded or plain
    if len(found) != 1:
        problem = f"Which feature is the label in {shown}?" if found else f"The records in {shown} have no label."
        raise InputError(f"{problem} Beside the image they have: {', '.join(others)}. Name the label in data.label.")
    return found[0]


def columns(features: Features, used: Collection[str]) -> Columns:
    """What else a record says in a word or a number, such as its camera."""
    found = ((key, values[0]) for key, values in sorted(features.items()) if len(values) == 1 and _is_extra(key, used))
    legible = ((key, one) for key, one in found if not isinstance(one, bytes) or (len(one) < 256 and _is_name(one)))
    return tuple((key, shown) for key, one in legible if (shown := _as_text(one)))


def _is_extra(key: str, used: Collection[str]) -> bool:
    return key not in used and key not in LABEL and not _is_about_the_record(key)


@functools.lru_cache(maxsize=1024)
def _is_about_the_record(key: str) -> bool:
    return key == "source" or bool(_SIDE_WORDS.intersection(splits.words(key)[-1:]))


def id_key(chosen: Chosen) -> tuple[str, ...]:
    """The features with the classes' ids, where the label itself is a name."""
    return _IDS if chosen.label[: len(_NAMES)] == _NAMES else ()


def labels_of(values: Sequence[list[Any]], key: str, shown: str, exact: bool = False) -> list[str]:
    """Each record's label as text; empty where it has none. If any has several, all are packed as tags."""
    raw = [one[0] for one in values if len(one) == 1 and isinstance(one[0], bytes) and one[0]]
    numbers = {} if all(map(_is_name, raw)) else dict(zip(raw, _numbers(raw, key, shown), strict=True))
    is_one_hot = len({len(one) for one in values if one}) == 1 and all({*one} <= {0, 1} for one in values)
    each = [numbers.get(one[0], one) if len(one) == 1 else one for one in values]
    if is_one_hot or numbers:
        each = [np.flatnonzero(one).tolist() if len(one) > 1 else one for one in each]
    if any(len(one) > 1 for one in each):
        return [tag_lists.packed(map(_as_text, one)) for one in each]
    return [(repr(one[0]) if exact and isinstance(one[0], float) else _as_text(one[0])) if one else "" for one in each]


def _as_text(value: bytes | float) -> str:
    if isinstance(value, bytes):
        return text.clean(value.decode().strip())
    return str(int(value)) if float(value).is_integer() else "" if np.isnan(value) else f"{value:.6g}"


def _is_name(raw: bytes) -> bool:
    name = raw.decode(errors="replace").strip()
    return bool(name) and text.printable(name) == name and "\ufffd" not in name


def _numbers(raw: list[bytes], key: str, shown: str) -> list[list[Any]]:
    """What NumPy's tobytes() wrote, in the one type under which every record holds a class."""
    readings = list(_readings(raw))
    for values in readings:
        if values.shape[1] > 1 and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
            return list(values.tolist())
    for values in readings:
        if values.shape[1] == 1 and ((values >= -1) & (values < _LARGEST_ID) & (values == np.rint(values))).all():
            return list(values.tolist())
    for values in readings:  # tags and measurements
        is_measured = values.shape[1] == 1 and values.dtype.kind == "f"
        if is_measured or np.isin(values, (0, 1)).all():
            return list(values.tolist())
    raise InputError(f"In {shown}, {key} holds bytes that are no name, number or one-hot row: {raw[0][:16]!r}.")


def _readings(raw: list[bytes]) -> Iterator[np.ndarray]:
    for dtype in map(np.dtype, ("<i8", "<f8", "<i4", "<f4", "<i2", "u1", ">i8", ">i4", ">i2")):
        if len(set(map(len, raw))) == 1 and len(raw[0]) % dtype.itemsize == 0:
            values = np.frombuffer(b"".join(raw), dtype).reshape(len(raw), -1)
            if np.isfinite(values).all():
                yield values


def _is_picture(label: list[Any], given: list[Any]) -> bool:
    """An encoded image, or raw values at least a third as many as the input's, and no one-hot row."""
    if _size(label) < _SMALLEST_PICTURE:
        return False
    set_values = len(label[0].strip(b"\0")) if isinstance(label[0], bytes) else 9 * (int(np.count_nonzero(label)) - 1)
    return is_encoded(label) or (3 * _size(label) >= _size(given) and not is_encoded(given) and set_values > 8)


def _size(values: list[Any]) -> int:
    return len(values[0]) if len(values) == 1 and isinstance(values[0], bytes) else len(values)


def _known(probes: Sequence[Features]) -> Features:
    """An example of each feature."""
    return {key: values for one in reversed(probes) for key, values in one.items() if values}


def _existing(key: str, known: Features, shown: str) -> str:
    if known and key not in known:
        raise InputError(f"The records in {shown} have no {key}.{nearest(key, known) or f' {_listed(known)}'}")
    return key


def _listed(known: Features) -> str:
    return f"The features are: {', '.join(sorted(known))}."
