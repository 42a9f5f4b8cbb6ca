"""Arrays passed from Python. They become .npy files, so that they take the same path as any other data."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tfmill.base import InputError
from tfmill.io import temp_folders

_SPLIT_SUFFIXES = {1: [""], 2: ["_train", "_test"], 3: ["_train", "_val", "_test"]}  # by the number of (x, y) pairs


@contextlib.contextmanager
def as_files(data: Any) -> Iterator[Any]:
    """Yields a temporary folder that holds the arrays as files. A path, or None, is yielded as it is."""
    if data is None or isinstance(data, str | os.PathLike):
        yield data
        return
    with temp_folders.for_block() as scratch:
        folder = scratch / "arrays"
        folder.mkdir()
        for name, values in _arrays_by_name(data).items():
            _save(name, values, folder)
        yield folder


def _save(name: str, values: Any, folder: Path) -> None:
    import numpy as np

    file = folder / Path(f"{name}.npy").name  # a name with a slash must not lead out of the folder
    try:
        array = np.asarray(values)
        if array.dtype == object and all(isinstance(value, str) for value in array.flat):
            array = array.astype(str)  # such as a pandas column of class names
        np.save(file, array, allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{name} must be numbers or strings, with all images of one size.") from error


def _arrays_by_name(data: Any) -> Mapping[str, Any]:
    if isinstance(data, Mapping):
        return data
    is_nested = isinstance(data, tuple) and len(data) > 0 and isinstance(data[0], tuple)
    pairs = data if is_nested else (data,)
    are_pairs = all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs)
    if not are_pairs or len(pairs) not in _SPLIT_SUFFIXES:
        raise InputError("Give a path, (x, y), ((x_train, y_train), (x_test, y_test)), or a dict of arrays by name.")
    arrays = {}
    for suffix, (inputs, targets) in zip(_SPLIT_SUFFIXES[len(pairs)], pairs, strict=True):
        arrays[f"x{suffix}"] = inputs
        arrays[f"y{suffix}"] = targets
    return arrays
