"""A task's part in data health and in the report: what its examples look like, and what to show of a model."""

import abc
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from tfmill.core.formats.blocks import Block, Card
from tfmill.core.formats.records import Examples, Records
from tfmill.core.recipe.settings import Train
from tfmill.core.store.results import Evaluated, Trained
from tfmill.core.tasks.layout import L, Part
from tfmill.core.tasks.scorer import Columns
from tfmill.core.tasks.serving import Model

Facts = Mapping[str, Mapping[str, float]]


class Presenter(Part[L]):
    LABEL: ClassVar[str | None] = None  # the light feature on which copies must agree
    FILE_INPUT: ClassVar = "image_bytes"
    SAMPLE_FILE: ClassVar = "picture.jpg"
    CARDS: ClassVar = 16  # how many examples a gallery has room for

    @abc.abstractmethod
    def facts(self, records: Records) -> Facts:
        """Figures about the data. `check` and the report give each a line."""

    @abc.abstractmethod
    def card(self, record: bytes, caption: list[str]) -> Card:
        """One example as the model gets it."""

    @abc.abstractmethod
    def results(
        self, examples: Examples, columns: Columns, details: dict[str, float], model: Model
    ) -> Iterator[Block]: ...

    def advice(self, train: Examples, scored: Evaluated, trained: Trained, settings: Train) -> Iterable[list[str]]:
        """What to try next, the most promising first: each a step and its reason."""
        return ()

    def blank(self, records: Records) -> list[str]:
        """The sources of empty examples, where thumbnails cannot tell."""
        return []

    def counts(self, records: Records) -> dict[str, dict[str, int]]:
        """Examples by split and class, if there are classes."""
        return {}


def tally(values: Iterable[Any], most: int = 12) -> dict[str, int]:
    counts = Counter(map(str, values))
    top = dict(counts.most_common(most))
    return top | ({"other": counts.total() - sum(top.values())} if len(counts) > most else {})


def size_tally(examples: Examples, prefix: str = "") -> dict[str, int]:
    sides = zip(examples.column(f"{prefix}width").tolist(), examples.column(f"{prefix}height").tolist(), strict=True)
    return tally(f"{width}x{height}" for width, height in sides)
