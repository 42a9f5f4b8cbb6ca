"""What the report shows of a multi-label model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tfmill.base import number_format
from tfmill.data.target import names_where
from tfmill.tasks.blocks import Block, Table
from tfmill.tasks.multilabel import cells, metrics
from tfmill.tasks.multilabel.target import MultiLabelTarget, listed
from tfmill.tasks.report import Report, Results, gallery

_MOST_ROWS = 200


class MultiLabelReport(Report[Any, MultiLabelTarget]):
    def results(self, results: Results) -> Iterator[Block]:
        columns = results.columns
        labels = metrics.labels_of(columns)
        has_tag = cells.present(labels)
        probabilities = columns["probabilities"]
        yield self._scores_by_tag(results.per_class, has_tag.sum(0))

        def caption(row: int) -> list[str]:
            labelled = self.target.caption(labels[row])
            predicted = listed(names_where(self.target, probabilities[row] >= 0.5))
            return [f"labelled {labelled}", f"predicted {predicted}"]

        wrong = np.flatnonzero((columns["fn"] | columns["fp"]).any(1))
        errors = np.abs(probabilities - has_tag) * cells.known(labels)
        surest_first = wrong[np.argsort(-errors[wrong].max(1), kind="stable")]
        note = f"Of {len(wrong):,} in all."
        yield gallery(self, "Most confident mistakes", note, results.examples, surest_first, caption)

    def _scores_by_tag(self, per_class: dict[str, float], counts: np.ndarray) -> Table:
        scored = [tag for tag in self.target.classes if f"f1.{tag}" in per_class]
        rows = []
        for tag in sorted(scored, key=lambda tag: per_class[f"f1.{tag}"])[:_MOST_ROWS]:
            count = int(counts[self.target.ids[tag]])
            scores = (per_class[f"{kind}.{tag}"] for kind in ("recall", "precision", "f1", "ap"))
            rows.append([tag, f"{count:,}", *(number_format.fraction(score, count) for score in scores)])
        header = ["Tag", "Examples", "Recall", "Precision", "F1", "Average precision"]
        return Table("Scores by tag", header, rows, "Weakest first.")
