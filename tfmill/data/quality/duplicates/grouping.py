"""Finds the examples that belong in one split: duplicates, near-duplicates, shots of one object, a group's items.

The groups are the connected components of a graph. Its edges are arrays of two rows, one for each end.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tfmill.data.quality.duplicates import near_duplicates, thumbnail_store
from tfmill.data.record_spec import AnySpec
from tfmill.store.records import Examples

SEARCHED = "searched"  # a column of the index: whether the example's near-duplicates were found, and given its fold
_BURST_SIZE = 12  # this many similar images may be of one object, however small their class
_CLOSE_SIMILARITY = 0.96
_VIDEO_SIMILARITY = 0.99  # of a video's consecutive frames, none of which stands out from the rest
_MIN_CLOSE_FRACTION = 0.9  # of a cluster, that close edges alone must hold together
_MAX_SEARCHED_WITHIN = 20_000  # among more examples, a few near-duplicates hardly bias a validation


class Groups(NamedTuple):
    """Each array has an entry for each example."""

    ids: np.ndarray  # numbered from 0
    too_alike: NDArray[np.bool_]  # near-duplicates that were not joined, as they make up most of their class


def find(
    examples: Examples,
    free: NDArray[np.bool_],
    classes: np.ndarray,
    spec: AnySpec | None,
    sides: np.ndarray | None = None,
) -> Groups:
    """Groups the examples that share their content or their fold, or are near-duplicates.

    Args:
        examples: Those to group.
        free: Those whose near-duplicates are searched for, as their split is yet to be chosen.
        classes: From `class_ids`.
        spec: What the records hold, or None to search for no near-duplicates.
        sides: Each example's side of an earlier split, or 0. Two on different sides are not taken for near-duplicates.
    """
    _, unique_rows, content_of = np.unique(examples.column("digest"), return_index=True, return_inverse=True)
    _, first_of_fold, fold_of = np.unique(examples.column("fold"), return_index=True, return_inverse=True)
    rows = np.arange(len(examples))
    exact_edges = np.concatenate([[rows, unique_rows[content_of]], [rows, first_of_fold[fold_of]]], 1)
    is_searchable = thumbnail_store.searchable(examples, spec) if spec else np.zeros(len(rows), bool)
    if not spec or not (is_searchable & free).any():
        return Groups(_components(exact_edges), np.zeros(len(rows), bool))

    is_known = is_searchable[unique_rows]
    known_rows = unique_rows[is_known]
    searched = np.flatnonzero(np.bincount(content_of, free)[is_known])  # among the known rows
    with thumbnail_store.memory_mapped(examples.take(known_rows), spec) as thumbnails:
        queries = thumbnails if len(searched) == len(thumbnails) else thumbnails[searched]
        matches = near_duplicates.find(thumbnails, queries, searched)
    near_edges = known_rows[np.stack([searched[matches.query], matches.known])]
    if sides is not None:
        query_sides, known_sides = sides[near_edges]
        is_kept = (query_sides == known_sides) | (query_sides == 0) | (known_sides == 0)
        near_edges = near_edges[:, is_kept]
        matches = near_duplicates.Matches(*(column[is_kept] for column in matches))
    return _join_near_duplicates(exact_edges, near_edges, matches, classes)


def within(examples: Examples, spec: AnySpec, with_near_copies: bool) -> np.ndarray:
    """Returns each example's group within one split. In splits that came with the data, nothing has looked yet."""
    was_searched = SEARCHED in examples.table.column_names and examples.column(SEARCHED).all()
    should_search = with_near_copies and not was_searched and len(examples) <= _MAX_SEARCHED_WITHIN
    all_free = np.ones(len(examples), bool)
    return find(examples, all_free, class_ids(examples, spec), spec if should_search else None).ids


def class_ids(examples: Examples, spec: AnySpec) -> np.ndarray:
    """Numbers the examples' classes from 0. Unless each example has one class, all get 0."""
    column = spec.target.CLASS_COLUMN
    names = examples.column(column) if column else np.zeros(len(examples))
    return np.asarray(np.unique(names, return_inverse=True)[1])


def _join_near_duplicates(
    exact_edges: np.ndarray, near_edges: np.ndarray, matches: near_duplicates.Matches, classes: np.ndarray
) -> Groups:
    """Adds those of the near edges, one for each match, that join images of one object."""

    def groups_with(chosen: np.ndarray) -> np.ndarray:
        return _components(np.concatenate([exact_edges, near_edges[:, chosen]], 1))

    query_rows = near_edges[0]
    is_certain = matches.stands_out | (matches.similarity >= _VIDEO_SIMILARITY)
    # The many shots of one object do not stand out from each other, but together they form a cluster: close edges
    # hold it together, and loose ones add nothing. Look-alikes, such as pairs of trousers, shade into each other.
    close_sizes = _group_sizes(groups_with(is_certain | (matches.similarity >= _CLOSE_SIMILARITY)))
    loose_sizes = _group_sizes(groups_with(np.ones_like(is_certain)))
    is_in_cluster = close_sizes >= _MIN_CLOSE_FRACTION * loose_sizes
    is_kept = is_certain | is_in_cluster[query_rows]

    # Where most of a class looks the same, as under a fixed camera, only the certain matches are joined.
    too_alike = _is_most_of_a_class(groups_with(is_kept), classes)
    is_kept &= is_certain | ~too_alike[query_rows]
    # And where even those join most of a class, none is.
    too_alike = _is_most_of_a_class(groups_with(is_kept), classes)
    is_kept &= ~too_alike[query_rows]
    return Groups(groups_with(is_kept), too_alike)


def _components(edges: np.ndarray) -> np.ndarray:
    node_count = edges.max() + 1
    graph = sparse.coo_array((np.ones(edges.shape[1], bool), edges), (node_count, node_count))
    _, component_of = sparse.csgraph.connected_components(graph, directed=False)
    return np.asarray(component_of, np.int64)


def _group_sizes(group_of: np.ndarray) -> np.ndarray:
    """For each example, the size of its group."""
    return np.asarray(np.bincount(group_of)[group_of])


def _is_most_of_a_class(group_of: np.ndarray, classes: np.ndarray) -> NDArray[np.bool_]:
    """For each example, whether its group is over half the mean size of its members' classes."""
    sizes = _group_sizes(group_of)
    mean_class_size = np.bincount(group_of, _group_sizes(classes))[group_of] / sizes
    return np.asarray(sizes > np.maximum(_BURST_SIZE, mean_class_size / 2))
