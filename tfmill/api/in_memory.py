"""Arrays passed from Python. They become .npy files, so that they take the same path as any other data."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tfmill.base import InputError
from tfmill.io import files

_SPLITS = {1: [""], 2: ["_train", "_test"], 3: ["_train", "_val", "_test"]}


@contextlib.contextmanager
def as_files(target: Any) -> Iterator[Any]:
    """Yields a path. One that was given passes through."""
    if target is None or isinstance(target, str | os.PathLike):
        yield target
        return
    import numpy as np

    with files.temporary() as home:
        (folder := home / "arrays").mkdir()
        for name, values in _named(target).items():
            try:
                array = np.asarray(values)
                is_text = array.dtype == object and all(isinstance(value, str) for value in array.flat)
                np.save(folder / Path(f"{name}.npy").name, array.astype(str) if is_text else array, allow_pickle=False)
            except ValueError as error:
                raise InputError(f"{name} must be numbers or strings, with all images of one size.") from error
        yield folder


def _named(target: Any) -> Mapping[str, Any]:
    if isinstance(target, Mapping):
        return target
    if isinstance(target, tuple) and target:
        pairs = target if isinstance(target[0], tuple) else (target,)
        if len(pairs) in _SPLITS and all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
            return {
                f"{kind}{split}": half
                for split, pair in zip(_SPLITS[len(pairs)], pairs, strict=True)
                for kind, half in zip("xy", pair, strict=True)
            }
    raise InputError("Give a path, (x, y), ((x_train, y_train), (x_test, y_test)), or a dict of arrays by name.")
