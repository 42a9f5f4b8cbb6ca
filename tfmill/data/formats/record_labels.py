"""Decodes the labels in other programs' TFRecords: names, numbers, one-hot rows, or the raw bytes of any of these."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfmill.base import InputError, text
from tfmill.data.formats import tag_lists

_RAW_DTYPES = ("<i8", "<f8", "<i4", "<f4", "<i2", "u1", ">i8", ">i4", ">i2")  # the likeliest first
_MAX_CLASS_ID = 2**24


def labels_of(values: Sequence[list[Any]], key: str, shown: str, exact: bool = False) -> list[str]:
    """Converts the records' labels to text.

    Args:
        values: Each record's values of the label's feature.
        key: The feature's name, for messages.
        shown: What messages call the data.
        exact: Whether floats keep all their digits, and not only six.

    Returns:
        Each record's label, or "" where it has none. If any record has several, all are packed as tags.

    Raises:
        InputError: If the feature holds bytes that are neither text nor numbers.
    """
    raw = [row[0] for row in values if len(row) == 1 and isinstance(row[0], bytes) and row[0]]
    decoded = {}
    if not all(map(is_text, raw)):
        decoded = dict(zip(raw, _decode_raw(raw, key, shown), strict=True))
    rows = [decoded.get(row[0], row) if len(row) == 1 else row for row in values]
    have_one_length = len({len(row) for row in values if row}) == 1
    are_indicators = have_one_length and all(set(row) <= {0, 1} for row in values)
    if are_indicators or decoded:
        rows = [np.flatnonzero(row).tolist() if len(row) > 1 else row for row in rows]
    if any(len(row) > 1 for row in rows):
        return [tag_lists.packed(map(as_text, row)) for row in rows]

    def single_label(value: bytes | float) -> str:
        return repr(value) if exact and isinstance(value, float) else as_text(value)

    return [single_label(row[0]) if row else "" for row in rows]


def as_text(value: bytes | float) -> str:
    """Converts one of a feature's values to text. NaN becomes ""."""
    if isinstance(value, bytes):
        return text.normalize_name(value.decode().strip())
    if float(value).is_integer():
        return str(int(value))
    return "" if np.isnan(value) else f"{value:.6g}"


def is_text(raw: bytes) -> bool:
    """Returns whether the bytes are printable UTF-8, and not blank."""
    decoded = raw.decode(errors="replace").strip()
    return bool(decoded) and text.printable(decoded) == decoded and "\ufffd" not in decoded


def _decode_raw(raw: list[bytes], key: str, shown: str) -> list[list[Any]]:
    """Decodes what NumPy's tobytes() wrote, as the first type under which every record holds a label."""
    readings = list(_readings(raw))
    for is_plausible in (_are_one_hot, _are_class_ids, _are_floats_or_multi_hot):
        for values in readings:
            if is_plausible(values):
                return list(values.tolist())
    raise InputError(f"In {shown}, {key} holds bytes that are no name, number or one-hot row: {raw[0][:16]!r}.")


def _readings(raw: list[bytes]) -> Iterator[np.ndarray]:
    """Yields the labels as one row for each record, in each type that fits their length and gives finite values."""
    if len(set(map(len, raw))) != 1:
        return
    for dtype in map(np.dtype, _RAW_DTYPES):
        if len(raw[0]) % dtype.itemsize == 0:
            values = np.frombuffer(b"".join(raw), dtype).reshape(len(raw), -1)
            if np.isfinite(values).all():
                yield values


def _are_one_hot(values: np.ndarray) -> bool:
    return bool(values.shape[1] > 1 and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all())


def _are_class_ids(values: np.ndarray) -> bool:
    is_id = (values >= -1) & (values < _MAX_CLASS_ID) & (values == np.rint(values))
    return bool(values.shape[1] == 1 and is_id.all())


def _are_floats_or_multi_hot(values: np.ndarray) -> bool:
    are_floats = values.shape[1] == 1 and values.dtype.kind == "f"
    return bool(are_floats or np.isin(values, (0, 1)).all())
