"""Reads pickles of plain values and NumPy arrays without calling anything that the pickle names."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from tfmill.base import InputError


def load(file: Path) -> dict[str, Any]:
    """Returns a pickled dict, with its keys as text.

    Raises:
        InputError: If the file is damaged, is not a dict, or holds other objects than plain values and numeric arrays.
    """
    try:
        with file.open("rb") as stream:
            content = _SafeUnpickler(stream, encoding="bytes").load()
        return {
            as_text(key): value.to_array() if isinstance(value, _ArrayStandIn) else value
            for key, value in content.items()
        }
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(f"Cannot read {file}: {error}.") from error


def as_text(value: Any) -> str:
    """Converts a pickled value to text. Python 2's strings are loaded as bytes."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


class _StandIn:
    """Stands in for a NumPy object, and only records what it was given."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _DtypeStandIn(_StandIn):
    def to_dtype(self) -> np.dtype[Any]:
        dtype = np.dtype(as_text(self.arguments[0]))
        if dtype.kind not in "uif":
            raise pickle.UnpicklingError(f"it holds an array of {dtype}")
        is_big_endian = as_text(self.state[1]) == ">"
        return dtype.newbyteorder(">") if is_big_endian else dtype


class _ArrayStandIn(_StandIn):
    def to_array(self) -> np.ndarray:
        *_, shape, dtype, is_fortran, raw = self.state
        return _from_buffer(raw, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(raw: bytes, dtype: _DtypeStandIn, shape: tuple[int, ...], order: Any) -> np.ndarray:
    return np.frombuffer(raw, dtype.to_dtype()).reshape(shape, order=order)


def _scalar(dtype: _DtypeStandIn, raw: bytes) -> Any:
    return np.frombuffer(raw, dtype.to_dtype())[0].item()


_STAND_INS: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): _DtypeStandIn,
    ("numpy", "ndarray"): _StandIn,
    ("numpy.core.multiarray", "_reconstruct"): _ArrayStandIn,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("_codecs", "encode"): lambda text, encoding: str(text).encode("latin-1"),  # bytes, in protocol 2
}


class _SafeUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        try:
            return _STAND_INS[module.replace("numpy._core", "numpy.core"), name]
        except KeyError:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and tfmill runs no code from data") from None
