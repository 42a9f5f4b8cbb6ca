"""Finds held-out pictures that are a training picture again: recompressed, resized, brightened or shifted a little.

A coarse descriptor and an inverted-file index propose a few candidates, in less than quadratic time.
The fine detail of each is then correlated at every small shift.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
SIDE = 32
_REACH = 2  # pixels of a thumbnail
_CANDIDATES = 6
_CHUNK = 1000
_ALIKE = 0.9  # correlation of the fine detail
_CERTAIN = 0.995
_STANDS_OUT = 0.3  # below certainty, the match must leave this share of what the look-alikes leave unexplained


def find(train: NDArray[np.uint8], held_out: NDArray[np.uint8]) -> Iterator[tuple[int, int, float]]:
    """For thumbnails of both: each held-out row that has a near copy, the training row, and their similarity."""
    index, whitening = _index(train)
    shifts = list(itertools.product((-1.5, 0, 1.5), repeat=2))
    for start in range(0, len(held_out), _CHUNK):
        chunk = held_out[start : start + _CHUNK]
        queries = np.stack([_unit(_coarse(chunk, *shift) @ whitening) for shift in shifts], 1)
        scores, rows = (found.reshape(len(chunk), -1) for found in index.search(queries.reshape(-1, len(whitening)), 3))
        candidates = _best_distinct(scores, rows)
        similarity = np.where(candidates < 0, 0, _correlation(chunk, train[candidates.clip(0)]))
        best, usual = similarity.max(1), np.median(similarity, 1)
        for at in np.flatnonzero((best >= _CERTAIN) | ((best >= _ALIKE) & (1 - best <= _STANDS_OUT * (1 - usual)))):
            yield start + int(at), int(candidates[at, similarity[at].argmax()]), min(1.0, float(best[at]))


def _index(train: NDArray[np.uint8]) -> tuple[Any, Floats]:
    import faiss

    sample = _unit(_coarse(train[:: max(1, len(train) // 20_000)]))
    values, vectors = np.linalg.eigh(sample.T @ sample / len(sample))
    # Partly whitened: otherwise a bright top and a dark bottom would be all that counts.
    whitening = (vectors / (values.clip(0) + 1e-3) ** 0.3).astype(np.float32)
    cells = int(2 * len(train) ** 0.5) if len(train) >= 5000 else 0
    kind = f"IVF{cells},Flat" if cells else "Flat"
    index: Any = faiss.index_factory(len(whitening), kind, faiss.METRIC_INNER_PRODUCT)
    if cells:
        index.cp.niter, index.cp.min_points_per_centroid, index.nprobe = 5, 1, 4
        index.train(_unit(sample @ whitening))
    for start in range(0, len(train), 10 * _CHUNK):
        index.add(_unit(_coarse(train[start : start + 10 * _CHUNK]) @ whitening))
    return index, whitening


def _blur(centres: np.ndarray, sigma: float) -> Floats:
    weights = np.exp(-((np.arange(SIDE) - centres[:, None]) ** 2) / (2 * sigma**2))
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


def _filtered(pictures: np.ndarray, rows: Floats, columns: Floats) -> Floats:
    across = pictures.reshape(-1, SIDE).astype(np.float32) @ columns.T
    return np.asarray(rows @ across.reshape(*pictures.shape[:-1], -1))


def _coarse(pictures: np.ndarray, down: float = 0, right: float = 0) -> Floats:
    centres = np.linspace(4, SIDE - 5, 8)
    values = _filtered(pictures, _blur(centres + down, 1.5), _blur(centres + right, 1.5)).reshape(len(pictures), -1)
    return np.asarray(values - values.mean(1, keepdims=True))


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-3))


def _best_distinct(scores: Floats, rows: np.ndarray) -> np.ndarray:
    ranked = np.take_along_axis(rows, np.argsort(-scores, 1), 1)
    distinct = ([*dict.fromkeys(row), *[-1] * _CANDIDATES][:_CANDIDATES] for row in ranked.tolist())
    return np.array(list(distinct))


def _correlation(queries: np.ndarray, candidates: np.ndarray) -> Floats:
    """Queries x candidates, each at its best shift, without the rim that a shift fills in."""
    fine, broad = _blur(np.arange(SIDE), 0.8), _blur(np.arange(SIDE), 3.0)
    ours, theirs = (_filtered(side, fine, fine) - _filtered(side, broad, broad) for side in (queries, candidates))
    inner = SIDE - 2 * (_REACH + 1)
    middles = _unit(theirs[..., _REACH + 1 :, _REACH + 1 :][..., :inner, :inner].reshape(*theirs.shape[:2], -1))
    corners = itertools.product(range(1, 2 * _REACH + 2), repeat=2)
    windows = np.stack([ours[:, top : top + inner, left : left + inner] for top, left in corners], 1)
    windows = windows.reshape(*windows.shape[:2], -1)
    lengths = np.sqrt(np.einsum("qsv,qsv->qs", windows, windows))[..., None] + 1e-3
    return np.asarray((windows @ middles.transpose(0, 2, 1) / lengths).max(1))
