"""The Evaluator's file with each held-out example's scores, which the Exporter and the report read."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tfmill.tasks.metrics import Columns

_FILE = "scores.npz"
_IS_LEAK = "is_leak"  # stored as one more column


class StoredScores(NamedTuple):
    """One row for each example of the gate's split, the leaks included."""

    columns: Columns
    is_leak: NDArray[np.bool_]

    @classmethod
    def read(cls, evaluator_folder: Path) -> Self:
        with (evaluator_folder / _FILE).open("rb") as stream:
            columns = dict(np.load(stream))
        is_leak = columns.pop(_IS_LEAK)
        return cls(columns, is_leak)

    def write(self, evaluator_folder: Path) -> None:
        columns = self.columns | {_IS_LEAK: self.is_leak}
        with (evaluator_folder / _FILE).open("wb") as stream:
            np.savez(stream, allow_pickle=False, **columns)
