"""All that the gate knows: a new model's scores on each held-out example, and those of the versions before it."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfmill.config.settings import Gate
from tfmill.data.record_spec import AnySpec
from tfmill.evaluation import intervals
from tfmill.store.results import Check, Measured
from tfmill.tasks.metrics import AnyMetrics, Columns, Metric, rows

Mask = NDArray[np.bool_]
FEWEST = 5  # examples from which a part of the data is judged
_NEARLY_ALL = 0.8


@dataclass(frozen=True)
class Scored:
    """One model's scores, with a row for each example."""

    columns: Columns
    family: np.ndarray  # a value that copies, near-duplicates and the members of a group share

    def __len__(self) -> int:
        return len(self.family)

    def where(self, chosen: np.ndarray) -> "Scored":
        return Scored(rows(self.columns, chosen), self.family[chosen])

    def one_of_each_family(self) -> Columns:
        return rows(self.columns, np.unique(self.family, return_index=True)[1])


class Leaks(NamedTuple):
    """How many held-out examples were set aside before the gate."""

    repeats: int = 0  # of a training example
    in_trained_groups: int = 0  # others, whose patient, speaker or other group is in training too


class Part(NamedTuple):
    """A span, or all the data if it has none."""

    held_out: Mask
    new_in_training: int = 0  # its training examples that the serving model has not seen, or a sample of them
    second_opinion: Scored | None = None  # that model's scores on those


@dataclass(frozen=True)
class Candidate:
    scorer: AnyMetrics
    gate: Gate
    metric_name: str
    scored: Scored  # without the leaks
    contents: np.ndarray | None = None  # each example's hash, if the families are groups, whose members may differ
    leaks: Leaks = field(default_factory=Leaks)
    learned: Collection[str] = ()
    served_classes: Collection[str] | None = None  # none if no model is being served, or it is not to count
    parts: Mapping[str, Part] = field(default_factory=dict)  # by title
    slices: Mapping[tuple[str, str], Mask] = field(default_factory=dict)  # by column and value
    data_faults: Sequence[Check] = ()

    @property
    def columns(self) -> Columns:
        return self.scored.columns

    @functools.cached_property
    def metric(self) -> Metric:
        return self.scorer.definitions()[self.metric_name]

    @functools.cached_property
    def scores(self) -> Measured:
        return intervals.measured(self.scorer.definitions(), self.columns, self.scored.family)

    @functools.cached_property
    def details(self) -> dict[str, float]:
        return self.scorer.per_class(self.columns) if len(self.scored) else {}

    @functools.cached_property
    def independent(self) -> Mask:
        """The examples that each add evidence of their own, so that one lucky answer is not counted many times.

        A family counts once. So does a group in which nearly all have one right answer, as a patient's scans do:
        knowing the patient would be enough. In any other group, such as a speaker's, each different example counts.
        """
        chosen, family = np.zeros(len(self.scored), bool), intervals.numbered(self.scored.family)
        chosen[np.unique(family, return_index=True)[1]] = True
        if self.contents is not None:
            is_varied = ~_is_uniform(family, self.scorer.target_ids(self.columns))
            firsts = np.unique(self.contents, return_index=True)[1]
            chosen[is_varied] = np.isin(np.flatnonzero(is_varied), firsts)
        return chosen


def _is_uniform(family: np.ndarray, answers: np.ndarray | None) -> Mask:
    """For each example, whether one right answer holds for nearly all of its family."""
    if answers is None:
        return np.zeros(len(family), bool)
    (families, _), counts = np.unique(np.stack([family, answers]), axis=1, return_counts=True)
    most_common = np.zeros(family.max() + 1)
    np.maximum.at(most_common, families, counts)
    return np.asarray((most_common > _NEARLY_ALL * np.bincount(family))[family])


@dataclass(frozen=True)
class Rival:
    """A model that the candidate must match. Its masks are over the candidate's examples."""

    number: int  # 0 for a channel's baseline model
    title: str
    layout: AnySpec  # with its classes called what they are called today
    learned: Collection[str]
    is_fair: Mask  # it never trained on these, in any form, nor on another of their family
    is_old: Mask  # it was scored on these
    is_shared: Mask  # it knows their classes
    columns: Columns  # its scores on the fair examples
    narrowed: Columns | None = None  # the candidate's on those without its new classes, if it has any
    can_be_champion: bool = True
    has_provenance: bool = True
    recorded: float | None = None  # its score when it was pushed, if today's records are not stored as it takes them

    @functools.cached_property
    def comparable(self) -> Mask:
        return self.is_shared & self.is_fair
