"""What an input brings to training, serving and the report. Its values are pixels or samples, as they are stored."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.io.savedmodel.session import Feed
from tfmill.modalities.blocks import Card
from tfmill.store.records import Examples
from tfmill.tasks.given import Given
from tfmill.tasks.inputs.layout import J
from tfmill.tasks.layout import Part
from tfmill.tasks.preprocessing import Constants


class Entrance(NamedTuple):
    """A signature's way in."""

    spec: tf.TensorSpec
    to_values: Callable[[tf.Tensor], tf.Tensor]


class Input(Part[J]):
    NAME: ClassVar[str]  # of its values, in the `tensor` signature and in exported files
    DTYPE: ClassVar[tf.DType]
    FILE_INPUT: ClassVar[str]
    SAMPLE_FILE: ClassVar[str]

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of one example's values."""

    @abc.abstractmethod
    def parse(self, records: list[bytes]) -> tf.Tensor: ...

    @abc.abstractmethod
    def for_network(self, values: tf.Tensor, constants: Constants) -> tf.Tensor:
        """Normalized, and in the layout's shape."""

    @abc.abstractmethod
    def augmenter(self, names: Sequence[str], constants: Constants) -> Callable[..., tf.Tensor]:
        """As `for_network`, with these augmentations. It takes float values, uniform numbers, and a size."""

    @abc.abstractmethod
    def usual_augmentations(self, suggested: tuple[str, ...]) -> tuple[str, ...]:
        """What takes the place of those that a model suggests for images."""

    @abc.abstractmethod
    def entrances(self) -> dict[str, Entrance]:
        """By signature."""

    @abc.abstractmethod
    def requests(self, record: bytes) -> dict[str, Feed]: ...

    @abc.abstractmethod
    def read(self, one: Given, /) -> np.ndarray:
        """One example's values, as ingest would store them."""

    @abc.abstractmethod
    def card(self, record: bytes, caption: list[str]) -> Card: ...

    @abc.abstractmethod
    def facts(self, examples: Examples) -> dict[str, Mapping[str, float]]: ...

    def blank(self, examples: Examples) -> list[str]:
        """The sources of empty examples, where thumbnails cannot tell."""
        return []
