"""Finds which features of other programs' TFRecords hold the image and the label.

The choice goes by the `probes`, which are the first few records.
"""

import functools
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfmill.base import InputError, Unreadable, did_you_mean
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import label_columns, record_labels, shape_tables, splits
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Columns, Data
from tfmill.data.formats.file_names import base_name
from tfmill.io.example_proto import Features
from tfmill.modalities.image import image_codec

_IMAGE_KEYS = ("image", "image/encoded", "image_raw")
_CLASS_NAME_KEYS = ("class_name", "image/class/text")
_CLASS_ID_KEYS = ("label", "image/class/label", "class")
LABEL_KEYS = (*_CLASS_NAME_KEYS, *_CLASS_ID_KEYS)
ANNOTATION_BY_KEY = {"tag_names": Annotation.TAGS, "target_value": Annotation.VALUE}  # features of tfmill's own records
MASK_KEY = re.compile(r"mask|segment|annotation|trimap", re.IGNORECASE)
_LABEL_WORDS = frozenset("label labels class category target y".split())
_SHAPE_WORDS = frozenset("height width depth channels rows cols shape size h w format".split())
_BOOKKEEPING_WORDS = _SHAPE_WORDS | {"filename", "name", "id", "index", "source"}
_MIN_IMAGE_SIZE = 48  # values or bytes
_MAX_METADATA_BYTES = 255


class FeatureKeys(NamedTuple):
    """The features to read. Of several keys, the first that a record has counts."""

    input: tuple[str, ...]
    label: tuple[str, ...]
    is_pair: bool = False  # whether the label is an image too

    @property
    def class_id(self) -> tuple[str, ...]:
        """The features with the classes' ids, where the label itself is a name."""
        return _CLASS_ID_KEYS if self.label[: len(_CLASS_NAME_KEYS)] == _CLASS_NAME_KEYS else ()


def first_present(features: Features, keys: Sequence[str]) -> list[Any]:
    """Returns the values of the first of these features that the record has, or an empty list."""
    return next((features[key] for key in keys if features.get(key)), [])


def is_encoded_image(values: list[Any]) -> bool:
    """Returns whether a feature holds an image file, such as a PNG or a JPEG."""
    if not values or not isinstance(values[0], bytes):
        return False
    try:
        return image_codec.decode(values[0]).format != "TGA"  # which has no magic number, so raw pixels can pass for it
    except Unreadable:
        return False


def choose_input(probes: Sequence[Features], data: Data, shown: str) -> tuple[str, ...]:
    """Returns the keys of the image: data.input, or the usual ones, or the only feature that looks like an image.

    Raises:
        InputError: If no feature fits, or several do. `shown` names the data in the message.
    """
    examples = _example_values(probes)
    if data.input:
        _check_exists(data.input, examples, shown)
        return (data.input,)
    if not probes or any(key in examples for key in _IMAGE_KEYS):
        return _IMAGE_KEYS
    large = [key for key, values in examples.items() if _size(values) >= _MIN_IMAGE_SIZE and key != data.label]
    candidates = [key for key in large if not MASK_KEY.search(key) and _LABEL_WORDS.isdisjoint(splits.words(key))]
    candidates = [key for key in candidates if is_encoded_image(examples[key])] or candidates
    if len(candidates) == 1:
        return (candidates[0],)
    if candidates:
        problem = f"Which feature holds the image in {shown}?"
    else:
        problem = f"No feature looks like an image in {shown}."
    readings = [Reading(f"the feature {key}", {"data.input": key}) for key in candidates]
    raise Ambiguous(f"{problem} {_describe(examples)} Name it in data.input.", readings)


