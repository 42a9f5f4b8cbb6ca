"""The Evaluator's file with each held-out example's scores, which the Exporter and the report read."""

from pathlib import Path
from typing import IO, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tfmill.tasks.metrics import Columns

_FILE = "scores.npz"
_IS_LEAK = "is_leak"  # stored as one more column
_ENDS = ".ends"


class StoredScores(NamedTuple):
    """One row for each example of the gate's split, the leaks included."""

    columns: Columns
    is_leak: NDArray[np.bool_]

    @classmethod
    def read(cls, evaluator_folder: Path) -> Self:
        with (evaluator_folder / _FILE).open("rb") as stream:
            columns = load(stream)
        is_leak = columns.pop(_IS_LEAK)
        return cls(columns, is_leak)

    def write(self, evaluator_folder: Path) -> None:
        columns = self.columns | {_IS_LEAK: self.is_leak}
        with (evaluator_folder / _FILE).open("wb") as stream:
            save(columns, stream)


def save(columns: Columns, stream: IO[bytes]) -> None:
    """Writes NumPy's archive. A column of `bytes` goes in as one run of them with their ends, and not as a pickle."""
    arrays = {}
    for name, values in columns.items():
        if values.dtype == object:
            arrays[name + _ENDS] = np.cumsum(list(map(len, values)), dtype=np.int64)
        arrays[name] = np.frombuffer(b"".join(values), np.uint8) if values.dtype == object else values
    np.savez(stream, allow_pickle=False, **arrays)


def load(stream: IO[bytes]) -> Columns:
    """Reads what `save` wrote."""
    columns = dict(np.load(stream))
    for name in [name for name in columns if name + _ENDS in columns]:
        runs = np.split(columns[name], columns.pop(name + _ENDS))[:-1]
        columns[name] = np.array([run.tobytes() for run in runs], object)
    return columns
