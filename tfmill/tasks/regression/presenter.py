"""What is shown of a regressor and its data."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from tfmill.modalities.blocks import Block
from tfmill.store.records import Examples, Records
from tfmill.tasks import charts
from tfmill.tasks.headed.presenter import Showing
from tfmill.tasks.presenter import Facts
from tfmill.tasks.regression.layout import OfNumbers
from tfmill.tasks.regression.scorer import errors
from tfmill.tasks.scorer import Columns
from tfmill.tasks.serving import Model


class Results(Showing[OfNumbers]):
    LABEL: ClassVar = "value"

    def facts(self, records: Records) -> Facts:
        found = np.quantile(records.everything.column("label"), [0, 0.5, 1], method="lower").tolist()
        return {**super().facts(records), "values": dict(zip(("lowest", "median", "highest"), found, strict=True))}

    def results(self, examples: Examples, columns: Columns, details: dict[str, float], model: Model) -> Iterator[Block]:
        yield charts.against_targets(columns["label"], columns["predicted"])
        off = errors(columns)

        def caption(at: int) -> list[str]:
            return [f"labelled {columns['label'][at]:.8g}", f"off by {off[at]:+.3g}"]

        yield self.gallery("Largest errors", "", examples, np.argsort(-np.abs(off), kind="stable"), caption)
