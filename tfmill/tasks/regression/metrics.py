"""A regression model's metrics, in the unit of the labels."""

import math
from typing import Any

import numpy as np

from tfmill.base import counted, number_format
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.store.records import Examples
from tfmill.store.results import Check
from tfmill.tasks import significance
from tfmill.tasks.metrics import Columns, Metric, Metrics
from tfmill.tasks.regression.target import RegressionTarget


class RegressionMetrics(Metrics[Any, RegressionTarget]):
    """Its columns are `label` and `predicted`."""

    def score(self, outputs: Outputs, examples: Examples, model_target: RegressionTarget) -> Columns:
        return {"label": examples.column("label"), "predicted": outputs["value"].astype(np.float64)}

    def definitions(self) -> dict[str, Metric]:
        tolerance = self.target.spread / 100
        return {
            "mae": Metric(mae, tolerance, higher_is_better=False, range=(0, math.inf)),
            "rmse": Metric(rmse, tolerance, higher_is_better=False, range=(0, math.inf)),
            "r2": Metric(r2, 0.01, range=(-math.inf, 1)),
        }

    def beats_baseline(self, columns: Columns) -> Check:
        """The scored examples' own median is the best constant prediction, and shuffled predictions do no better."""
        baseline_errors = np.abs(columns["label"] - np.median(columns["label"]))
        gains = (baseline_errors - np.abs(errors(columns))) / self.target.spread
        return significance.baseline_check(
            significance.is_significant_gain(gains),
            f"mae {self._with_unit(mae(columns))}",
            f"the median's {self._with_unit(baseline_errors.mean())}",
            f" on {counted(len(gains), 'examples')}",
        )

    def constant_baselines(self, columns: Columns) -> dict[str, Columns]:
        labels = columns["label"]
        return {"always predicting the mean": {"label": labels, "predicted": np.full_like(labels, labels.mean())}}

    def target_ids(self, columns: Columns) -> np.ndarray:
        return np.floor(columns["label"] / self.target.spread).astype(np.int64)

    def _with_unit(self, value: float) -> str:
        return f"{number_format.significant(value, 3)} {self.target.unit}".strip()


def errors(columns: Columns) -> np.ndarray:
    return np.asarray(columns["predicted"] - columns["label"])


def mae(columns: Columns) -> float:
    return float(np.abs(errors(columns)).mean())


def rmse(columns: Columns) -> float:
    return float(np.sqrt(np.mean(errors(columns) ** 2)))


def r2(columns: Columns) -> float:
    """0 where all labels are the same, as there is nothing to explain."""
    return float(1 - rmse(columns) ** 2 / columns["label"].var()) if np.ptp(columns["label"]) else 0.0
