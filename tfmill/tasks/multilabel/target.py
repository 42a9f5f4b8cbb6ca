"""Records that each have any number of labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from tfmill.base import InputError, counted, limits, short_list, text
from tfmill.config.settings import Data
from tfmill.data.formats import record_tags, tag_lists
from tfmill.data.formats.base import Item, Scan
from tfmill.data.target import TargetWithClasses, names_where, scarcity_warnings
from tfmill.modalities.label_feature import LabelFeature
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, Facts, InputSpec, tally
from tfmill.store.records import Examples, Records
from tfmill.tasks.multilabel import cells

if TYPE_CHECKING:
    import tensorflow as tf

_UNKNOWN_MARK = "?"


@dataclass(frozen=True)
class MultiLabelTarget(TargetWithClasses):
    """A record's `label` lists the ids of its tags as text, so that a new tag changes no record.

    A question mark goes before the id of a tag that is unknown, as in `0 3 ?2`.
    """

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
        unknown_ids = sorted(self.ids[tag] for tag in tag_lists.unknown(item.label))
        label = " ".join([*map(str, ids), *(f"{_UNKNOWN_MARK}{tag_id}" for tag_id in unknown_ids)])
        names = [self.classes[tag_id] for tag_id in ids]
        unknown = [self.classes[tag_id] for tag_id in unknown_ids]
        features: dict[str, bytes | str | float] = {"label": label, "tag_names": tag_lists.packed(names)}
        if unknown:
            features[record_tags.UNKNOWN_TAGS] = tag_lists.packed(unknown)
        return Encoded(features, {"label": label, "tags": listed(names, unknown)})

    def describe(self) -> str:
        return f"{counted(len(self.classes), 'tags')} ({short_list(list(map(text.quoted_tag, self.classes)), 10)})"

    def label_feature(self, input_spec: InputSpec) -> LabelFeature:
        return _MultiHotFeature("string", tags=len(self.classes))

    def multi_hot(self, examples: Examples) -> NDArray[np.int8]:
        """Examples x tags, as `cells` describes them."""
        labels = np.full((len(examples), len(self.classes)), cells.ABSENT, np.int8)
        for row, label in zip(labels, examples.column("label"), strict=True):
            for word in label.split():
                state = cells.UNKNOWN if word.startswith(_UNKNOWN_MARK) else cells.PRESENT
                row[int(word.removeprefix(_UNKNOWN_MARK))] = state
        return labels

    def caption(self, labels: np.ndarray) -> str:
        """One row of `multi_hot` in words."""
        return listed(names_where(self, cells.present(labels)), names_where(self, ~cells.known(labels)))

    def contradict(self, copies: Examples) -> bool:
        return bool(cells.varying(self.multi_hot(copies)).any())

    def class_counts(self, examples: Examples) -> np.ndarray:
        return np.asarray(cells.present(self.multi_hot(examples)).sum(0))

    def facts(self, examples: Examples) -> Facts:
        labels = self.multi_hot(examples)
        facts: Facts = {"tags_each": tally(cells.present(labels).sum(1).tolist())}
        unknown_counts = (~cells.known(labels)).sum(1)
        if unknown_counts.any():
            facts["unknown_each"] = tally(unknown_counts.tolist())
        return facts

    def review(self, records: Records) -> list[str]:
        warnings = []
        for split in ("train", records.gate_split):
            labels = self.multi_hot(records.split(split))
            if (labels == labels[0]).all():
                tags = self.caption(labels[0])
                raise InputError(f"All examples of the {split} split have the same tags ({tags}). Add others.")
            advice = "Mark the tags that examples do not have, as an unknown cell counts for nothing."
            if not cells.varying(labels).any():
                raise InputError(
                    f"No tag is present in one example of the {split} split and absent in another. {advice}"
                )
            is_one_sided = cells.present(labels).any(0) & ~cells.absent(labels).any(0) & ~cells.known(labels).all(0)
            if one_sided := names_where(self, is_one_sided):
                warnings.append(f"No {split} example is known to be without {short_list(one_sided)}. {advice}")
        return warnings + scarcity_warnings(self, records, "tag", "Add more examples.", " with any certainty")


@dataclass(frozen=True, kw_only=True)
class _MultiHotFeature(LabelFeature):
    tags: int

    def decode(self, stored: tf.Tensor) -> tf.Tensor:
        import tensorflow as tf

        words = tf.strings.split(stored).to_tensor("-1")  # which is no tag's id
        ids = tf.strings.to_number(tf.strings.regex_replace(words, rf"^\{_UNKNOWN_MARK}", ""), tf.int32)
        is_unknown = tf.strings.substr(words, 0, 1) == _UNKNOWN_MARK
        states = tf.where(is_unknown, float(cells.UNKNOWN), float(cells.PRESENT))
        return tf.reduce_sum(tf.one_hot(ids, self.tags) * states[..., None], 1)


def listed(tags: Sequence[str], unknown: Sequence[str] = ()) -> str:
    """An example's tags in words."""
    present = ", ".join(tags) or "no tag"
    return f"{present} (unknown: {', '.join(unknown)})" if unknown else present


def _tags_in(scan: Scan) -> set[str]:
    """A tag that is only ever unknown counts too, since a later span may have it."""
    labels = {item.label for item in scan.items}
    return {tag for label in labels for tag in (*tag_lists.unpacked(label), *tag_lists.unknown(label))}
