"""Finds near-duplicate images: recompressed, cropped, rescaled, flipped, recoloured or relit.

`candidates` retrieves the nearest neighbours of each query, and `alignment` verifies them, from coarse to fine.
"""

import functools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from tfmill.base import events
from tfmill.data.quality.duplicates import alignment, candidates
from tfmill.data.quality.duplicates.filters import Floats
from tfmill.modalities.thumbnails import SIDE, Thumbnails

_CHUNK = 250  # queries that one thread takes at a time
_CANDIDATES = 16  # for each query
_SCREENED_RANKS = [0, 1, 2]  # the candidates that every query is aligned with, at half the size
_VERIFIED_RANKS = [0, 1, 2, 3, 5, 7, 10, 15]  # for a query that passes; the last two show what is merely similar
_MIN_SCREENING_SIMILARITY = 0.8  # correlation at half the size
_MIN_SIMILARITY = 0.88  # and at the full size
_CERTAIN_SIMILARITY = 0.997
_MAX_DISTANCE_RATIO = 0.2  # Lowe's ratio test: a match's 1 - correlation, to that of the merely similar images


class Matches(NamedTuple):
    """Pairs of very similar images, with one entry for each pair in every array."""

    query: np.ndarray  # the row among the queries
    known: np.ndarray  # the row among the known images
    similarity: np.ndarray  # their correlation once aligned
    stands_out: np.ndarray  # from the images that merely look like the query, as one pair of trousers does another


def find(known: Thumbnails, queries: Thumbnails, own_rows: np.ndarray | None = None) -> Matches:
    """Finds the near-duplicates of each query.

    Args:
        known: The images to search among.
        queries: The images to search for.
        own_rows: If the queries are among the known images, their rows there, so that none matches itself.
    """
    import faiss  # noqa: F401  # now, so that the limits on threads below cover its libraries

    excluded_rows = np.full(len(queries), -1) if own_rows is None else own_rows

    def search_chunk(index: candidates.Index, start: int) -> Matches:
        chunk = queries[start : start + _CHUNK]
        proposals = index.propose(chunk, _CANDIDATES, excluded_rows[start : start + _CHUNK])
        matches = _verify(known, chunk, proposals)
        return matches._replace(query=matches.query + start)

    cores = min(len(os.sched_getaffinity(0)), 8)
    starts = range(0, len(queries), _CHUNK)
    chunk_matches = []
    # The matrices are too small for the libraries' own threads. OpenMP's limit holds for the thread that sets it.
    with (
        events.listener().progress("Looking for near-duplicates", len(queries)) as advance,
        threadpool_limits(1),
        ThreadPoolExecutor(cores, initializer=threadpool_limits, initargs=(1,)) as pool,
    ):
        search = functools.partial(search_chunk, candidates.Index(known, pool))
        for start, matches in zip(starts, pool.map(search, starts), strict=True):
            chunk_matches.append(matches)
            advance(min(_CHUNK, len(queries) - start))
    columns = zip(*chunk_matches, strict=True)
    return Matches(*map(np.concatenate, columns))


def _verify(known: Thumbnails, queries: Thumbnails, proposals: candidates.Proposals) -> Matches:
    def similarities(query_rows: np.ndarray, ranks: list[int], sides: list[int]) -> Floats:
        """Of these queries with their candidates of these ranks, aligned at one resolution after another."""
        rows, warps, flipped = (values[query_rows][:, ranks] for values in proposals)
        images = known[rows]
        images = np.where(flipped[..., None, None], images[..., ::-1], images)
        for side in sides:
            correlations, warps = alignment.align(queries[query_rows], images, warps, side)
        return np.where(rows < 0, 0, correlations)

    screening = similarities(np.arange(len(queries)), _SCREENED_RANKS, [SIDE // 2])
    promising = np.flatnonzero(screening.max(1) >= _MIN_SCREENING_SIMILARITY)
    if len(promising):
        similarity: np.ndarray = similarities(promising, _VERIFIED_RANKS, [SIDE // 2, SIDE])
    else:
        similarity = np.zeros((0, len(_VERIFIED_RANKS)))

    background = similarity[:, -2:].max(1, keepdims=True)
    stands_out = (similarity >= _CERTAIN_SIMILARITY) | (1 - similarity <= _MAX_DISTANCE_RATIO * (1 - background))
    is_match = similarity >= _MIN_SIMILARITY
    return Matches(
        query=promising[np.nonzero(is_match)[0]],
        known=proposals.rows[promising][:, _VERIFIED_RANKS][is_match],
        similarity=similarity[is_match].clip(max=1),
        stands_out=stands_out[is_match],
    )
