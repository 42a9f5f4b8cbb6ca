"""Sorts what a caller hands to `predict` into single inputs."""

from __future__ import annotations

import io
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tfmill.base import InputError, events, some
from tfmill.data.formats.tree import Tree
from tfmill.io import files
from tfmill.io.files import Location

if TYPE_CHECKING:
    from tfmill.modalities.modality import RawInput
    from tfmill.modalities.spec import InputSpec


class Asked(NamedTuple):
    given: RawInput
    path: str | None  # as the caller spelt it; none for what is in memory
    name: str  # for an answer that is a file


def listed(inputs: Any, out: Location | None, spec: InputSpec) -> list[Asked]:
    if hasattr(inputs, "columns"):  # a data frame, which would pass for one grey image
        inputs = _column_of_inputs(inputs)
    elif _is_single(inputs, spec):
        inputs = [inputs]
    if hasattr(inputs, "isna"):  # a column, whose answers must line up with its rows
        cells = [b"" if is_missing else one for one, is_missing in zip(inputs, inputs.isna(), strict=True)]
        return [_one(cell, at) for at, cell in enumerate(cells)]
    found: list[Asked] = []
    for at, one in enumerate(inputs):
        asked = _one(one, at)
        found += _files_below(asked.path, out) if asked.path and files.path(asked.path).is_dir() else [asked]
    return found


def _one(one: Any, at: int) -> Asked:
    if not isinstance(one, str | os.PathLike):
        return Asked(_in_memory(one), None, f"{at}.png")
    if not (location := os.fsdecode(one)):  # which would be taken for the current folder
        return Asked(b"", location, f"{at}.png")
    path = files.path(location)
    return Asked(str(path), location, path.name)


def _column_of_inputs(frame: Any) -> Any:
    titles = list(frame.columns)
    if "path" not in titles and len(titles) != 1:
        problem = f"The data frame has the columns {some(list(map(str, titles)))}, and none is called path."
        raise InputError(f'{problem} Give the column that holds the inputs, as in frame["file"].')
    return frame["path" if "path" in titles else titles[0]]


def _is_single(inputs: Any, spec: InputSpec) -> bool:
    import numpy as np

    if isinstance(inputs, str | bytes | bytearray | memoryview | Mapping) or _has_rate(inputs) or _is_file(inputs):
        return True
    if not isinstance(inputs, Iterable) or not hasattr(inputs, "shape"):
        return not isinstance(inputs, Iterable)
    shape = tuple(inputs.shape)
    if len(shape) <= 2 and np.asarray(inputs).dtype.kind in "OUS":  # a column of names, or of images
        return False
    is_one = spec.is_one_input(shape)
    if is_one is None:
        advice = "Give [array] for one with its channels, or list(array) for several."
        raise InputError(f"An array of the shape {shape} may be one input or several. {advice}")
    return is_one


def _has_rate(one: Any) -> bool:
    is_pair = isinstance(one, tuple) and len(one) == 2
    return is_pair and hasattr(one[0], "shape") and isinstance(one[1], numbers.Integral)


def _is_file(one: Any) -> bool:
    return hasattr(one, "read")


def _in_memory(one: Any) -> RawInput:
    import numpy as np
    from PIL import Image

    if hasattr(one, "columns"):
        raise InputError("A data frame is no single input. Give it alone, or give one of its columns.")
    if isinstance(one, io.TextIOBase):
        raise InputError('An open file must be binary. Use open(name, "rb"), or give its path.')
    if isinstance(one := one.read() if _is_file(one) else one, bytes | bytearray | memoryview):
        return bytes(one)
    if isinstance(one, Image.Image):
        return one
    if _has_rate(one):
        return np.asarray(one[0]), int(one[1])
    if hasattr(one, "__array__"):
        return np.asarray(one)
    raise InputError(f"An input must be a path, a file's bytes, an array or a PIL image, not {type(one).__name__}.")


def _files_below(location: str, out: Location | None) -> Iterator[Asked]:
    path = files.path(location)
    if (tree := Tree.at(path, location, [str(files.path(out))] if out else [])).hidden:
        events.listener().warn(f"Left out of {location}, as hidden by a dot: {some(tree.hidden)}.")
    if not tree.names:
        events.listener().warn(f"{location} holds no files.")
    yield from (Asked(f"{path}/{name}", os.path.join(location, name), name) for name in tree.names)
