"""What a task's records hold, and the choices about them that are made once and remembered."""

import abc
import dataclasses
import json
from collections.abc import Mapping
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

from pydantic import JsonValue

from tfmill.base import counted
from tfmill.data.formats.base import Data, Item, Sample, Scan
from tfmill.modalities.thumbnails import Thumbnails
from tfmill.store.records import Records

IMBALANCE = 3  # the ratio of the largest class to the smallest, from which the data is imbalanced


class Encoded(NamedTuple):
    features: dict[str, bytes | str | float]  # the record, apart from its source
    light: dict[str, str | int | float]  # its row in the index


@dataclasses.dataclass(frozen=True)
class RecordSpec(abc.ABC):
    SKEW_FEATURE: ClassVar[str | None] = None  # a light feature whose shares should agree between splits
    LOSSES: ClassVar[Mapping[str, str]] = {}  # light features that flag a loss, and what to say of such examples

    @classmethod
    @abc.abstractmethod
    def plan(cls, scan: Scan, samples: list[Sample], data: Data, remembered: Self | None) -> Self:
        """Chooses from a few samples whatever neither the recipe nor the serving model settles."""

    def in_detail(self, scan: Scan, samples: list[Sample]) -> Self:
        """The layout for a model that may use all the detail of the inputs, where nothing has settled their size."""
        return self

    @abc.abstractmethod
    def encode(self, item: Item, sample: Sample) -> Encoded:
        """Raises Unreadable for an item that cannot be used."""

    @abc.abstractmethod
    def describe(self) -> str: ...

    def review(self, records: Records) -> list[str]:
        """Warnings about the converted data. Raises InputError if nothing can be trained on it."""
        return []

    @classmethod
    def continues(cls, remembered: Self, scan: Scan, samples: list[Sample]) -> bool:
        """Whether the data is the serving model's, grown or changed, and not something else altogether."""
        return True

    def encodes_lightly(self, samples: list[Sample]) -> bool:
        """Whether `encode` does without TensorFlow on these, so that a fresh process is quickly of help."""
        return False

    def stores_verbatim(self, sample: Sample) -> bool:
        """Whether its record's first feature is its values' bytes, and nothing else in `encode` depends on them."""
        return False

    def record_bytes(self, sample: Sample) -> int:
        """Roughly, to size shards by."""
        return max(1, sample.values.nbytes)

    def joined(self, other: "RecordSpec") -> Self | None:
        """The layout under which the records of both are right, if there is one."""
        return self if self == other else None

    def losses(self, records: Records) -> list[str]:
        """Warnings about what the conversion dropped."""
        counts = {name: int(records.everything.column(name).sum()) for name in self.LOSSES}
        return [counted(count, self.LOSSES[name]) for name, count in counts.items() if count]

    def thumbnails(self, records: list[bytes]) -> Thumbnails | None:
        """What an example is known by once its bytes have changed, if anything."""
        return None

    def has_near_copies(self) -> bool:
        """Whether the thumbnails are images with enough detail to tell a near-duplicate from a look-alike."""
        return False

    def settings(self) -> dict[str, object]:
        """The recipe's keys that would fix this layout."""
        return {}

    def picture_bits(self) -> int | None:
        """How many of their bits 16-bit images were taken to use, if the task has images."""
        return None

    def names(self) -> list[str] | None:
        """The class names by id, if the task has classes."""
        return None

    def renamed(self, data: Data) -> Self:
        """A pushed model's outputs, each under the name that `data.rename` gives it. Two may share one."""
        return self

    def carried_over(self, data: Data) -> Self:
        """What the next model starts from, after `data.drop` and `data.rename`."""
        return self

    def stored(self) -> dict[str, JsonValue]:
        return dict(json.loads(json.dumps(dataclasses.asdict(self))))

    @classmethod
    def restore(cls, stored: Mapping[str, JsonValue]) -> Self:
        return cls(**{key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()})


L = TypeVar("L", bound=RecordSpec)


class Part(abc.ABC, Generic[L]):
    """One of a task's jobs, done for one layout."""

    def __init__(self, layout: L) -> None:
        self.layout = layout
