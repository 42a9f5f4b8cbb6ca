"""A regressor's metrics, in the unit of the labels."""

import functools
import math

import numpy as np

from tfmill.base import counted, figures
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.store.records import Examples
from tfmill.store.results import Check
from tfmill.tasks.regression.layout import OfNumbers
from tfmill.tasks.scorer import LUCK, Columns, Metric, Scorer, luck_of_gains, trivial


class Scores(Scorer[OfNumbers]):
    def score(self, outputs: Outputs, examples: Examples, owner: OfNumbers) -> Columns:
        return {"label": examples.column("label"), "predicted": outputs["value"].astype(np.float64)}

    def metrics(self) -> dict[str, Metric]:
        tolerance = self.layout.spread / 100
        error = functools.partial(Metric, tolerance=tolerance, higher_is_better=False, range=(0, math.inf))
        return {"mae": error(mae), "rmse": error(rmse), "r2": Metric(r2, 0.01, range=(-math.inf, 1))}

    def beats_trivial(self, columns: Columns) -> Check:
        """The scored examples' own median is the best constant answer, and shuffled answers do no better."""
        constant = np.abs(columns["label"] - np.median(columns["label"]))
        gains = (constant - np.abs(errors(columns))) / self.layout.spread
        ours, theirs = (
            f"{figures.significant(one, 3)} {self.layout.unit}".strip() for one in (mae(columns), constant.mean())
        )
        said = f"mae {ours}", f"the median's {theirs}"
        return trivial(luck_of_gains(gains) <= LUCK, *said, f" on {counted(len(gains), 'examples')}")

    def constant_answers(self, columns: Columns) -> dict[str, Columns]:
        labels = columns["label"]
        return {"always answering the mean": {"label": labels, "predicted": np.full_like(labels, labels.mean())}}

    def right_answers(self, columns: Columns) -> np.ndarray:
        return np.floor(columns["label"] / self.layout.spread).astype(np.int64)


def errors(columns: Columns) -> np.ndarray:
    return np.asarray(columns["predicted"] - columns["label"])


def mae(columns: Columns) -> float:
    return float(np.abs(errors(columns)).mean())


def rmse(columns: Columns) -> float:
    return float(np.sqrt(np.mean(errors(columns) ** 2)))


def r2(columns: Columns) -> float:
    """0 where all labels are the same, as there is nothing to explain."""
    return float(1 - rmse(columns) ** 2 / columns["label"].var()) if np.ptp(columns["label"]) else 0.0
