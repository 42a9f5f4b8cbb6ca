"""The gate's inputs: the per-example scores of a new model, and of the earlier models that it must match."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfmill.config.settings import Gate
from tfmill.data.record_spec import AnySpec
from tfmill.evaluation import statistics
from tfmill.store.results import Check
from tfmill.store.scores import Measured
from tfmill.tasks.metrics import AnyMetrics, Columns, Metric, rows

Mask = NDArray[np.bool_]
Finding = Check | str  # a rule's result: a check that passed or failed, or a caveat, which refuses no model

MIN_EXAMPLES = 5  # a subset of the data with fewer is not judged
ROUNDING_ERROR = 1e-12  # by which a score may miss a limit
_UNIFORM_FRACTION = 0.8  # a group is uniform if more than this fraction of it has one target


@dataclass(frozen=True)
class ExampleScores:
    """One model's scores, with a row for each example.

    Attributes:
        columns: The scores, from `Metrics.score`.
        groups: For each example, a value that copies, near-duplicates and the members of a group share.
    """

    columns: Columns
    groups: np.ndarray

    def __len__(self) -> int:
        return len(self.groups)

    def where(self, mask: Mask) -> "ExampleScores":
        return ExampleScores(rows(self.columns, mask), self.groups[mask])

    def one_per_group(self) -> Columns:
        return rows(self.columns, statistics.first_of_each(self.groups))


class LeakCounts(NamedTuple):
    """How many held-out examples were left out before the gate.

    Attributes:
        repeats: Copies and near-duplicates of a training example.
        in_trained_groups: Others, whose patient, speaker or other group is in training too.
    """

    repeats: int = 0
    in_trained_groups: int = 0


class SpanExamples(NamedTuple):
    """The examples of one span, or of all the data if it has no spans.

    Attributes:
        held_out: Which of the candidate's examples are the span's.
        new_in_training: How many of its training examples the served version has not seen, up to a sample's size.
        served_scores: The served version's scores on that sample, if it is large enough.
    """

    held_out: Mask
    new_in_training: int = 0
    served_scores: ExampleScores | None = None


@dataclass(frozen=True)
class Candidate:
    """The new model, as the gate sees it. All masks are over the rows of `scores`.

    Attributes:
        metrics: The task's metrics and rules.
        gate: The recipe's section `gate`.
        metric_name: The metric that the gate goes by.
        scores: On the held-out examples, without the leaks.
        content_hashes: Each example's, if the data is grouped by a column, so that a group's members may differ.
        leaks: How many examples were left out.
        learned_classes: The classes that have training examples.
        served_classes: Those that the served version learned. None if there is none, or it is not to count.
        spans: By title.
        slices: By column and value.
        data_faults: Failed checks of the data itself, from `Metrics.data_faults`.
    """

    metrics: AnyMetrics
    gate: Gate
    metric_name: str
    scores: ExampleScores
    content_hashes: np.ndarray | None = None
    leaks: LeakCounts = field(default_factory=LeakCounts)
    learned_classes: Collection[str] = ()
    served_classes: Collection[str] | None = None
    spans: Mapping[str, SpanExamples] = field(default_factory=dict)
    slices: Mapping[tuple[str, str], Mask] = field(default_factory=dict)
    data_faults: Sequence[Check] = ()

    @property
    def columns(self) -> Columns:
        return self.scores.columns

    @functools.cached_property
    def metric(self) -> Metric:
        return self.metrics.definitions()[self.metric_name]

    @functools.cached_property
    def measured(self) -> Measured:
        """Every metric of the task, with its confidence interval."""
        return statistics.measure_task(self.metrics, self.columns, self.scores.groups)

    @functools.cached_property
    def per_class(self) -> dict[str, float]:
        """The figures of each class, such as recall.cat."""
        return self.metrics.per_class(self.columns) if len(self.scores) else {}

    @functools.cached_property
    def is_independent(self) -> Mask:
        """The examples that count in a significance test, so that one chance hit is not counted many times.

        Copies and near-duplicates count once. So does a group in which nearly all have one target, as a patient's scans
        do: recognizing the patient would be enough. In other groups, such as a speaker's, each distinct example counts.
        """
        group_ids = statistics.group_ids(self.scores.groups)
        is_independent = np.zeros(len(self.scores), bool)
        is_independent[statistics.first_of_each(group_ids)] = True
        if self.content_hashes is not None:
            is_varied = ~_is_in_uniform_group(group_ids, self.metrics.target_ids(self.columns))
            distinct_rows = statistics.first_of_each(self.content_hashes)
            is_independent[is_varied] = np.isin(np.flatnonzero(is_varied), distinct_rows)
        return is_independent

    def measure_subset(self, mask: Mask) -> Measured:
        """The gate's metric on some of the examples, with its confidence interval."""
        subset = self.scores.where(mask)
        return statistics.measure_with_intervals({self.metric_name: self.metric}, subset.columns, subset.groups)


@dataclass(frozen=True)
class ReferenceModel:
    """An earlier model that the candidate must match: the served version, the champion, or a channel's baseline model.

    All masks are over the candidate's examples.

    Attributes:
        number: Its version number, or 0 for a channel's baseline model.
        title: What messages call it.
        spec: Its record spec, with its classes under today's names.
        learned_classes: The classes that it had training examples of.
        is_unseen: The examples that it never trained on, in any form, nor on another of their group.
        is_old: Those that it was scored on before it was pushed.
        is_of_known_class: Those whose class it knows.
        columns: Its scores on the unseen examples.
        restricted_candidate_columns: The candidate's scores on the unseen examples, when it may predict only the
            classes that this model knows. None if it has no new classes.
        can_be_champion: Whether later models must match it too, if it beats the candidate.
        has_provenance: Whether its training examples are known.
        score_when_pushed: Its score on the gate's metric then. Only if today's records are stored unlike its own.
    """

    number: int
    title: str
    spec: AnySpec
    learned_classes: Collection[str]
    is_unseen: Mask
    is_old: Mask
    is_of_known_class: Mask
    columns: Columns
    restricted_candidate_columns: Columns | None = None
    can_be_champion: bool = True
    has_provenance: bool = True
    score_when_pushed: float | None = None

    @functools.cached_property
    def is_comparable(self) -> Mask:
        """The examples on which the two models can be compared fairly."""
        return self.is_of_known_class & self.is_unseen


def _is_in_uniform_group(group_ids: np.ndarray, target_ids: np.ndarray | None) -> Mask:
    """For each example, whether nearly all of its group has one target."""
    if target_ids is None:
        return np.zeros(len(group_ids), bool)
    (group_of_pair, _), pair_counts = np.unique(np.stack([group_ids, target_ids]), axis=1, return_counts=True)
    majority_counts = np.zeros(group_ids.max() + 1)
    np.maximum.at(majority_counts, group_of_pair, pair_counts)
    is_uniform = majority_counts > _UNIFORM_FRACTION * np.bincount(group_ids)
    return np.asarray(is_uniform[group_ids])
