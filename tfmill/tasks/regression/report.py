"""What the report shows of a regression model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tfmill.tasks import charts
from tfmill.tasks.blocks import Block
from tfmill.tasks.regression import metrics
from tfmill.tasks.regression.target import RegressionTarget
from tfmill.tasks.report import Report, Results, gallery


class RegressionReport(Report[Any, RegressionTarget]):
    def results(self, results: Results) -> Iterator[Block]:
        labels = results.columns["label"]
        errors = metrics.errors(results.columns)
        yield charts.against_targets(labels, results.columns["predicted"])

        def caption(row: int) -> list[str]:
            return [f"labelled {labels[row]:.8g}", f"off by {errors[row]:+.3g}"]

        largest_first = np.argsort(-np.abs(errors), kind="stable")
        yield gallery(self, "Largest errors", "", results.examples, largest_first, caption)
