"""Records that each have a class."""

import functools
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from tfmill.base import InputError, counted, limits, nearest, some, text
from tfmill.data.formats.base import Data, Item, Sample, Scan
from tfmill.store.records import Examples, Records
from tfmill.tasks.inputs.layout import Fields
from tfmill.tasks.inputs.named import Named
from tfmill.tasks.inputs.pictured import Pictured
from tfmill.tasks.inputs.sounded import Sounded
from tfmill.tasks.layout import IMBALANCE, Encoded


class OfClasses(Named):
    SKEW_FEATURE: ClassVar = "class_name"
    LABEL_TYPE: ClassVar = "int64"
    IS_EXCLUSIVE: ClassVar = True

    @classmethod
    def plan_target(cls, scan: Scan, data: Data, remembered: Self | None) -> Fields:
        known = list(remembered.classes) if remembered else []
        classes = list(dict.fromkeys(known + _class_names(scan, known)))
        if len(classes) > limits.CLASSES:
            raise InputError(f"The data has {len(classes):,} classes, and the limit is {limits.CLASSES:,}.")
        return {"classes": tuple(classes)}

    @classmethod
    def continues(cls, remembered: Self, scan: Scan, samples: list[Sample]) -> bool:
        known = {name.casefold() for name in remembered.classes}
        return any(item.label.casefold() in known for item in scan.items)

    @functools.cached_property
    def _ids_in_any_case(self) -> dict[str, int]:
        return {name.casefold(): at for name, at in self.ids.items()}

    def encode_target(self, item: Item, sample: Sample) -> Encoded:
        label = self.ids[item.label] if item.label in self.ids else self._ids_in_any_case[item.label.casefold()]
        shared: dict[str, str | int] = {"label": label, "class_name": self.classes[label]}
        return Encoded({**shared}, {**shared})

    def describe_target(self) -> str:
        return f"{counted(len(self.classes), 'classes')} ({some(self.classes, 10)})"

    def counts(self, examples: Examples) -> NDArray[np.int64]:
        return np.bincount(examples.column("label").astype(np.int64), minlength=len(self.classes))

    def is_imbalanced(self, train: Examples) -> bool:
        counts = self.counts(train)
        return bool(counts.max() >= IMBALANCE * counts[counts > 0].min())

    def review(self, records: Records) -> list[str]:
        train, scored = self.counts(records.split("train")), self.counts(records.split(records.gate_split))
        for counts, split in ((train, "train"), (scored, records.gate_split)):
            if len(present := self.names_where(counts > 0)) < 2:
                problem = f"The {split} split has only one class ({some(present)}), and a classifier needs two or more."
                raise InputError(problem + (records.about_groups() or " Add examples, in a folder per class."))
        advice = f"Add {records.gate_split} examples." if records.description.own_splits else "Add more examples."
        return self.scarce(train, scored, records.gate_split, "class", advice)


@dataclass(frozen=True)
class Classes(Pictured, OfClasses):
    pass


@dataclass(frozen=True)
class SoundClasses(Sounded, OfClasses):
    pass


def _class_names(scan: Scan, known: list[str]) -> list[str]:
    """The data's classes in order. A name that differs from a known one by letter case alone is that one."""
    training = {item.label for item in scan.items if item.split in ("", "train")}
    held_out = {item.label: item for item in scan.items if item.split not in ("", "train")}
    cases = Counter(name.casefold() for name in training or held_out)
    for name, item in held_out.items():
        if training and name not in training and cases[name.casefold()] != 1 and name not in scan.classes + known:
            raise InputError(
                f"The class {name} is not in the training split, only in {item.split} ({item.source})."
                f"{nearest(name, training)} Add training examples of it, or remove it."
            )
    folded = {name.casefold() for name in known}
    names = scan.classes or sorted(training or held_out, key=text.natural)
    return [name for name in names if name.casefold() not in folded or cases[name.casefold()] > 1]
