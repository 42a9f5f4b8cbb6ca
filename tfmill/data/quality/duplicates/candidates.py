"""Proposes the images that look most like another, in less than quadratic time.

An image is described by the strength of its edges in eight directions and sixteen regions, which light and colour
hardly change. It is looked up under several framings, each also mirrored.
"""

from typing import Any, NamedTuple

import numpy as np

from tfmill.data.quality.duplicates.filters import Floats, blur, filtered, grid, unit
from tfmill.modalities.thumbnails import Thumbnails

_SIDE, _REGIONS, _DIMENSIONS = 16, 4, 48
_CHUNK = 250  # images whose edges fit into the processor's cache
# Zoom, and the shift down and right as a share of the side.
_FRAMINGS = np.array(
    [(1, 0, 0), (0.84, 0, 0), *((1.14, a, b) for a in (-0.05, 0.05) for b in (-0.05, 0.05))], np.float32
)
_MIRRORED = [1, 0, 2, 3, 7, 6, 5, 4]  # the direction that each turns into


class Proposals(NamedTuple):
    """Queries x proposals, the likeliest first."""

    rows: np.ndarray  # -1 where there are no more
    warps: Floats  # the framing that found each, as `aligning` takes it
    mirrored: np.ndarray


class Index:
    def __init__(self, known: Thumbnails) -> None:
        import faiss

        self._whitening = _whitening(known[:: max(1, len(known) // 2000)])
        described = np.concatenate([self._describe(known[at : at + _CHUNK]) for at in range(0, len(known), _CHUNK)])
        cells = int(2 * len(known) ** 0.5) if len(known) >= 5000 else 0
        kind = f"IVF{cells},Flat" if cells else "Flat"
        index: Any = faiss.index_factory(_DIMENSIONS, kind, faiss.METRIC_INNER_PRODUCT)
        if cells:
            index.cp.niter, index.cp.min_points_per_centroid, index.nprobe = 5, 1, 8
            index.train(described[:: max(1, len(known) // 20_000)])
        index.add(described)
        self._index = index

    def propose(self, queries: Thumbnails, count: int, but: np.ndarray) -> Proposals:
        """`but` is a row for each query that is never proposed: itself, or -1."""
        edges = _edges(queries)
        views = np.stack([_pooled(edges, *framing) for framing in _FRAMINGS], 1)
        views = np.concatenate([views, views[:, :, _MIRRORED, :, ::-1]], 1)
        described = self._whitened(views.reshape(len(queries) * views.shape[1], -1))
        scores, rows = (found.reshape(len(queries), -1) for found in self._index.search(described, count))
        by_row = np.lexsort((-scores, rows))
        scores, rows = (np.take_along_axis(values, by_row, 1) for values in (scores, rows))
        is_void = (np.diff(rows, prepend=-1) == 0) | (rows == but[:, None])
        best = np.argsort(np.where(is_void, np.inf, -scores), kind="stable")[:, :count]
        mirrored, framing = np.divmod(np.take_along_axis(by_row, best, 1) // count, len(_FRAMINGS))
        zoom, shifts = np.split(_FRAMINGS[framing], [1], -1)
        warps = np.concatenate([1 / zoom, 1 / zoom, -shifts / zoom], -1)
        return Proposals(np.take_along_axis(np.where(is_void, -1, rows), best, 1), warps, mirrored > 0)

    def _describe(self, pictures: Thumbnails) -> Floats:
        return self._whitened(_pooled(_edges(pictures), 1, 0, 0).reshape(len(pictures), -1))

    def _whitened(self, descriptions: Floats) -> Floats:
        mean, matrix = self._whitening
        return unit((descriptions - mean) @ matrix)


def _edges(pictures: Thumbnails) -> Floats:
    centres = grid(_SIDE)
    fine, broad = ((blur(centres, size), blur(centres + 0.5, size) - blur(centres - 0.5, size)) for size in (1, 5))
    # Without the broad slopes, which come from the light.
    across, down = (filtered(pictures, *fine[::way]) - filtered(pictures, *broad[::way]) for way in (1, -1))
    weight = (across**2 + down**2 + 30) ** -0.25  # so that one strong edge is not all that counts
    across, down = across * weight, down * weight
    rising, falling = (across + down) * 0.707, (across - down) * 0.707
    each = np.stack([across, -across, down, -down, rising, -rising, falling, -falling], 1)
    return np.asarray(np.maximum(each, 0, out=each))


def _pooled(edges: Floats, zoom: float, down: float, right: float) -> Floats:
    centres = np.linspace(-0.26, 0.26, _REGIONS) * zoom
    rows, columns = (blur((centres + shift + 0.5) * _SIDE - 0.5, 1.5 * zoom, _SIDE) for shift in (down, right))
    pooled = np.sqrt(edges.reshape(-1, _SIDE**2) @ np.kron(rows, columns).T)
    return unit(pooled.reshape(len(edges), -1)).reshape(len(edges), -1, _REGIONS, _REGIONS)


def _whitening(sample: Thumbnails) -> tuple[Floats, Floats]:
    """The mean, and the directions in which images differ most from each other and least from their own crops."""
    edges = _edges(sample)
    whole = _pooled(edges, 1, 0, 0).reshape(len(sample), -1)
    shifts = [(down, right) for down in (-0.05, 0.05) for right in (-0.05, 0.05)]
    moved = np.concatenate([_pooled(edges, 0.95, *shift).reshape(whole.shape) - whole for shift in shifts])
    values, vectors = np.linalg.eigh(moved.T @ moved / len(moved))
    steady = vectors / np.sqrt(values.clip(0) + 0.1 * values.mean() + 1e-9)
    spread = (whole - whole.mean(0)) @ steady
    return whole.mean(0), np.asarray(steady @ np.linalg.eigh(spread.T @ spread)[1][:, -_DIMENSIONS:], np.float32)
