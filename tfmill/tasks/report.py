"""The fourth part of a task: what the report shows of its results."""

import abc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfmill.config.settings import Train
from tfmill.modalities.modality import RunSignature
from tfmill.store.records import Examples
from tfmill.store.results import Evaluated, Trained
from tfmill.tasks.blocks import Block, Card, Gallery
from tfmill.tasks.metrics import Columns
from tfmill.tasks.part import InputT, Part, TargetT


class Results(NamedTuple):
    """How a model did on the held-out examples, without the leaks."""

    examples: Examples
    columns: Columns  # from `Metrics.score`
    per_class: dict[str, float]  # from `Metrics.per_class`
    model: RunSignature  # it is loaded on first use
    intervals: Mapping[str, Sequence[float]] = {}  # by metric, or by a name in `per_class`


class Advice(NamedTuple):
    step: str
    reason: str


class Report(Part[InputT, TargetT]):
    """Makes the task's blocks of report.html: tables, charts and galleries."""

    @abc.abstractmethod
    def results(self, results: Results) -> Iterator[Block]:
        """The section "Results"."""

    def advice(self, train: Examples, scored: Evaluated, trained: Trained, settings: Train) -> Iterable[Advice]:
        """What to try next, the most promising first."""
        return ()

    def card(self, record: bytes, caption: list[str]) -> Card:
        """One example, as the model gets it."""
        return Card(caption, *self.spec.input.preview(record))


def gallery(
    report: Report[InputT, TargetT],
    title: str,
    note: str,
    examples: Examples,
    rows: np.ndarray,
    caption: Callable[[int], list[str]],
) -> Gallery:
    """Shows as many of the first rows as there is room for, each with its caption and its name."""
    rows = rows[: report.spec.input.MISTAKES_SHOWN]
    shown = examples.take(rows)
    captions = ([*caption(row), source] for row, source in zip(rows, shown.column("source"), strict=True))
    return Gallery(title, list(map(report.card, shown.read(), captions)), note)
