"""A model before the gate, with its answers on the held-out examples."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfmill.core.evaluation import intervals
from tfmill.core.evaluation.spreading import Place
from tfmill.core.formats.records import Examples, Records
from tfmill.core.formats.served import Served
from tfmill.core.recipe.settings import Data, Gate
from tfmill.core.store.results import Measured
from tfmill.core.tasks.scorer import Columns, Metric, Scorer, rows

Mask = NDArray[np.bool_]
FEWEST = 5  # examples from which a part of the data is judged


@dataclass(frozen=True)
class Candidate:
    model: Served
    scorer: Scorer[Any]
    records: Records
    examples: Examples  # the held-out ones
    columns: Columns
    leaked: Mask  # copies and near copies of what it trained on
    metric_name: str
    gate: Gate
    data: Data
    place: Place  # where models are scored

    @functools.cached_property
    def metric(self) -> Metric:
        return self.scorer.metrics()[self.metric_name]

    @functools.cached_property
    def scores(self) -> Measured:
        return intervals.measured(self.scorer.metrics(), self.columns, self.examples)

    @functools.cached_property
    def without_leaks(self) -> Measured | None:
        if not self.leaked.any() or self.leaked.all():
            return None
        clean = ~self.leaked
        return intervals.measured(self.scorer.metrics(), rows(self.columns, clean), self.examples.where(clean))

    @functools.cached_property
    def learned(self) -> list[str]:
        return self.scorer.learned(self.records.split("train"))

    @functools.cached_property
    def unrelated(self) -> Mask:
        """The examples that repeat neither a training example nor each other. A group's members need not be alike."""
        clean, chosen = np.flatnonzero(~self.leaked), np.zeros(len(self.examples), bool)
        kin = self.examples.column("digest" if self.data.group_by else "fold")
        chosen[clean[np.unique(kin[clean], return_index=True)[1]]] = True
        return chosen
