"""Finds the held-out examples that are duplicates or near-duplicates of training examples."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfmill.data.quality.duplicates import near_duplicates, thumbnail_store
from tfmill.data.record_spec import AnySpec
from tfmill.modalities.thumbnails import Thumbnails
from tfmill.store.records import Examples, concatenate_indexes


class Match(NamedTuple):
    """The training example that a held-out one repeats."""

    train_row: int
    similarity: float


Leaks = dict[int, Match]  # by the held-out example's row
TellsApart = Callable[[int, int], bool]  # two examples, by their rows
_SAME_FRAME = 0.95  # the correlation of two thumbnails that are not aligned


def exact_leaks(examples: Examples, is_train: NDArray[np.bool_]) -> Leaks:
    """Finds the duplicates, among examples that are sorted by their digest."""
    digests = examples.column("digest")
    train_rows = np.flatnonzero(is_train)
    leaked_rows = np.flatnonzero(~is_train & np.isin(digests, digests[train_rows]))
    originals = train_rows[np.searchsorted(digests[train_rows], digests[leaked_rows])]
    return {row: Match(original, 1.0) for row, original in zip(leaked_rows.tolist(), originals.tolist(), strict=True)}


def near_leaks(
    thumbnails: Thumbnails, rows: np.ndarray, train_count: int, tells_apart: TellsApart | None = None
) -> Leaks:
    """Finds the near-duplicates, each with the training example that is most similar.

    Args:
        thumbnails: Those of the training examples, and then those of the held-out ones.
        rows: Each thumbnail's row among the examples.
        train_count: How many are of training examples.
        tells_apart: From `by_targets`.
    """
    matches = near_duplicates.find(thumbnails[:train_count], thumbnails[train_count:])
    leaks = {}
    for pair in np.argsort(matches.similarity):  # a more similar match replaces a less similar one
        if not matches.stands_out[pair]:
            continue
        positions = [matches.known[pair], train_count + matches.query[pair]]
        train_row, held_out_row = rows[positions].tolist()
        if not (tells_apart and _have_one_frame(thumbnails[positions]) and tells_apart(train_row, held_out_row)):
            leaks[held_out_row] = Match(train_row, float(matches.similarity[pair]))
    return leaks


def by_targets(examples: Examples, spec: AnySpec) -> TellsApart | None:
    """Under a fixed camera all images look alike, and only a target that says where things are tells them apart."""
    if not spec.target.SCENE_COLUMN:
        return None
    return lambda row, other_row: spec.target.tells_apart(*examples.read([row, other_row]))


def _have_one_frame(pair: Thumbnails) -> bool:
    """A copy that is cropped or mirrored has its objects elsewhere, and is a near-duplicate all the same."""
    first, second = pair - pair.mean((1, 2), keepdims=True)
    return bool((first * second).sum() >= _SAME_FRAME * np.linalg.norm(first) * np.linalg.norm(second))


def near_duplicate_digests(trained: Examples, others: Examples, spec: AnySpec) -> np.ndarray:
    """Returns the digests of those of the `others` that are near-duplicates of a `trained` example."""
    if not (len(others) and thumbnail_store.searchable(trained, spec).any()):
        return np.zeros(0, np.int64)
    examples = dataclasses.replace(trained, table=concatenate_indexes([trained.table, others.table]))
    with thumbnail_store.memory_mapped(examples, spec) as thumbnails:
        leaks = near_leaks(thumbnails, np.arange(len(examples)), len(trained), by_targets(examples, spec))
    return examples.column("digest")[list(leaks)]
