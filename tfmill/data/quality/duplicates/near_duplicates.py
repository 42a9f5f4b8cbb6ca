"""Finds images that are another one again: recompressed, cropped, rescaled, mirrored, recoloured or relit."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from tfmill.base import events
from tfmill.data.quality.duplicates import alignment, candidates
from tfmill.data.quality.duplicates.filters import Floats
from tfmill.modalities.thumbnails import SIDE, Thumbnails

_CHUNK = 250
_PROPOSED = 16
_GLANCED = [0, 1, 2]  # the ranks that every query is laid over
_EXAMINED = [0, 1, 2, 3, 5, 7, 10, 15]  # and those for a query that passes the glance; the last two are look-alikes
_PROMISING = 0.8  # correlation at half the size
_ALIKE = 0.88  # and at the full size
_CERTAIN = 0.997
_STANDS_OUT = 0.2  # below certainty, a copy leaves at most this share of what the look-alikes leave unexplained


class Matches(NamedTuple):
    """Pairs of images that are much alike."""

    query: np.ndarray
    known: np.ndarray
    similarity: np.ndarray
    stands_out: np.ndarray  # from the images that merely look like the query, as one pair of trousers does another


def find(known: Thumbnails, queries: Thumbnails, own_rows: np.ndarray | None = None) -> Matches:
    """If the queries are among the known images, `own_rows` says where."""
    index, found = candidates.Index(known), []
    own_rows = np.full(len(queries), -1) if own_rows is None else own_rows

    def search(start: int) -> Matches:
        chunk = queries[start : start + _CHUNK]
        matches = _confirm(known, chunk, index.propose(chunk, _PROPOSED, own_rows[start : start + _CHUNK]))
        return matches._replace(query=matches.query + start)

    # The matrices are too small for the libraries' own threads. OpenMP's limit holds for the thread that sets it.
    cores, starts = min(len(os.sched_getaffinity(0)), 8), range(0, len(queries), _CHUNK)
    with (
        events.listener().progress("Looking for near-duplicates", len(queries)) as advance,
        threadpool_limits(1),
        ThreadPoolExecutor(cores, initializer=threadpool_limits, initargs=(1,)) as pool,
    ):
        for start, matches in zip(starts, pool.map(search, starts), strict=True):
            found.append(matches)
            advance(min(_CHUNK, len(queries) - start))
    return Matches(*map(np.concatenate, zip(*found, strict=True)))


def _confirm(known: Thumbnails, queries: Thumbnails, proposals: candidates.Proposals) -> Matches:
    def correlations(chosen: np.ndarray, ranks: list[int], *sides: int) -> Floats:
        rows, warps, mirrored = (values[chosen][:, ranks] for values in proposals)
        theirs = np.where(mirrored[..., None, None], (pictures := known[rows])[..., ::-1], pictures)
        for side in sides:
            found, warps = alignment.align(queries[chosen], theirs, warps, side)
        return np.where(rows < 0, 0, found)

    chosen = np.flatnonzero(correlations(np.arange(len(queries)), _GLANCED, SIDE // 2).max(1) >= _PROMISING)
    similarity = correlations(chosen, _EXAMINED, SIDE // 2, SIDE) if len(chosen) else np.zeros((0, len(_EXAMINED)))
    usual = similarity[:, -2:].max(1, keepdims=True)
    stands_out = (similarity >= _CERTAIN) | (1 - similarity <= _STANDS_OUT * (1 - usual))
    at = np.nonzero(similarity >= _ALIKE)
    return Matches(chosen[at[0]], proposals.rows[chosen][:, _EXAMINED][at], similarity[at].clip(max=1), stands_out[at])
