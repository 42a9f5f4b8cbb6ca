"""Works through a large image a few rows at a time, so that no step in between holds a copy of all of it."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

_PIXELS = 2**20


def of(shape: Sequence[int]) -> list[slice]:
    height, step = shape[0], max(1, _PIXELS // max(1, shape[1]))
    return [slice(top, min(top + step, height)) for top in range(0, max(1, height), step)]


def joined(make: Callable[[slice], NDArray[np.uint8]], shape: Sequence[int]) -> NDArray[np.uint8]:
    """The strips that `make` gives, from top to bottom."""
    first, *others = of(shape)
    top = make(first)
    if not others:
        return top
    whole = np.empty((shape[0], *top.shape[1:]), np.uint8)
    whole[first] = top
    for rows in others:
        whole[rows] = make(rows)
    return whole
