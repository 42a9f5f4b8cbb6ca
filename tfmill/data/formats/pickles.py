"""Reads pickles of plain values and NumPy arrays without calling anything that the pickle names."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from tfmill.base import InputError


class _Noted:
    """Stands in for a NumPy object, and only notes what it was given."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Type(_Noted):
    def dtype(self) -> np.dtype[Any]:
        dtype = np.dtype(_text(self.arguments[0]))
        if dtype.kind not in "uif":
            raise pickle.UnpicklingError(f"it holds an array of {dtype}")
        return dtype.newbyteorder(">") if _text(self.state[1]) == ">" else dtype


class _Array(_Noted):
    def value(self) -> np.ndarray:
        *_, shape, kind, fortran, raw = self.state
        return np.frombuffer(raw, kind.dtype()).reshape(shape, order="F" if fortran else "C")


_STAND_INS: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): _Type,
    ("numpy", "ndarray"): _Noted,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): lambda kind, raw: np.frombuffer(raw, kind.dtype())[0].item(),
    ("numpy.core.numeric", "_frombuffer"): lambda raw, kind, shape, order: np.frombuffer(raw, kind.dtype()).reshape(
        shape, order=order
    ),
    ("_codecs", "encode"): lambda text, encoding: str(text).encode("latin-1"),  # bytes, in protocol 2
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        try:
            return _STAND_INS[module.replace("numpy._core", "numpy.core"), name]
        except KeyError:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and tfmill runs no code from data") from None


def load(file: Path) -> dict[str, Any]:
    """A pickled dict, with its keys as text."""
    try:
        with file.open("rb") as stream:
            content = _Unpickler(stream, encoding="bytes").load()
        return {_text(key): value.value() if isinstance(value, _Array) else value for key, value in content.items()}
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(f"Cannot read {file}: {error}.") from error


def names(values: Any) -> list[str]:
    return [_text(value) for value in values]


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
