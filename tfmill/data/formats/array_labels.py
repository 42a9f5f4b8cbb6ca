"""What an array of labels holds: class ids or names, one-hot or multi-hot rows, regression targets, or masks."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tfmill.base import InputError, text
from tfmill.data.formats import missing_labels, tag_lists, targets
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Scan
from tfmill.modalities.image import mask_codec

_NUMERIC_KINDS = "biuf"


class NamedArray(NamedTuple):
    """An array, and what messages call it."""

    name: str
    values: np.ndarray


def annotation_of(arrays: Iterable[NamedArray], data: Data) -> str:
    """Returns the recipe's type of annotation if the arrays may hold it, or else the one that they look like."""
    guesses = {_annotation_by_shape(_as_vector_if_column(array).values) for array in arrays} - {Annotation.CLASS}
    requested = wanted(data)
    if requested in targets.TYPES or requested in guesses:
        return str(requested)
    return guesses.pop() if guesses and not requested else Annotation.CLASS


def read(arrays: Mapping[str, NamedArray], data: Data, scan: Scan) -> tuple[dict[str, list[str]], str | None]:
    """Converts the labels to text.

    Args:
        arrays: Each role's array of labels.
        data: The recipe's `data` section.
        scan: Has the type that `annotation_of` gave. Its classes, if it has any, name the ids.

    Returns:
        Each role's labels, and the label that marks an unlabelled example, if there is one.

    Raises:
        InputError: If an array does not hold labels of that type.
    """
    arrays = {role: _as_vector_if_column(array) for role, array in arrays.items()}
    if scan.annotation == Annotation.MASK:
        return {role: ["mask"] * len(array.values) for role, array in arrays.items()}, None
    labels = {role: _as_cells(array, scan) for role, array in arrays.items()}
    all_cells = [cell for cells in labels.values() for cell in cells]
    where = next(iter(arrays.values())).name
    unlabelled = "" if scan.annotation == Annotation.VALUE else None
    roles = [role for role, cells in labels.items() for _ in cells]
    if scan.annotation == Annotation.CLASS and missing_labels.leaves_out_minus_one(all_cells, roles, where, data):
        unlabelled = "-1"
    if scan.annotation == Annotation.CLASS and (scan.classes or wanted(data)):
        return labels, unlabelled
    parsed = iter(targets.read([cell for cell in all_cells if cell != unlabelled], "label", where, data, scan))
    for role, cells in labels.items():
        labels[role] = [cell if cell == unlabelled else next(parsed) for cell in cells]
    return labels, unlabelled


def save_mask(mask: np.ndarray, file: str) -> None:
    """Saves a mask as an image. It holds class ids, or 8-bit colours, or a plane for each class on its shorter end."""
    if mask.ndim == 3:
        if mask.shape[0] < mask.shape[2]:
            mask = np.moveaxis(mask, 0, -1)
        if mask.shape[2] == 3 and mask.dtype == np.uint8 and not (mask.sum(-1) == 1).all():
            Image.fromarray(mask).save(Path(file))
            return
        mask = mask[..., 0] if mask.shape[2] == 1 else mask.argmax(-1)
    Image.fromarray(mask_codec.of_numbers(mask).astype(np.uint16)).save(Path(file))


def as_text(value: Any) -> str:
    """Converts an array's element, which may be bytes, to a clean name."""
    name = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return text.normalize_name(name).strip()


def _as_vector_if_column(array: NamedArray) -> NamedArray:
    return array._replace(values=array.values[:, 0]) if array.values.shape[1:] == (1,) else array


def _annotation_by_shape(values: np.ndarray) -> str:
    """Goes by the shape and the type, and falls back on classes."""
    if values.dtype.kind not in _NUMERIC_KINDS:
        return Annotation.CLASS
    if values.ndim > 2:
        are_masks = values.ndim <= 4 and len(np.unique(values[:16])) <= 256
        return Annotation.MASK if are_masks else Annotation.CLASS
    if values.ndim == 2:
        is_multi_hot = np.isin(values, (0, 1)).all() and (values.sum(1) > 1).any()
        return Annotation.TAGS if is_multi_hot else Annotation.CLASS
    are_mostly_fractions = values.dtype.kind == "f" and 2 * (values % 1 > 0).sum() > len(values)
    return Annotation.VALUE if are_mostly_fractions else Annotation.CLASS


def _as_cells(array: NamedArray, scan: Scan) -> list[str]:
    name, values = array
    if values.ndim == 1 and values.dtype.kind in "US":
        return [as_text(value) for value in values]
    if values.ndim not in (1, 2) or values.dtype.kind not in _NUMERIC_KINDS:
        actual = f"{values.dtype} of shape {values.shape}"
        raise InputError(f"{name} is {actual}: class ids, names, numbers, rows of 0 and 1, or masks are needed.")
    if scan.annotation == Annotation.VALUE:
        if values.ndim == 2:
            raise InputError(f"{name} has {values.shape[1]} numbers for each image, and regression learns one.")
        return [repr(float(value)) if np.isfinite(value) else "" for value in values]
    if scan.annotation == Annotation.TAGS and values.ndim == 2:
        scan.classes = scan.classes or list(map(str, range(values.shape[1])))
        return _multi_hot_cells(array, scan.classes)
    return _class_cells(array, scan.classes)


def _multi_hot_cells(array: NamedArray, tags: list[str]) -> list[str]:
    if len(tags) != array.values.shape[1] or not np.isin(array.values, (0, 1)).all():
        raise InputError(f"{array.name} must have a 0 or a 1 for each of its {len(tags)} tags.")
    return [tag_lists.packed(tags[index] for index in np.flatnonzero(row)) for row in array.values]


def _class_cells(array: NamedArray, classes: list[str]) -> list[str]:
    """Reads class ids or one-hot rows. The id -1 stays "-1"."""
    name, values = array
    if values.ndim == 2:
        is_invalid = ((values == 1).sum(1) != 1) | ((values != 0).sum(1) != 1)
        values = values.argmax(1)
    else:
        is_invalid = ~np.isfinite(values) | (values != np.rint(values.astype(np.float64)))
    if classes:
        is_invalid |= (values < -1) | (values >= len(classes))
    if is_invalid.any():
        row = is_invalid.argmax()
        raise InputError(f"{name} has no class in row {row}: NaN, a fraction, or not exactly one known class.")
    ids = values.astype(np.int64).tolist()
    names = {class_id: classes[class_id] if classes and class_id >= 0 else str(class_id) for class_id in set(ids)}
    return [names[class_id] for class_id in ids]
