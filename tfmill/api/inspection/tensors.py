"""Listings, statistics and differences of named tensors."""

import difflib
import fnmatch
import math
from typing import Any, NotRequired, TypedDict, final

import numpy as np

from tfmill.api.inspection.tensor_files import TensorFile
from tfmill.base import InputError, text
from tfmill.io.savedmodel.signatures import Signatures

# TensorFlow adds these to a variable's name. A user may leave them out.
_TF2_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
_TF1_SUFFIX = ":0"
_TEXT_KINDS = "OSU"  # NumPy's kinds for objects, bytes and strings
_MAX_SUGGESTIONS = 3


class TensorSummary(TypedDict, total=False):
    """One tensor. The statistics are there on request, and are None if no value is finite."""

    name: str
    dtype: str
    shape: list[int]
    variable: str
    min: float | None
    max: float | None
    mean: float | None
    std: float | None
    nan: int
    inf: int


@final
class Listing(TypedDict):
    """The result of `tfmill.inspect` for a checkpoint or a model."""

    format: str
    tensors: list[TensorSummary]
    total_tensors: int
    total_values: int
    signatures: NotRequired[Signatures]


class Difference(TypedDict):
    """The result of `tfmill.diff`."""

    changed: list[dict[str, object]]  # name, with first and second, or with values_changed and max_difference
    equal: int
    only_in_first: list[str]
    only_in_second: list[str]


def listing(file: TensorFile, pattern: str | None, with_statistics: bool) -> Listing:
    """Lists the tensors that match the pattern. Their values are read only for the statistics."""
    summaries = []
    for name in _matching_names(file, pattern):
        dtype, shape = file.specs[name]
        summary = TensorSummary(name=name, dtype=dtype, shape=shape)
        if name in file.variable_names:
            summary["variable"] = file.variable_names[name]
        if with_statistics:
            summary |= statistics(file.read(name))
        summaries.append(summary)
    total_values = sum(math.prod(summary["shape"]) for summary in summaries)
    result = Listing(format=file.format, tensors=summaries, total_tensors=len(summaries), total_values=total_values)
    if file.signatures is not None:
        result["signatures"] = file.signatures
    return result


def read(file: TensorFile, name: str) -> np.ndarray:
    """The values of a tensor, by its name with or without TensorFlow's suffix, or by its variable's name."""
    for spelling in (name, name + _TF2_SUFFIX, name + _TF1_SUFFIX, name.removesuffix(_TF1_SUFFIX)):
        if spelling in file.specs:
            return file.read(spelling)
    by_variable = [tensor for tensor, variable in file.variable_names.items() if variable == name]
    if len(by_variable) == 1:
        return file.read(by_variable[0])
    suggestions = _similar_names(file, name)
    hint = f" Did you mean {' or '.join(suggestions)}?" if suggestions else ""
    raise InputError(f"There is no tensor {name}.{hint}")


def statistics(values: np.ndarray) -> TensorSummary:
    """The range, mean and standard deviation of the finite values, and the counts of the others. Text has none."""
    if values.dtype.kind in _TEXT_KINDS:
        return {}
    numbers = _to_float64(values)
    finite = numbers[np.isfinite(numbers)]
    return TensorSummary(
        min=float(finite.min()) if finite.size else None,
        max=float(finite.max()) if finite.size else None,
        mean=float(finite.mean()) if finite.size else None,
        std=float(finite.std()) if finite.size else None,
        nan=int(np.isnan(numbers).sum()),
        inf=int(np.isinf(numbers).sum()),
    )


def difference(first: TensorFile, second: TensorFile, pattern: str | None) -> Difference:
    """Compares the tensors that match the pattern, by name."""
    first_names = _matching_names(first, pattern)
    second_names = _matching_names(second, pattern)
    changes = [_change(name, first, second) for name in first_names if name in second.specs]
    changed = [change for change in changes if change]
    return {
        "changed": changed,
        "equal": len(set(first_names) & set(second_names)) - len(changed),
        "only_in_first": [name for name in first_names if name not in second.specs],
        "only_in_second": [name for name in second_names if name not in first.specs],
    }


def to_json_value(values: Any) -> Any:
    """Nested lists that JSON can hold: NaN and the infinities become text, and so do bytes and complex numbers."""
    if isinstance(values, np.ndarray | np.generic):
        return to_json_value(to_native_dtype(np.asarray(values)).tolist())
    if isinstance(values, list):
        return [to_json_value(value) for value in values]
    if isinstance(values, float) and not math.isfinite(values):
        return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[str(values)]
    if isinstance(values, bytes):
        return values.decode(errors="backslashreplace")
    if isinstance(values, complex):
        return str(values)
    return values


def to_native_dtype(values: np.ndarray) -> np.ndarray:
    """bfloat16 and the other types that NumPy lacks become float32, which holds them exactly."""
    return values.astype(np.float32) if values.dtype.kind == "V" else values


def _change(name: str, first: TensorFile, second: TensorFile) -> dict[str, object] | None:
    if first.specs[name] != second.specs[name]:
        return {"name": name, "first": first.specs[name], "second": second.specs[name]}
    before = first.read(name)
    after = second.read(name)
    both_nan = (before != before) & (after != after)  # unlike np.isnan, this takes text too
    differs = np.asarray((before != after) & np.logical_not(both_nan))
    if not differs.any():
        return None
    max_difference = None
    if before.dtype.kind not in _TEXT_KINDS:
        distances = np.abs(_to_float64(before[differs]) - _to_float64(after[differs]))
        max_difference = to_json_value(distances.max())
    return {"name": name, "values_changed": int(differs.sum()), "max_difference": max_difference}


def _to_float64(values: np.ndarray) -> np.ndarray:
    """A complex number counts as its magnitude."""
    real = np.abs(values) if values.dtype.kind == "c" else values
    return np.asarray(real).astype(np.float64)


def _similar_names(file: TensorFile, name: str) -> list[str]:
    # Compared without the long suffix, which would make all names look alike.
    full_names = {full_name.removesuffix(_TF2_SUFFIX): full_name for full_name in file.specs}
    close = difflib.get_close_matches(name.removesuffix(_TF2_SUFFIX), full_names, n=_MAX_SUGGESTIONS, cutoff=0.4)
    return [full_names[short_name] for short_name in close] or _matching_names(file, name)[:_MAX_SUGGESTIONS]


def _matching_names(file: TensorFile, pattern: str | None) -> list[str]:
    """A pattern may match any part of a tensor's name or its variable's, with * and ? as in a shell."""

    def matches(name: str) -> bool:
        return not pattern or pattern in name or fnmatch.fnmatchcase(name, f"*{pattern}*")

    names = [name for name in file.specs if matches(name) or matches(file.variable_names.get(name, ""))]
    return sorted(names, key=text.natural_sort_key)
