"""Listings, statistics and differences of named tensors."""

import difflib
import fnmatch
import math
from typing import Any, NotRequired, TypedDict, final

import numpy as np

from tfmill.api.inspection.stores import Store
from tfmill.base import InputError, text
from tfmill.io.savedmodel.signatures import Signatures

_ENDINGS = ("", "/.ATTRIBUTES/VARIABLE_VALUE", ":0")


class Tensor(TypedDict, total=False):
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
    format: str
    tensors: list[Tensor]
    total_tensors: int
    total_values: int
    signatures: NotRequired[Signatures]


class Difference(TypedDict):
    changed: list[dict[str, object]]  # name, with first and second, or with values_changed and max_difference
    equal: int
    only_in_first: list[str]
    only_in_second: list[str]


def listing(store: Store, pattern: str | None, stats: bool) -> Listing:
    tensors = [
        Tensor(name=name, dtype=store.tensors[name][0], shape=store.tensors[name][1])
        | (Tensor(variable=store.variables[name]) if name in store.variables else Tensor())
        | (statistics(store.read(name)) if stats else Tensor())
        for name in _matching(store, pattern)
    ]
    values = sum(math.prod(tensor["shape"]) for tensor in tensors)
    found = Listing(format=store.format, tensors=tensors, total_tensors=len(tensors), total_values=values)
    return found if store.signatures is None else found | {"signatures": store.signatures}


def read(store: Store, name: str) -> np.ndarray:
    for spelling in (*(name + ending for ending in _ENDINGS), name.removesuffix(":0")):
        if spelling in store.tensors:
            return store.read(spelling)
    if len(named := [key for key, variable in store.variables.items() if variable == name]) == 1:
        return store.read(named[0])
    short = {known.removesuffix(_ENDINGS[1]): known for known in store.tensors}
    near = [short[match] for match in difflib.get_close_matches(name.removesuffix(_ENDINGS[1]), short, 3, 0.4)]
    near = near or _matching(store, name)[:3]
    raise InputError(f"There is no tensor {name}." + (f" Did you mean {' or '.join(near)}?" if near else ""))


def statistics(values: np.ndarray) -> Tensor:
    if values.dtype.kind in "OSU":
        return {}
    numbers = _numbers(values)
    finite = numbers[np.isfinite(numbers)]
    low, high, mean, std = (float(of(finite)) if finite.size else None for of in (np.min, np.max, np.mean, np.std))
    nan, inf = int(np.isnan(numbers).sum()), int(np.isinf(numbers).sum())
    return Tensor(min=low, max=high, mean=mean, std=std, nan=nan, inf=inf)


def difference(first: Store, second: Store, pattern: str | None) -> Difference:
    ours, theirs = _matching(first, pattern), _matching(second, pattern)
    changed: list[dict[str, object]] = []
    for name in (name for name in ours if name in second.tensors):
        if first.tensors[name] != second.tensors[name]:
            changed.append({"name": name, "first": first.tensors[name], "second": second.tensors[name]})
            continue
        a, b = first.read(name), second.read(name)
        is_text = a.dtype.kind in "OSU"
        differs = np.asarray((a != b) & (is_text | (a == a) | (b == b)))  # NaN equals NaN here
        if differs.any():
            largest = None if is_text else plain(np.abs(_numbers(a[differs]) - _numbers(b[differs])).max())
            changed.append({"name": name, "values_changed": int(differs.sum()), "max_difference": largest})
    return {
        "changed": changed,
        "equal": len(set(ours) & set(theirs)) - len(changed),
        "only_in_first": [name for name in ours if name not in second.tensors],
        "only_in_second": [name for name in theirs if name not in first.tensors],
    }


def plain(values: Any) -> Any:
    """As JSON can hold them: NaN and the infinities become text, and so do bytes and complex numbers."""
    if isinstance(values, np.ndarray | np.generic):
        return plain(widened(np.asarray(values)).tolist())
    if isinstance(values, list):
        return [plain(value) for value in values]
    if isinstance(values, float) and not math.isfinite(values):
        return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[str(values)]
    if isinstance(values, bytes):
        return values.decode(errors="backslashreplace")
    return str(values) if isinstance(values, complex) else values


def widened(values: np.ndarray) -> np.ndarray:
    """bfloat16 and the other types that NumPy lacks become float32, which holds them exactly."""
    return values.astype(np.float32) if values.dtype.kind == "V" else values


def _numbers(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(values) if values.dtype.kind == "c" else values).astype(np.float64)


def _matching(store: Store, pattern: str | None) -> list[str]:
    """A pattern may match any part of a name, with * and ? as in a shell."""

    def fits(name: str) -> bool:
        return not pattern or pattern in name or fnmatch.fnmatchcase(name, f"*{pattern}*")

    names = (name for name in store.tensors if fits(name) or fits(store.variables.get(name, "")))
    return sorted(names, key=text.natural)
