"""The first part of a task: its target, and how that is stored beside the input."""

import abc
import dataclasses
import functools
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from tfmill.base import short_list
from tfmill.config.settings import Data
from tfmill.data.formats.base import Item, Scan
from tfmill.modalities.label_feature import LabelFeature
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, Facts, InputSpec
from tfmill.store.records import Examples, Records

IMBALANCE = 3  # the ratio of the largest class to the smallest, from which data counts as imbalanced
_FEWEST_TO_SCORE = 5  # examples of a class


@dataclasses.dataclass(frozen=True)
class Target(abc.ABC):
    """What is to be predicted, and the choices about it that are made once and remembered, such as the class ids.

    A target is a frozen dataclass. Its fields are stored by name in dataset.json and in the model card, beside those
    of the input's spec. Its module must not import TensorFlow at the top, since conversion's processes load it.

    Example:
        @dataclass(frozen=True)
        class Level(Target):
            @classmethod
            def plan(cls, scan, data, remembered):
                return cls()

            def encode(self, item, sample, encoded_input):
                return Encoded({"label": float(item.label)}, {"label": float(item.label)})

            def describe(self):
                return "levels"

            def label_feature(self, input_spec):
                return LabelFeature("float32")
    """

    LABEL_COLUMN: ClassVar[str | None] = None  # of the index: the label as users see it, on which copies must agree
    CLASS_COLUMN: ClassVar[str | None] = None  # of the index, if each example has one class; splits are balanced by it
    SCENE_COLUMN: ClassVar[str | None] = None  # of the index, if it `tells_apart`: a hash that copies share
    EXPECTS_LOOK_ALIKES: ClassVar[bool] = False  # whether it is no cause for a warning if all inputs look the same
    FEWEST_HELD_OUT: ClassVar[int] = 0  # groups that could be trained on, which a split by hash is to hold out
    GROWING_FIELDS: ClassVar[tuple[str, ...]] = ()  # tuples to whose end later data may add
    LOSS_WARNINGS: ClassVar[Mapping[str, str]] = {}  # index columns that flag lost signal, and what to say of them

    @classmethod
    @abc.abstractmethod
    def plan(cls, scan: Scan, data: Data, remembered: Self | None) -> Self:
        """Makes the target for a data set.

        Args:
            scan: All the items that a reader found, with their labels.
            data: The recipe's `data` settings.
            remembered: The target of the served model or of the earlier spans, if the data continues theirs.
        """

    @abc.abstractmethod
    def encode(self, item: Item, sample: Sample, encoded_input: Encoded) -> Encoded:
        """One example's target, to go beside its input. Raises `Unreadable` if the example cannot be used."""

    @abc.abstractmethod
    def describe(self) -> str:
        """A phrase for messages, such as "2 classes (cat, dog)"."""

    @abc.abstractmethod
    def label_feature(self, input_spec: InputSpec) -> LabelFeature:
        """How TensorFlow reads the stored target."""

    def adapt_input(self, planned: InputSpec, scan: Scan, samples: list[Sample], data: Data) -> InputSpec:
        """The spec of a new data set's inputs, where the annotations have a say in it, as the size of boxes has."""
        return planned

    def continues(self, scan: Scan) -> bool:
        """Whether the data is this target's, grown or changed, and not something else altogether."""
        return True

    def contradict(self, copies: Examples) -> bool:
        """Whether copies of one input, which differ in their `LABEL_COLUMN`, cannot all be labelled rightly."""
        return True

    def tells_apart(self, record: bytes, other: bytes) -> bool:
        """Whether the targets show that two inputs which look alike in the same frame are not near-duplicates."""
        return False

    def is_never_trained_on(self, examples: Examples) -> np.ndarray:
        """Which of the examples are held out, whichever split the data or a hash gives them."""
        return np.zeros(len(examples), bool)

    def review(self, records: Records) -> list[str]:
        """Warnings about the converted data. Raises `InputError` if nothing can be trained on it."""
        return []

    def facts(self, examples: Examples) -> Facts:
        """Figures about the targets. `tfmill check` and the report give each group a line."""
        return {}


@dataclasses.dataclass(frozen=True)
class TargetWithClasses(Target):
    """A target whose outputs have names. A name keeps its id as the data grows."""

    GROWING_FIELDS: ClassVar[tuple[str, ...]] = ("classes",)
    PREDICTS_CLASSES: ClassVar[bool] = True  # if not, they only divide the scores, and a model need not know them

    classes: tuple[str, ...]

    @abc.abstractmethod
    def class_counts(self, examples: Examples) -> np.ndarray:
        """How many of the examples have each class."""

    def relabelled(self, data: Data) -> Self:
        """What the next model starts from, after `data.drop` and `data.rename`."""
        kept_names = filter(None, map(data.class_name, self.classes))
        return dataclasses.replace(self, classes=tuple(dict.fromkeys(kept_names)))

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {name: class_id for class_id, name in enumerate(self.classes)}


def names_where(target: TargetWithClasses, mask: ArrayLike) -> list[str]:
    """The names of the classes for which the mask is true."""
    return [target.classes[class_id] for class_id in np.flatnonzero(mask)]


def scarcity_warnings(target: TargetWithClasses, records: Records, noun: str, advice: str, how: str = "") -> list[str]:
    """Warns of the classes that cannot be learned, or cannot be scored."""
    split = records.gate_split
    train = target.class_counts(records.split("train"))
    scored = target.class_counts(records.split(split))
    warnings = []
    if untrained := names_where(target, train == 0):
        remedy = f"Add some, or name the {noun} in data.drop."
        warnings.append(f"No training examples of {short_list(untrained)}: the model cannot learn them. {remedy}")
    if unscored := names_where(target, (train > 0) & (scored == 0)):
        warnings.append(f"Never scored: {short_list(unscored, 20)}, of which no example is held out. {advice}")
    if scarce := names_where(target, (train > 0) & (scored > 0) & (scored < _FEWEST_TO_SCORE)):
        warnings.append(
            f"Too few {split} examples (under {_FEWEST_TO_SCORE}) to score {short_list(scarce)}{how}. {advice}"
        )
    return warnings


def listed_by_class(examples: Examples, column: str, classes: int, dtype: type[np.integer]) -> np.ndarray:
    """Examples x classes, from a column of the index that lists numbers by class id. A list may end early."""
    table = np.zeros((len(examples), classes), dtype)
    for row, cell in zip(table, examples.column(column), strict=True):
        listed = cell.split()
        row[: len(listed)] = listed
    return table
