"""A task's part in data health and in the report: what its examples look like, and what to show of a model."""

import abc
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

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
    FILE_INPUT = "image_bytes"
    SAMPLE_FILE = "picture.jpg"
    CARDS = 16  # how many examples a gallery has room for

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
