"""Records that join an input to a target. A layout inherits from one class of each kind."""

import abc
import dataclasses
from typing import Any, ClassVar, Self, TypeVar

from tfmill.data.formats.base import Data, Item, Sample, Scan
from tfmill.tasks.layout import Encoded, RecordSpec

Fields = dict[str, Any]


class Joined(RecordSpec):
    LABEL_TYPE: ClassVar[str]  # of the feature `label`, as TensorFlow calls it
    IS_EXCLUSIVE: ClassVar[bool] = False  # whether the answer is one of the outputs
    GROWING: ClassVar[tuple[str, ...]] = ()  # the fields to whose end later data may add

    shape: tuple[int, int, int]  # of what the network is given

    @classmethod
    def plan(cls, scan: Scan, samples: list[Sample], data: Data, remembered: Self | None) -> Self:
        return cls(**cls.plan_target(scan, data, remembered), **cls.plan_input(samples, data, remembered))

    def encode(self, item: Item, sample: Sample) -> Encoded:
        target, given = self.encode_target(item, sample), self.encode_input(sample)
        return Encoded(given.features | target.features, target.light | given.light)

    def describe(self) -> str:
        return f"{self.describe_target()}, stored as {self.describe_input()}"

    def joined(self, other: RecordSpec) -> Self | None:
        if not isinstance(other, type(self)):
            return None
        shorter, longer = sorted((self, other), key=lambda one: [len(getattr(one, name)) for name in self.GROWING])
        starts = {name: getattr(longer, name)[: len(getattr(shorter, name))] for name in self.GROWING}
        return longer if dataclasses.replace(longer, **starts) == shorter else None

    def label_tensor(self, stored: Any) -> Any:
        """A batch of the feature `label`, as numbers to train on."""
        return stored

    @classmethod
    @abc.abstractmethod
    def plan_input(cls, samples: list[Sample], data: Data, remembered: Self | None) -> Fields: ...

    @abc.abstractmethod
    def encode_input(self, sample: Sample) -> Encoded: ...

    @abc.abstractmethod
    def describe_input(self) -> str: ...

    @classmethod
    @abc.abstractmethod
    def plan_target(cls, scan: Scan, data: Data, remembered: Self | None) -> Fields: ...

    @abc.abstractmethod
    def encode_target(self, item: Item, sample: Sample) -> Encoded: ...

    @abc.abstractmethod
    def describe_target(self) -> str: ...

    @property
    @abc.abstractmethod
    def outputs(self) -> int:
        """How many numbers the network's head gives."""


J = TypeVar("J", bound=Joined)
