"""What is shown of a tagger and its data."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from tfmill.base import figures
from tfmill.modalities.blocks import Block, Table
from tfmill.store.records import Examples, Records
from tfmill.tasks.headed.presenter import Showing
from tfmill.tasks.inputs.facts import tally
from tfmill.tasks.multilabel.layout import OfTags, listed
from tfmill.tasks.multilabel.scorer import marks_of
from tfmill.tasks.presenter import Facts
from tfmill.tasks.scorer import Columns
from tfmill.tasks.serving import Model

_MOST_ROWS = 200


class Results(Showing[OfTags]):
    LABEL: ClassVar = "tags"

    def facts(self, records: Records) -> Facts:
        return {**super().facts(records), "tags_each": tally(self.layout.marks(records.everything).sum(1).tolist())}

    def counts(self, records: Records) -> dict[str, dict[str, int]]:
        counts = {split: self.layout.marks(records.split(split)).sum(0).tolist() for split in records.splits}
        return {split: dict(zip(self.layout.classes, each, strict=True)) for split, each in counts.items()}

    def results(self, examples: Examples, columns: Columns, details: dict[str, float], model: Model) -> Iterator[Block]:
        marks, chances, rows = marks_of(columns), columns["probabilities"], []
        scored = sorted(
            (tag for tag in self.layout.classes if f"f1.{tag}" in details), key=lambda t: details[f"f1.{t}"]
        )
        for tag in scored[:_MOST_ROWS]:
            count = int(marks[:, self.layout.ids[tag]].sum())
            scores = (details[f"{kind}.{tag}"] for kind in ("recall", "precision", "f1", "ap"))
            rows.append([tag, f"{count:,}", *(figures.share(one, count) for one in scores)])
        header = ["Tag", "Examples", "Recall", "Precision", "F1", "Average precision"]
        yield Table("Scores by tag", header, rows, "Weakest first.")

        def caption(at: int) -> list[str]:
            given, said = (listed(self.layout.names_where(one)) for one in (marks[at], chances[at] >= 0.5))
            return [f"labelled {given}", f"said {said}"]

        wrong = np.flatnonzero((columns["missed"] | columns["added"]).any(1))
        surest = wrong[np.argsort(-np.abs(chances - marks)[wrong].max(1), kind="stable")]
        yield self.gallery("Most confident mistakes", f"Of {len(wrong):,} in all.", examples, surest, caption)
