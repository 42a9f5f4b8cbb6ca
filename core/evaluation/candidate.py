"""A model before the gate, with its answers on the held-out examples."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfmill.core.evaluation import intervals
from tfmill.core.formats.records import Examples, Records
from tfmill.core.formats.served import Served
from tfmill.core.recipe.settings import Data, Gate
from tfmill.core.store.results import Measured
from tfmill.core.tasks.scorer import Columns, Metric, Scorer, rows

Mask = NDArray[np.bool_]
FEWEST = 5  # examples from which a part of the data is judged
_FEWEST_CLEAN = 20


@dataclass(frozen=True)
class Candidate:
    model: Served
    scorer: Scorer[Any]
    records: Records
    examples: Examples  # the held-out ones
    columns: Columns
    leaked: Mask  # copies and near copies of what it trained on
    copies: Mask  # the exact ones among them
    metric_name: str
    gate: Gate
    data: Data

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

    def unleaked(self, among: Mask) -> Mask:
        """Without the leaked examples, if that leaves enough to judge by."""
        return among & ~self.leaked if np.count_nonzero(among & ~self.leaked) >= _FEWEST_CLEAN else among
