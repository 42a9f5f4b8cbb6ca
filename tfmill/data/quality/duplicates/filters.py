"""Blurring, shrinking and resampling of many small images at once, each as two products of matrices."""

import numpy as np
from numpy.typing import NDArray

from tfmill.modalities.thumbnails import SIDE

Floats = NDArray[np.float32]


def blur(centres: np.ndarray, sigma: float, side: int = SIDE) -> Floats:
    """A row of Gaussian weights around each centre."""
    weights = np.exp(-((np.arange(side) - centres[:, None]) ** 2) / (2 * sigma**2))
    weights[weights < 1e-6] = 0  # denormal floats are slow
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


def grid(count: int) -> np.ndarray:
    """The centres of so many cells across a thumbnail."""
    return (np.arange(count) + 0.5) * SIDE / count - 0.5


def filtered(pictures: np.ndarray, rows: Floats, columns: Floats | None = None) -> Floats:
    across = pictures.reshape(-1, pictures.shape[-1]).astype(np.float32, copy=False)
    across = across @ (rows if columns is None else columns).T
    return np.asarray(rows @ across.reshape(*pictures.shape[:-1], -1))


def unit(rows: Floats) -> Floats:
    return np.asarray(rows / (np.sqrt(np.einsum("...v,...v->...", rows, rows))[..., None] + 1e-6))
