"""Separable filters that blur and resample many small images at once, as two matrix products."""

import numpy as np
from numpy.typing import NDArray

from tfmill.modalities.thumbnails import SIDE

Floats = NDArray[np.float32]


def gaussian_weights(centres: np.ndarray, sigma: float, side: int = SIDE) -> Floats:
    """Returns a filter of the shape centres x `side`: a row of Gaussian weights, summing to 1, around each centre."""
    weights = np.exp(-((np.arange(side) - centres[:, None]) ** 2) / (2 * sigma**2))
    weights[weights < 1e-6] = 0  # denormal floats are slow
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


def cell_centres(count: int) -> np.ndarray:
    """Returns the centres of `count` equal cells across a thumbnail, in pixels."""
    return (np.arange(count) + 0.5) * SIDE / count - 0.5


def filtered(images: np.ndarray, rows: Floats, columns: Floats | None = None) -> Floats:
    """Applies a separable filter to each image: `rows @ image @ columns.T`.

    Args:
        images: Of the shape ... x height x width.
        rows: The vertical filter, new height x height.
        columns: The horizontal filter, new width x width. By default it is `rows`.
    """
    if columns is None:
        columns = rows
    lines = images.reshape(-1, images.shape[-1]).astype(np.float32, copy=False)
    filtered_lines = lines @ columns.T
    return np.asarray(rows @ filtered_lines.reshape(*images.shape[:-1], -1))


def l2_normalize(vectors: Floats) -> Floats:
    """Scales vectors along the last axis to unit length. A zero vector stays zero."""
    norms = np.sqrt(np.einsum("...v,...v->...", vectors, vectors))
    return np.asarray(vectors / (norms[..., None] + 1e-6))
