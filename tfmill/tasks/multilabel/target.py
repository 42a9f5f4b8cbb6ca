"""Records that each have any number of labels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from tfmill.base import InputError, counted, limits, short_list, text
from tfmill.config.settings import Data
from tfmill.data.formats import tag_lists
from tfmill.data.formats.base import Item, Scan
from tfmill.data.target import TargetWithClasses, names_where, scarcity_warnings
from tfmill.modalities.label_feature import LabelFeature
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, Facts, InputSpec, tally
from tfmill.store.records import Examples, Records

if TYPE_CHECKING:
    import tensorflow as tf


@dataclass(frozen=True)
class MultiLabelTarget(TargetWithClasses):
    """A record's `label` lists the ids of its tags as text, so that a new tag changes no record."""

    LABEL_COLUMN: ClassVar = "tags"

    @classmethod
    def plan(cls, scan: Scan, data: Data, remembered: Self | None) -> Self:
        known = remembered.classes if remembered else ()
        tags = tuple(dict.fromkeys([*known, *scan.classes, *sorted(_tags_in(scan), key=text.natural_sort_key)]))
        if not tags:
            raise InputError(f"No example has a tag in {scan.labels_from}.")
        if len(tags) > limits.MULTILABEL_CLASSES:
            advice = "Is that free text? Keep the common tags."
            raise InputError(
                f"The data has {len(tags):,} tags, and the limit is {limits.MULTILABEL_CLASSES:,}. {advice}"
            )
        return cls(tags)

    def continues(self, scan: Scan) -> bool:
        tags = _tags_in(scan)
        return not tags or not tags.isdisjoint(self.classes)

    def encode(self, item: Item, sample: Sample, encoded_input: Encoded) -> Encoded:
        ids = sorted(self.ids[tag] for tag in tag_lists.unpacked(item.label))
        label = " ".join(map(str, ids))
        names = [self.classes[tag_id] for tag_id in ids]
        return Encoded({"label": label, "tag_names": tag_lists.packed(names)}, {"label": label, "tags": listed(names)})

    def describe(self) -> str:
        return f"{counted(len(self.classes), 'tags')} ({short_list(list(map(text.quoted_tag, self.classes)), 10)})"

    def label_feature(self, input_spec: InputSpec) -> LabelFeature:
        return _MultiHotFeature("string", tags=len(self.classes))

    def multi_hot(self, examples: Examples) -> NDArray[np.bool_]:
        """Examples x tags."""
        has_tag = np.zeros((len(examples), len(self.classes)), bool)
        for row, label in zip(has_tag, examples.column("label"), strict=True):
            row[list(map(int, label.split()))] = True
        return has_tag

    def class_counts(self, examples: Examples) -> np.ndarray:
        return np.asarray(self.multi_hot(examples).sum(0))

    def facts(self, examples: Examples) -> Facts:
        return {"tags_each": tally(self.multi_hot(examples).sum(1).tolist())}

    def review(self, records: Records) -> list[str]:
        for split in ("train", records.gate_split):
            has_tag = self.multi_hot(records.split(split))
            if (has_tag == has_tag[0]).all():
                tags = listed(names_where(self, has_tag[0]))
                raise InputError(f"All examples of the {split} split have the same tags ({tags}). Add others.")
        return scarcity_warnings(self, records, "tag", "Add more examples.", " with any certainty")


@dataclass(frozen=True, kw_only=True)
class _MultiHotFeature(LabelFeature):
    tags: int

    def decode(self, stored: tf.Tensor) -> tf.Tensor:
        import tensorflow as tf

        ids = tf.strings.to_number(tf.strings.split(stored), tf.int32).to_tensor(-1)
        return tf.reduce_sum(tf.one_hot(ids, self.tags), 1)


def listed(tags: list[str]) -> str:
    return ", ".join(tags) or "no tag"


def _tags_in(scan: Scan) -> set[str]:
    return {tag for label in {item.label for item in scan.items} for tag in tag_lists.unpacked(label)}
