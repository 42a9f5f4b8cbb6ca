"""Records that each have any number of tags. `label` lists their ids as text, so that new tags change no record."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from tfmill.base import InputError, counted, limits, some, text
from tfmill.data.formats import tag_lists
from tfmill.data.formats.base import Data, Item, Sample, Scan
from tfmill.store.records import Examples, Records
from tfmill.tasks.inputs.layout import Fields
from tfmill.tasks.inputs.named import Named
from tfmill.tasks.inputs.pictured import Pictured
from tfmill.tasks.inputs.sounded import Sounded
from tfmill.tasks.layout import Encoded


class OfTags(Named):
    LABEL_TYPE: ClassVar = "string"

    @classmethod
    def plan_target(cls, scan: Scan, data: Data, remembered: Self | None) -> Fields:
        found = sorted(_tags_in(scan), key=text.natural)
        tags = tuple(dict.fromkeys([*(remembered.classes if remembered else ()), *scan.classes, *found]))
        if not tags:
            raise InputError(f"No example has a tag in {scan.labels_from}.")
        if len(tags) > limits.TAGS:
            advice = "Is that free text? Keep the common tags."
            raise InputError(f"The data has {len(tags):,} tags, and the limit is {limits.TAGS:,}. {advice}")
        return {"classes": tags}

    @classmethod
    def continues(cls, remembered: Self, scan: Scan, samples: list[Sample]) -> bool:
        return not (found := _tags_in(scan)) or not found.isdisjoint(remembered.classes)

    def encode_target(self, item: Item, sample: Sample) -> Encoded:
        ids = sorted(self.ids[tag] for tag in tag_lists.unpacked(item.label))
        label, names = " ".join(map(str, ids)), [self.classes[at] for at in ids]
        return Encoded({"label": label, "tag_names": tag_lists.packed(names)}, {"label": label, "tags": listed(names)})

    def describe_target(self) -> str:
        return f"{counted(len(self.classes), 'tags')} ({some(list(map(text.quoted_tag, self.classes)), 10)})"

    def label_tensor(self, stored: Any) -> Any:
        import tensorflow as tf

        ids = tf.strings.to_number(tf.strings.split(stored), tf.int32).to_tensor(-1)
        return tf.reduce_sum(tf.one_hot(ids, self.outputs), 1)

    def marks(self, examples: Examples) -> NDArray[np.bool_]:
        """Examples x tags."""
        marks = np.zeros((len(examples), self.outputs), bool)
        for row, label in zip(marks, examples.column("label"), strict=True):
            row[list(map(int, label.split()))] = True
        return marks

    def review(self, records: Records) -> list[str]:
        train, scored = (self.marks(records.split(split)) for split in ("train", records.gate_split))
        for marks, split in ((train, "train"), (scored, records.gate_split)):
            if (marks == marks[0]).all():
                same = listed(self.names_where(marks[0]))
                raise InputError(f"All examples of the {split} split have the same tags ({same}). Add others.")
        counts = train.sum(0), scored.sum(0)
        return self.scarce(*counts, records.gate_split, "tag", "Add more examples.", " with any certainty")


@dataclass(frozen=True)
class Tags(Pictured, OfTags):
    pass


@dataclass(frozen=True)
class SoundTags(Sounded, OfTags):
    pass


def listed(tags: list[str]) -> str:
    return ", ".join(tags) or "no tag"


def _tags_in(scan: Scan) -> set[str]:
    return {tag for label in {item.label for item in scan.items} for tag in tag_lists.unpacked(label)}