def choose(probes: Sequence[Features], data: Data, shown: str) -> FeatureKeys:
    """Returns the keys of the image and of the label.

    Raises:
        InputError: If either is missing or ambiguous, or the records hold boxes.
    """
    examples = _example_values(probes)
    input_keys = choose_input(probes, data, shown)
    tfmill_keys = [key for key in ANNOTATION_BY_KEY if key in examples]
    label_keys: tuple[str, ...]
    if data.label:
        _check_exists(data.label, examples, shown)
        label_keys = (data.label,)
    elif tfmill_keys:
        label_keys = (tfmill_keys[0],)
    elif not probes or any(key in examples for key in LABEL_KEYS):
        label_keys = LABEL_KEYS
    else:
        label_keys = (_only_label_key([key for key in examples if key not in input_keys], data, shown),)
    for features in probes[:8]:
        if _is_target_image(first_present(features, label_keys), first_present(features, input_keys)):
            return FeatureKeys(input_keys, tuple(key for key in label_keys if key in examples), is_pair=True)
    return FeatureKeys(input_keys, label_keys)


def metadata_columns(features: Features, used: Collection[str]) -> Columns:
    """Returns what else a record says in a word or a number, such as its camera."""
    columns = []
    for key, values in sorted(features.items()):
        if len(values) != 1 or key in used or not _may_be_metadata(key):
            continue
        value = values[0]
        if isinstance(value, bytes) and (len(value) > _MAX_METADATA_BYTES or not record_labels.is_text(value)):
            continue
        if cell := record_labels.as_text(value):
            columns.append((key, cell))
    return tuple(columns)


@functools.lru_cache(maxsize=1024)
def _may_be_metadata(key: str) -> bool:
    return key != "source" and key not in LABEL_KEYS and _SHAPE_WORDS.isdisjoint(splits.words(key)[-1:])


def _only_label_key(keys: list[str], data: Data, shown: str) -> str:
    box_keys = [key for key in keys if "bbox" in key or shape_tables.are_box_titles([key])]
    if box_keys and not wanted(data):
        raise InputError(
            f"The feature {box_keys[0]} in {shown} holds boxes, and the records are not laid out as those of the "
            "TensorFlow Object Detection API or TensorFlow Datasets. docs/detection.md lists the formats that are read."
        )
    titled = [key for key in keys if base_name(key).lower() in label_columns.LABEL_TITLES]
    candidates = titled or list(filter(_may_be_label, keys))
    if len(candidates) == 1:
        return candidates[0]
    problem = f"Which feature is the label in {shown}?" if candidates else f"The records in {shown} have no label."
    readings = [Reading(f"the feature {key}", {"data.label": key}) for key in candidates]
    raise Ambiguous(f"{problem} Beside the image they have: {', '.join(keys)}. Name the label in data.label.", readings)


def _may_be_label(key: str) -> bool:
    words = splits.words(key)
    is_about_labels = _SHAPE_WORDS.isdisjoint(words) and not _LABEL_WORDS.isdisjoint(words)  # as label_id is
    return _BOOKKEEPING_WORDS.isdisjoint(words[-1:]) or is_about_labels


def _is_target_image(label: list[Any], image: list[Any]) -> bool:
    """It is if it is encoded, or has raw values at least a third as many as the input's and is not a one-hot row."""
    if _size(label) < _MIN_IMAGE_SIZE:
        return False
    if is_encoded_image(label):
        return True
    return not _may_be_one_hot(label) and 3 * _size(label) >= _size(image) and not is_encoded_image(image)


def _may_be_one_hot(values: list[Any]) -> bool:
    if isinstance(values[0], bytes):
        return len(values[0].strip(b"\0")) <= 8  # the bytes of the widest number
    return int(np.count_nonzero(values)) <= 1


def _size(values: list[Any]) -> int:
    return len(values[0]) if len(values) == 1 and isinstance(values[0], bytes) else len(values)


def _example_values(probes: Sequence[Features]) -> Features:
    """Returns each feature's values in the first record that has it."""
    return {key: values for features in reversed(probes) for key, values in features.items() if values}


def _check_exists(key: str, examples: Features, shown: str) -> None:
    if examples and key not in examples:
        hint = did_you_mean(key, examples) or f" {_describe(examples)}"
        raise InputError(f"The records in {shown} have no {key}.{hint}")


def _describe(examples: Features) -> str:
    return f"The features are: {', '.join(sorted(examples))}."
