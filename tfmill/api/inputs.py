"""Splits what a caller hands to `predict` into single inputs."""

from __future__ import annotations

import io
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tfmill.base import InputError, events, short_list
from tfmill.data.formats.tree import Tree
from tfmill.io import files
from tfmill.io.files import Location

if TYPE_CHECKING:
    from tfmill.modalities.modality import RawInput
    from tfmill.modalities.spec import InputSpec

_BYTES = bytes | bytearray | memoryview


class Input(NamedTuple):
    """One input to predict for.

    Attributes:
        raw: What the model's `request` reads.
        path: As the caller spelt it, or None for an input in memory.
        output_name: Its name below --out, where the prediction is a file.
    """

    raw: RawInput
    path: str | None
    output_name: str


def list_inputs(inputs: Any, out: Location | None, spec: InputSpec) -> list[Input]:
    """Lists the single inputs, in order, with each folder replaced by its files.

    Args:
        inputs: One input, an iterable of inputs, a data frame or one of its columns.
        out: The output folder. Its files are no inputs, should it lie inside a folder of inputs.
        spec: The model's input spec, which tells one array from a batch.

    Raises:
        InputError: An input is of an unknown type, or it is not clear which inputs are meant.
    """
    if _is_data_frame(inputs):  # first, as it would pass for one two-dimensional array
        inputs = _input_column(inputs)
    elif _is_single(inputs, spec):
        inputs = [inputs]
    if hasattr(inputs, "isna"):  # a column, whose predictions must line up with its rows
        cells = [b"" if is_missing else cell for cell, is_missing in zip(inputs, inputs.isna(), strict=True)]
        return [_to_input(cell, index) for index, cell in enumerate(cells)]
    listed: list[Input] = []
    for index, value in enumerate(inputs):
        entry = _to_input(value, index)
        if entry.path and files.path(entry.path).is_dir():
            listed += _files_in_folder(entry.path, out)
        else:
            listed.append(entry)
    return listed


def _to_input(value: Any, index: int) -> Input:
    numbered_name = f"{index}.png"
    if not isinstance(value, str | os.PathLike):
        return Input(_from_memory(value), None, numbered_name)
    location = os.fsdecode(value)
    if not location:  # which would be taken for the current folder
        return Input(b"", location, numbered_name)
    path = files.path(location)
    return Input(str(path), location, path.name)


def _input_column(frame: Any) -> Any:
    titles = list(frame.columns)
    if "path" in titles:
        return frame["path"]
    if len(titles) == 1:
        return frame[titles[0]]
    problem = f"The data frame has the columns {short_list(list(map(str, titles)))}, and none is called path."
    raise InputError(f'{problem} Give the column that holds the inputs, as in frame["file"].')


def _is_single(inputs: Any, spec: InputSpec) -> bool:
    import numpy as np

    if isinstance(inputs, str | _BYTES | Mapping) or _is_waveform_with_rate(inputs) or _is_open_file(inputs):
        return True
    if not isinstance(inputs, Iterable):
        return True
    if not hasattr(inputs, "shape"):
        return False
    shape = tuple(inputs.shape)
    if len(shape) <= 2 and np.asarray(inputs).dtype.kind in "OUS":  # a column of names, or of objects
        return False
    is_one_input = spec.is_one_input(shape)
    if is_one_input is None:
        advice = "Give [array] for one with its channels, or list(array) for several."
        raise InputError(f"An array of the shape {shape} may be one input or several. {advice}")
    return is_one_input


def _is_data_frame(value: Any) -> bool:
    return hasattr(value, "columns")


def _is_waveform_with_rate(value: Any) -> bool:
    is_pair = isinstance(value, tuple) and len(value) == 2
    return is_pair and hasattr(value[0], "shape") and isinstance(value[1], numbers.Integral)


def _is_open_file(value: Any) -> bool:
    return hasattr(value, "read")


def _from_memory(value: Any) -> RawInput:
    import numpy as np
    from PIL import Image

    if _is_data_frame(value):
        raise InputError("A data frame is no single input. Give it alone, or give one of its columns.")
    if isinstance(value, io.TextIOBase):
        raise InputError('An open file must be binary. Use open(name, "rb"), or give its path.')
    if _is_open_file(value):
        value = value.read()
    if isinstance(value, _BYTES):
        return bytes(value)
    if isinstance(value, Image.Image):
        return value
    if _is_waveform_with_rate(value):
        return np.asarray(value[0]), int(value[1])
    if hasattr(value, "__array__"):
        return np.asarray(value)
    raise InputError(f"An input must be a path, a file's bytes, an array or a PIL image, not {type(value).__name__}.")


def _files_in_folder(location: str, out: Location | None) -> list[Input]:
    folder = files.path(location)
    ignored = [str(files.path(out))] if out else []
    tree = Tree.at(folder, location, ignored)
    if tree.hidden:
        events.listener().warn(f"Left out of {location}, as hidden by a dot: {short_list(tree.hidden)}.")
    if not tree.names:
        events.listener().warn(f"{location} holds no files.")
    return [Input(f"{folder}/{name}", os.path.join(location, name), name) for name in tree.names]
