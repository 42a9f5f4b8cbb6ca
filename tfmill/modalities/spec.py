"""How an input is stored in a record. Nothing here imports TensorFlow, so conversion's processes start quickly."""

from __future__ import annotations

import abc
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from tfmill.base.registry import Lazy
from tfmill.config.settings import Data
from tfmill.modalities.power_sums import PowerSums
from tfmill.modalities.previews import Preview
from tfmill.modalities.sample import Sample
from tfmill.modalities.thumbnails import Thumbnails
from tfmill.store.records import Examples

if TYPE_CHECKING:
    from tfmill.modalities.modality import Modality
    from tfmill.modalities.preprocessing import Preprocessing

Facts = dict[str, Mapping[str, float]]  # groups of figures by title, such as {"sizes": {"32x32": 500}}
_MOST_TALLIED = 12


class Encoded(NamedTuple):
    """An input or a target, ready to be written."""

    features: dict[str, bytes | str | float]  # of the tf.train.Example, in the order in which they are written
    index_row: dict[str, str | int | float]  # small values for the index, which is read without the records
    frame: tuple[int, int, int, int] | None = None  # of an image: the original's edges, in pixels of the stored one


@dataclass(frozen=True)
class InputSpec(abc.ABC):
    """The choices about a data set's inputs that are made once and remembered, such as the size of its images.

    Its fields are stored by name in dataset.json and in the model card, beside those of the target.
    """

    MODALITY: ClassVar[Lazy[Modality[Any]]]
    PREPROCESSING: ClassVar[Lazy[Preprocessing[Any]]]
    FEATURE: ClassVar[str]  # holds the input in a record, and in the user's preprocessing function
    NOUN: ClassVar[str]  # what messages call several inputs
    TAKES: ClassVar[str]  # what the server's description of a model calls one
    FILE_INPUT: ClassVar[str]  # the input of the signature `serving_default`
    SAMPLE_FILE: ClassVar[str]  # a file name for the report's usage examples
    SAMPLES_SHOWN: ClassVar[int]  # in the report's gallery of the data
    MISTAKES_SHOWN: ClassVar[int]  # in its galleries of mistakes
    LOSS_WARNINGS: ClassVar[Mapping[str, str]] = {}  # index columns that flag lost signal, and what to say of them
    THUMBNAILS_SHOW_BRIGHTNESS: ClassVar[bool] = False  # so that blank inputs and drift can be read from them

    @classmethod
    @abc.abstractmethod
    def plan(cls, samples: list[Sample], data: Data, remembered: Self | None) -> Self:
        """Chooses whatever neither the recipe nor the served model settles.

        Args:
            samples: A few of the decoded inputs.
            data: The recipe's `data` settings.
            remembered: The spec of the served model or of the earlier spans, if the data continues theirs.
        """

    @abc.abstractmethod
    def encode(self, sample: Sample) -> Encoded:
        """Fits a decoded input to the spec. Raises `Unreadable` for one that cannot be used."""

    @abc.abstractmethod
    def values(self, record: bytes) -> np.ndarray:
        """The input that a record holds."""

    @abc.abstractmethod
    def decode_file(self, file: str) -> np.ndarray:
        """A file's content as conversion decodes it, before it is fitted to the spec."""

    @abc.abstractmethod
    def is_one_input(self, shape: tuple[int, ...]) -> bool | None:
        """Whether an array of this shape is one input rather than a batch. None if it could be either."""

    @abc.abstractmethod
    def describe(self) -> str:
        """A phrase that can follow "stored as"."""

    @abc.abstractmethod
    def thumbnails(self, records: list[bytes]) -> Thumbnails:
        """Small grey squares, by which an example is recognized after its file was saved in another way."""

    @abc.abstractmethod
    def preview(self, record: bytes) -> Preview:
        """The record's input as the report shows it."""

    @abc.abstractmethod
    def facts(self, examples: Examples) -> Facts:
        """Figures about the files that the examples came from."""

    def in_detail(self, samples: list[Sample], count: int) -> Self:
        """The spec for a model that can use all the detail of `count` inputs, where nothing has settled their size."""
        return self

    def continues(self, samples: list[Sample]) -> bool:
        """Whether these inputs can belong to the data that this spec was planned for."""
        return True

    def settings(self) -> dict[str, object]:
        """The recipe's keys that would fix this spec."""
        return {}

    def stores_like(self, other: InputSpec) -> bool:
        """Whether a model of the other spec gets from these records what it would get from its own."""
        return self.settings() == other.settings()

    def record_bytes(self, sample: Sample) -> int:
        """Roughly how large the sample's record is, to size shards by."""
        return max(1, sample.values.nbytes)

    def mean_windows(self, examples: Examples) -> float:
        """In how many windows a network sees one of these examples, on average."""
        return 1

    def export_record(self, record: bytes) -> bytes:
        """A record with as much of this one's input as an exported file takes, to calibrate and check it on."""
        return record

    def export_values(self, batch: np.ndarray) -> np.ndarray:
        """A batch for the signature `tensor` as an exported file takes it. Raises `Unreadable` if that loses signal."""
        return batch

    def encodes_without_tensorflow(self, samples: list[Sample]) -> bool:
        """Whether a fresh process could encode these without the seconds that importing TensorFlow takes."""
        return False

    def stores_verbatim(self, sample: Sample) -> bool:
        """Whether the record's first feature is the sample's bytes, and nothing else in `encode` depends on them."""
        return False

    def power_sums(self, records: list[bytes]) -> PowerSums | None:
        """What each record adds to the mean and the standard deviation, or None if only Transform can work that out."""
        return None

    def has_near_duplicates(self) -> bool:
        """Whether the thumbnails have enough detail to tell a near-duplicate from a look-alike."""
        return False

    def blank_sources(self, examples: Examples) -> list[str]:
        """The names of the empty examples, where thumbnails cannot tell."""
        return []


def tally(values: Iterable[Any]) -> dict[str, int]:
    """Counts the most common values by their text, and the rest as "other"."""
    counts = Counter(map(str, values))
    most_common = dict(counts.most_common(_MOST_TALLIED))
    if len(counts) > _MOST_TALLIED:
        most_common["other"] = counts.total() - sum(most_common.values())
    return most_common
