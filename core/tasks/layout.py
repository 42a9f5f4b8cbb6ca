"""What a task's records hold, and the choices about them that are made once and remembered."""

import abc
import dataclasses
import json
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from tfmill.core.formats.records import Records
from tfmill.core.recipe.settings import Data
from tfmill.core.sources.base import Item, Sample, Scan

_LOSSES = {  # light features that flag a loss
    "lost_depth": "pictures have more than 8 bits per channel, and are stored with 8.",
    "lost_colour": "colour pictures are stored as grey; data.channels=3 keeps colour.",
    "lost_peaks": "clips exceed full scale, and are clipped to it.",
}


class Encoded(NamedTuple):
    features: dict[str, bytes | str | int]  # the record, apart from its source
    light: dict[str, str | int | float]  # its row in the index


@dataclasses.dataclass(frozen=True)
class Layout(abc.ABC):
    SKEW_FEATURE: ClassVar[str | None] = None  # a light feature whose shares should agree between splits

    @classmethod
    @abc.abstractmethod
    def plan(cls, scan: Scan, samples: list[Sample], data: Data, remembered: Self | None) -> Self:
        """Chooses from a few samples whatever neither the recipe nor the serving model settles."""

    @abc.abstractmethod
    def encode(self, item: Item, sample: Sample) -> Encoded:
        """Raises Unreadable for an item that cannot be used."""

    @abc.abstractmethod
    def describe(self) -> str: ...

    @abc.abstractmethod
    def review(self, records: Records) -> list[str]:
        """Warnings about the converted data. Raises InputError if nothing can be trained on it."""

    @classmethod
    def continues(cls, remembered: Self, scan: Scan, samples: list[Sample]) -> bool:
        """Whether the data is the serving model's, grown or changed, and not something else altogether."""
        return True

    def encodes_lightly(self, samples: list[Sample]) -> bool:
        """Whether `encode` does without TensorFlow on these, so that a fresh process is quickly of help."""
        return False

    def record_bytes(self, sample: Sample) -> int:
        """Roughly, to size shards by."""
        return max(1, sample.values.nbytes)

    def joined(self, other: Self) -> Self | None:
        """The layout under which the records of both are right, if there is one."""
        return self if self == other else None

    def losses(self, records: Records) -> list[str]:
        """Warnings about what the conversion dropped."""
        table = records.everything.table
        counts = {name: int(records.everything.column(name).sum()) for name in _LOSSES if name in table.column_names}
        return [f"{count:,} {_LOSSES[name]}" for name, count in counts.items() if count]

    def settings(self) -> dict[str, Any]:
        """The recipe's keys that would fix this layout."""
        return {}

    def names(self) -> list[str] | None:
        """The class names by id, if the task has classes."""
        return None

    def stored(self) -> dict[str, Any]:
        return dict(json.loads(json.dumps(dataclasses.asdict(self))))

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()})


L = TypeVar("L", bound=Layout)


class Part(abc.ABC, Generic[L]):
    """One of a task's jobs, done for one layout."""

    def __init__(self, layout: L) -> None:
        self.layout = layout
