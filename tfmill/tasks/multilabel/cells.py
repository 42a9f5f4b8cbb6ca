"""Labels as a table of examples x tags. A cell is 1 (present), 0 (absent) or -1 (unknown), which counts as neither."""

import numpy as np
from numpy.typing import NDArray

PRESENT = 1
ABSENT = 0
UNKNOWN = -1


def present(labels: np.ndarray) -> NDArray[np.bool_]:
    """Which cells say that the example has the tag."""
    return np.asarray(labels == PRESENT)


def absent(labels: np.ndarray) -> NDArray[np.bool_]:
    """Which cells say that it has not."""
    return np.asarray(labels == ABSENT)


def known(labels: np.ndarray) -> NDArray[np.bool_]:
    """Which cells say either."""
    return np.asarray(labels != UNKNOWN)


def frequencies(labels: np.ndarray) -> np.ndarray:
    """For each tag, the fraction of its known cells in which it is present."""
    return np.asarray(present(labels).sum(0) / np.maximum(known(labels).sum(0), 1))


def varying(labels: np.ndarray) -> NDArray[np.bool_]:
    """Which tags are present in one example and absent in another."""
    return np.asarray(present(labels).any(0) & absent(labels).any(0))
