"""What an array of labels holds: class ids or names, one-hot rows, rows of tags, numbers, or masks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tfmill.base import InputError, text
from tfmill.data.formats import tag_lists, targets
from tfmill.data.formats.base import Data, Scan
from tfmill.data.formats.evidence import labels
from tfmill.modalities.image import mask_codec


def read(
    given: Mapping[str, tuple[str, np.ndarray]], data: Data, scan: Scan
) -> tuple[dict[str, list[str]], str | None]:
    """Each split's labels, and the one that stands for none. Sets the scan's task."""
    named = {role: (name, one[:, 0] if one.shape[1:] == (1,) else one) for role, (name, one) in given.items()}
    shown = {_task_of(one) for _, one in named.values()} - {"classification"}
    scan.task = shown.pop() if shown and (not data.task or data.task in shown) else "classification"
    if scan.task == "segmentation":
        return {role: ["mask"] * len(one) for role, (_, one) in named.items()}, None
    scan.task = data.task if data.task in targets.TASKS else scan.task
    found = {role: _cells(name, one, scan) for role, (name, one) in named.items()}
    every = [cell for own in found.values() for cell in own]
    none = "" if scan.task == "regression" else labels.no_label(every)
    if scan.task == "classification" and (scan.classes or data.task):
        return found, none
    read = iter(
        targets.read([cell for cell in every if cell != none], "label", next(iter(named.values()))[0], data, scan)
    )
    return {role: [cell if cell == none else next(read) for cell in own] for role, own in found.items()}, none


def _task_of(values: np.ndarray) -> str:
    """As far as the shape and the type tell."""
    if values.dtype.kind not in "biuf":
        return "classification"
    if values.ndim > 2:
        return "segmentation" if values.ndim <= 4 and len(np.unique(values[:16])) <= 256 else "classification"
    if values.ndim == 2:
        return "tagging" if np.isin(values, (0, 1)).all() and (values.sum(1) > 1).any() else "classification"
    return "regression" if values.dtype.kind == "f" and 2 * (values % 1 > 0).sum() > len(values) else "classification"


def _cells(name: str, values: np.ndarray, scan: Scan) -> list[str]:
    classes = scan.classes
    if values.ndim == 1 and values.dtype.kind in "US":
        return [as_text(value) for value in values]
    if values.ndim not in (1, 2) or values.dtype.kind not in "biuf":
        found = f"{values.dtype} of shape {values.shape}"
        raise InputError(f"{name} is {found}: class ids, names, numbers, rows of 0 and 1, or masks are needed.")
    if scan.task == "regression":
        if values.ndim == 2:
            raise InputError(f"{name} has {values.shape[1]} numbers for each image, and regression learns one.")
        return [repr(float(value)) if np.isfinite(value) else "" for value in values]
    if scan.task == "tagging" and values.ndim == 2:
        tags = scan.classes = classes or list(map(str, range(values.shape[1])))
        if len(tags) != values.shape[1] or not np.isin(values, (0, 1)).all():
            raise InputError(f"{name} must have a 0 or a 1 for each of its {len(tags)} tags.")
        return [tag_lists.packed(tags[at] for at in np.flatnonzero(row)) for row in values]
    if values.ndim == 2:
        wrong, values = ((values == 1).sum(1) != 1) | ((values != 0).sum(1) != 1), values.argmax(1)
    else:
        wrong = ~np.isfinite(values) | (values != np.rint(values.astype(np.float64)))
    if classes:
        wrong |= (values < -1) | (values >= len(classes))
    if wrong.any():
        raise InputError(
            f"{name} has no class in row {wrong.argmax()}: NaN, a fraction, or not exactly one known class."
        )
    ids = values.astype(np.int64).tolist()
    names = {at: classes[at] if classes and at >= 0 else str(at) for at in set(ids)}
    return [names[at] for at in ids]


def saved(mask: np.ndarray, file: str) -> str:
    """As an image. It holds ids, or a plane for each class along its shorter end, or 8-bit colours."""
    if mask.ndim == 3:
        mask = np.moveaxis(mask, 0, -1) if mask.shape[0] < mask.shape[2] else mask
        if mask.shape[2] == 3 and mask.dtype == np.uint8 and not (mask.sum(-1) == 1).all():
            Image.fromarray(mask).save(Path(file))
            return file
        mask = mask[..., 0] if mask.shape[2] == 1 else mask.argmax(-1)
    Image.fromarray(mask_codec.of_numbers(mask).astype(np.uint16)).save(Path(file))
    return file


def as_text(value: Any) -> str:
    return text.clean(value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)).strip()
