"""Which training examples a linear probe is fitted on: the first of one order, and more while its score still grows."""

import math

import numpy as np

from tfmill.models.probe_labels import FOLDS, LocalLabels, ProbeLabels
from tfmill.models.rows import ComputedRows, Rows

_FIRST_COMPARED = 1000  # examples; on fewer, a gain drowns in noise
_RAREST_COMPARED = 20  # examples of the rarest class; with fewer, it could not show that it needs more
_RAREST_IN_BUDGET = 100
_SMALLEST_STEP = 1.5  # the factor by which a sample grows at least
_NO_GAIN = 0.003  # in the score and in the loss, from twice the examples
_BUDGET_OUTPUTS = (10, 50)  # a budget counts at least and at most so many outputs


def order(labels: ProbeLabels, digests: np.ndarray) -> np.ndarray:
    """The rows in an order of which every beginning is a stratified sample.

    Within a stratum they go by their content hash. A sample therefore keeps nearly all its members, and their cached
    features, when examples are added. Each class starts with an example for every fold, so that none is left out.
    """
    _, strata, counts = np.unique(labels.strata(labels.labels), return_inverse=True, return_counts=True)
    jitter = digests.astype(np.uint64) / 2.0**64
    by_stratum = np.lexsort((jitter, strata))
    ranks = np.empty(len(strata), np.int64)
    ranks[by_stratum] = np.arange(len(strata)) - np.repeat(np.cumsum(counts) - counts, counts)
    positions = (ranks + jitter) / counts[strata]
    if isinstance(labels, LocalLabels):
        positions = np.where(ranks < FOLDS, ranks - FOLDS, positions)
    return np.lexsort((jitter, positions))


def at_least(count: int, labels: ProbeLabels) -> int:
    """So many examples, or more if it takes more for each output to have one in every fold."""
    return min(len(labels.labels), max(count, FOLDS * labels.outputs))


def budget(labels: ProbeLabels, per_output: int) -> int:
    """The size of a sample with about so many examples for each output, or more if a class is rare."""
    usual = per_output * int(np.clip(labels.outputs, *_BUDGET_OUTPUTS))
    return at_least(max(usual, _size_with_rarest(labels, _RAREST_IN_BUDGET)), labels)


def _size_with_rarest(labels: ProbeLabels, count: int) -> int:
    """Of a sample with so many examples of the rarest class. One that every sample holds in full does not count."""
    if not isinstance(labels, LocalLabels):
        return count
    counts = np.unique(labels.strata(labels.labels), return_counts=True)[1]
    total = len(labels.labels)
    return math.ceil(count * total / int(counts[counts > FOLDS].min(initial=total)))


def doublings(labels: ProbeLabels, most: int) -> list[int]:
    """The sizes below `most` at which the score is measured. It takes two to see that it has stopped growing."""
    smallest = at_least(max(_FIRST_COMPARED, _size_with_rarest(labels, _RAREST_COMPARED)), labels)
    count = math.floor(math.log2(most / _SMALLEST_STEP / smallest)) + 1
    return [smallest * 2**step for step in range(count)] if count > 1 else []


def has_levelled_off(labels: ProbeLabels, logits: Rows, logits_from_more: Rows) -> bool:
    """Whether more examples gained nothing, even with a standard error added.

    Args:
        labels: Of the smaller sample.
        logits: Its out-of-fold logits.
        logits_from_more: Those of a larger sample, which starts with the smaller.
    """
    after = first(logits_from_more, len(logits))
    gain, error = labels.gain(after, logits)
    return max(gain + error, labels.loss(logits) - labels.loss(after)) < _NO_GAIN


def first(rows: Rows, count: int) -> Rows:
    """The first of the rows, without reading them."""
    return ComputedRows((count, *rows.shape[1:]), lambda wanted: rows[np.arange(count)[wanted]])
