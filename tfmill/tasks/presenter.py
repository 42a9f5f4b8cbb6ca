"""A task's part in data health and in the report: what its examples look like, and what to show of a model."""

import abc
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

from tfmill.config.settings import Train
from tfmill.modalities.blocks import Block, Card
from tfmill.store.records import Examples, Records
from tfmill.store.results import Evaluated, Trained
from tfmill.tasks.layout import L, Part
from tfmill.tasks.scorer import Columns
from tfmill.tasks.serving import Model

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
