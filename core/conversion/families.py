"""Which examples belong on one side of the split: copies, near copies, shots of one thing, a group's items."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tfmill.core.formats.records import Examples
from tfmill.core.likeness import gallery, near_copies
from tfmill.core.tasks.layout import Layout

_BURST = 12  # so many alike pictures are one thing, however small their class
_NEXT_FRAME = 0.99  # so alike are the frames of a film, none of which stands out from the rest


class Families(NamedTuple):
    of: np.ndarray  # each example's family, numbered from 0
    too_alike: NDArray[np.bool_]  # near copies that were not joined, as they make up most of their class


def find(examples: Examples, free: NDArray[np.bool_], classes: np.ndarray, layout: Layout | None) -> Families:
    """Near copies are sought only with a layout, and only for the examples whose side is `free`."""
    _, firsts, which = np.unique(examples.column("digest"), return_index=True, return_inverse=True)
    _, leaders, folds = np.unique(examples.column("fold"), return_index=True, return_inverse=True)
    rows = np.arange(len(examples))
    links = np.concatenate([[rows, firsts[which]], [rows, leaders[folds]]], 1)
    too_alike = np.zeros(len(rows), bool)
    if layout and layout.has_near_copies():
        asked = np.flatnonzero(np.bincount(which, free))
        with gallery.of(examples.take(firsts), layout) as known:
            matches = near_copies.find(known, known if len(asked) == len(known) else known[asked], asked)
        pairs = firsts[np.stack([asked[matches.query], matches.known])]
        # Where much of a class looks the same, as under a fixed camera, only clear copies are joined; or else none.
        kept = np.ones(pairs.shape[1], bool)
        for is_spared in (matches.stands_out | (matches.similarity >= _NEXT_FRAME), False):
            too_alike = _is_most_of_a_class(_joined(links, pairs[:, kept]), classes)
            kept &= is_spared | ~too_alike[pairs[0]]
        return Families(_joined(links, pairs[:, kept]), too_alike)
    return Families(_joined(links), too_alike)


def _joined(*links: np.ndarray) -> np.ndarray:
    ends = np.concatenate(links, 1)
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), ends), (ends.max() + 1,) * 2)
    return np.asarray(sparse.csgraph.connected_components(graph, directed=False)[1], np.int64)


def _is_most_of_a_class(family: np.ndarray, classes: np.ndarray) -> NDArray[np.bool_]:
    _, which, counts = np.unique(family * (classes.max() + 1) + classes, return_inverse=True, return_counts=True)
    return np.isin(family, family[counts[which] > np.maximum(_BURST, np.bincount(classes)[classes] / 2)])
