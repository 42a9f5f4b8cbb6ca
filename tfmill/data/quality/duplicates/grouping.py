"""Which examples belong on one side of the split: copies, near-duplicates, shots of one thing, a group's items."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tfmill.data.quality.duplicates import near_duplicates, thumbnail_store
from tfmill.data.record_spec import AnySpec
from tfmill.store.records import Examples

_BURST = 12  # so many alike images are one thing, however small their class
_CLOSE, _ISLAND = 0.96, 0.9
_MOST_WITHIN = 20_000  # among more, a few near-duplicates hardly bend a validation
_NEXT_FRAME = 0.99  # so alike are the frames of a film, none of which stands out from the rest


class Families(NamedTuple):
    of: np.ndarray  # each example's family, numbered from 0
    too_alike: NDArray[np.bool_]  # near-duplicates that were not joined, as they make up most of their class


def find(examples: Examples, free: NDArray[np.bool_], classes: np.ndarray, layout: AnySpec | None) -> Families:
    """Near-duplicates are sought only with a layout, and only for the examples whose side is `free`."""
    _, firsts, which = np.unique(examples.column("digest"), return_index=True, return_inverse=True)
    _, leaders, folds = np.unique(examples.column("fold"), return_index=True, return_inverse=True)
    rows = np.arange(len(examples))
    links = np.concatenate([[rows, firsts[which]], [rows, leaders[folds]]], 1)
    if not layout or not layout.input.has_near_duplicates():
        return Families(_joined(links), np.zeros(len(rows), bool))
    asked = np.flatnonzero(np.bincount(which, free))
    with thumbnail_store.of(examples.take(firsts), layout) as known:
        matches = near_duplicates.find(known, known if len(asked) == len(known) else known[asked], asked)
    pairs = firsts[np.stack([asked[matches.query], matches.known])]
    clear = matches.stands_out | (matches.similarity >= _NEXT_FRAME)
    # The many shots of one thing do not stand out from each other, but together they form an island: close links
    # hold it together, and loose ones add nothing. Look-alikes, such as pairs of trousers, shade into each other.
    close, loose = (_sizes(_joined(links, pairs[:, some])) for some in (clear | (matches.similarity >= _CLOSE), ...))
    kept = clear | (close >= _ISLAND * loose)[pairs[0]]
    # Where most of a class looks the same, as under a fixed camera, only clear copies are joined; or else none.
    for is_spared in (clear, False):
        too_alike = _is_most_of_a_class(_joined(links, pairs[:, kept]), classes)
        kept &= is_spared | ~too_alike[pairs[0]]
    return Families(_joined(links, pairs[:, kept]), too_alike)


def _joined(*links: np.ndarray) -> np.ndarray:
    ends = np.concatenate(links, 1)
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), ends), (ends.max() + 1,) * 2)
    return np.asarray(sparse.csgraph.connected_components(graph, directed=False)[1], np.int64)


def _sizes(family: np.ndarray) -> np.ndarray:
    return np.asarray(np.bincount(family)[family])


def _is_most_of_a_class(family: np.ndarray, classes: np.ndarray) -> NDArray[np.bool_]:
    """By the mean size of its members' classes."""
    sizes, usual = _sizes(family), np.bincount(family, _sizes(classes))[family] / _sizes(family)
    return np.asarray(sizes > np.maximum(_BURST, usual / 2))


def within(examples: Examples, layout: AnySpec, with_near_copies: bool) -> np.ndarray:
    """Each example's family within one split, which for a user's own splits nothing has looked for yet."""
    names = examples.column(layout.target.CLASS_COLUMN) if layout.target.CLASS_COLUMN else np.zeros(len(examples))
    is_sought = with_near_copies and len(examples) <= _MOST_WITHIN
    classes = np.unique(names, return_inverse=True)[1]
    return find(examples, np.ones(len(examples), bool), classes, layout if is_sought else None).of
