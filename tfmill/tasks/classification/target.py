"""Records that each have a class."""

import functools
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from tfmill.base import InputError, counted, did_you_mean, limits, short_list, text
from tfmill.config.settings import Data
from tfmill.data.formats.base import Item, Scan
from tfmill.data.target import IMBALANCE, TargetWithClasses, names_where, scarcity_warnings
from tfmill.modalities.label_feature import LabelFeature
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, InputSpec
from tfmill.store.records import Examples, Records


@dataclass(frozen=True)
class ClassificationTarget(TargetWithClasses):
    """A record holds its class's id as `label`, and its name as `class_name`."""

    LABEL_COLUMN: ClassVar = "class_name"
    CLASS_COLUMN: ClassVar = "class_name"

    @classmethod
    def plan(cls, scan: Scan, data: Data, remembered: Self | None) -> Self:
        known = list(remembered.classes) if remembered else []
        classes = tuple(dict.fromkeys(known + _class_names(scan, known)))
        if len(classes) > limits.CLASSES:
            raise InputError(f"The data has {len(classes):,} classes, and the limit is {limits.CLASSES:,}.")
        return cls(classes)

    def continues(self, scan: Scan) -> bool:
        return any(item.label.casefold() in self._ids_in_any_case for item in scan.items)

    def encode(self, item: Item, sample: Sample, encoded_input: Encoded) -> Encoded:
        label = self.ids[item.label] if item.label in self.ids else self._ids_in_any_case[item.label.casefold()]
        name = self.classes[label]
        return Encoded({"label": label, "class_name": name}, {"label": label, "class_name": name})

    def describe(self) -> str:
        return f"{counted(len(self.classes), 'classes')} ({short_list(self.classes, 10)})"

    def label_feature(self, input_spec: InputSpec) -> LabelFeature:
        return LabelFeature("int64")

    def class_counts(self, examples: Examples) -> np.ndarray:
        return np.bincount(examples.column("label").astype(np.int64), minlength=len(self.classes))

    def review(self, records: Records) -> list[str]:
        for split in ("train", records.gate_split):
            present = names_where(self, self.class_counts(records.split(split)))
            if len(present) < 2:
                problem = (
                    f"The {split} split has only one class ({short_list(present)}), and a classifier needs two or more."
                )
                raise InputError(problem + (records.about_groups() or " Add examples, in a folder per class."))
        advice = f"Add {records.gate_split} examples." if records.description.own_splits else "Add more examples."
        return scarcity_warnings(self, records, "class", advice)

    def is_imbalanced(self, examples: Examples) -> bool:
        counts = self.class_counts(examples)
        return bool(counts.max() >= IMBALANCE * counts[counts > 0].min())

    @functools.cached_property
    def _ids_in_any_case(self) -> dict[str, int]:
        return {name.casefold(): class_id for name, class_id in self.ids.items()}


def _class_names(scan: Scan, known: list[str]) -> list[str]:
    """The data's classes in order. A name that differs from a known one by letter case alone is that one."""
    training = {item.label for item in scan.items if item.split in ("", "train")}
    held_out = {item.label: item for item in scan.items if item.split not in ("", "train")}
    spellings = Counter(name.casefold() for name in training or held_out)
    for name, item in held_out.items():
        is_known = name in training or spellings[name.casefold()] == 1 or name in scan.classes + known
        if training and not is_known:
            raise InputError(
                f"The class {name} is not in the training split, only in {item.split} ({item.source})."
                f"{did_you_mean(name, training)} Add training examples of it, or remove it."
            )
    known_in_any_case = {name.casefold() for name in known}
    names = scan.classes or sorted(training or held_out, key=text.natural_sort_key)
    return [name for name in names if name.casefold() not in known_in_any_case or spellings[name.casefold()] > 1]
