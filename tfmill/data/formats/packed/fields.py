"""Chooses which field of packed examples is the input, and which is the label."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import xxhash

from tfmill.base import InputError, short_list
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import splits
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import IMAGE, SOUND, Data
from tfmill.data.formats.packed import objects
from tfmill.data.formats.packed.shards import Blob, Shard
from tfmill.data.formats.tables.sheet import as_cell, title_key

_MAIN_LABEL_TITLES = frozenset("label labels cls".split())
_LABEL_TITLES = _MAIN_LABEL_TITLES | frozenset(
    "class classes classid classname labelid labelname labelnames category categories target tags".split()
)
_TRANSCRIPT_TITLES = frozenset("transcript transcription text txt sentence normalizedtext wrd".split())
_MASK_WORDS = frozenset("mask masks label labels annotation annotations seg segmentation semantic trimap".split())
_TARGET_WORDS = _MASK_WORDS | frozenset("target output gt truth clean sharp hr hq".split())
_BOOKKEEPING_WORDS = frozenset("path file filename url key index idx uuid hash md5 sha width height split".split())
_SHOWN_VALUES = 4
_SHOWN_CHARACTERS = 40


class Fields:
    """The fields of all shards.

    Args:
        shards: The data set's shards.
        shown: What messages call the data set.
        noun: What the format calls a field.

    Attributes:
        shards: The data set's shards.
        examples: Those of all shards, in order.
        shard_of: Each example's shard.
        media: `IMAGE` or `SOUND`, for each field of embedded files.
        titles: The other fields.
    """

    def __init__(self, shards: Sequence[Shard], shown: str, noun: str) -> None:
        self.shards = shards
        self._shown = shown
        self._noun = noun
        self.examples = [example for shard in shards for example in shard.examples]
        self.shard_of = [shard for shard in shards for _ in shard.examples]
        self.media = dict(sorted(entry for shard in shards for entry in shard.media.items()))
        self.titles = list(dict.fromkeys(title for example in self.examples for title in example.values))

    def values(self, title: str) -> list[Any]:
        """Returns each example's value in a field, or None where it has none."""
        return [example.values.get(title) for example in self.examples]

    def blobs(self, title: str) -> list[Blob | None]:
        """Returns each example's file in a field of images or audio, or None where it has none."""
        blobs: list[Blob | None] = []
        for shard in self.shards:
            blobs += shard.locate(title) if title in shard.media else [None] * len(shard.examples)
        return blobs

    def has_class_names(self, title: str) -> bool:
        """Returns whether the field holds class ids whose names the data declares."""
        return any(title in shard.class_names for shard in self.shards)

    @functools.cached_property
    def boxes(self) -> list[str]:
        """The fields that hold boxes."""
        named = filter(objects.is_box_title, self.titles)
        return [title for title in named if any(isinstance(value, list) for value in self.values(title))]

    def choose_input(self, data: Data) -> str:
        """Returns the field that data.input names, or else the only one that can be the input.

        Raises:
            Ambiguous: If there are several.
            InputError: If there is none.
        """
        if data.input:
            return self._named(data.input, list(self.media), "data.input")
        candidates = [title for title in self.media if not is_called(title, data.label)]
        if wanted(data) == Annotation.TEXT:
            candidates = [title for title in candidates if self.media[title] == SOUND] or candidates
        if not candidates:
            raise InputError(f"{self._shown} has no {self._noun} of images or audio that could be the input.")
        likely = [title for title in candidates if not self._is_target(title)] or candidates
        if len(likely) == 1:
            return likely[0]
        readings = [Reading(f"the input in {title}", {"data.input": title}) for title in candidates]
        raise Ambiguous(f"Which {self._noun} of {self._shown} is the input?", readings, self._overview())

    def choose_label(self, input_title: str, data: Data) -> str:
        """Returns the field that data.label names, or else the only one whose title or type says that it is a label.

        Where none says so, it is the only one that could be. If data.label names several, a field is made of them.

        Raises:
            Ambiguous: If there are several.
            InputError: If there is none.
        """
        is_image = self.media[input_title] == IMAGE
        images = [title for title, kind in self.media.items() if is_image and kind == IMAGE and title != input_title]
        if data.label and "," in data.label and data.label not in self.titles:
            return self._add_tags_field(data.label)
        if data.label:
            holders = {title.rpartition(".")[0]: title for title in self.boxes}
            return holders.get(data.label) or self._named(data.label, [*images, *self.titles], "data.label")
        plain = [title for title in self.titles if not any(objects.belongs_to(title, box) for box in self.boxes)]
        targets = list(filter(self._is_target, images))
        transcripts = [title for title in plain if not is_image and is_transcript_title(title)]
        classes = self._declared_classes(plain)
        preferred: Mapping[str | None, list[str]] = {
            Annotation.MASK: targets or images,
            Annotation.IMAGE: targets or images,
            Annotation.BOXES: self.boxes,
            Annotation.TEXT: transcripts,
            None: classes + transcripts + targets + self.boxes,
        }
        declared = preferred.get(wanted(data), classes or self.boxes)
        possible = declared or images + [title for title in plain if self._may_be_label(title, is_image)]
        candidates = self._without_repeats(possible)
        if not candidates:
            found = short_list([*self.media, *self.titles], 20)
            problem = f"{self._shown} has no {self._noun} of labels. Those that can be read are {found}."
            raise InputError(f"{problem} If one is the label, name it in data.label.")
        if len(candidates) == 1:
            return candidates[0]
        readings = [Reading(f"the labels in {title}", {"data.label": title}) for title in candidates]
        flags = [title for title in candidates if title in plain and self._holds_flags(title)]
        if len(flags) > 1:
            readings.append(Reading(f"a tag in each of {short_list(flags)}", {"data.label": ",".join(flags)}))
        raise Ambiguous(f"Which {self._noun} of {self._shown} is the label?", readings, self._overview())

    def _named(self, name: str, titles: Sequence[str], key: str) -> str:
        matches = [name] if name in titles else [title for title in titles if is_called(title, name)]
        if len(matches) != 1:
            raise InputError(f"{key} is {name}, and in {self._shown} it can be one of {short_list(titles, 30)}.")
        return matches[0]

    def _is_target(self, title: str) -> bool:
        """Of a WebDataset's .jpg and .png, the lossless one is the mask or the target."""
        is_lossless_twin = title == "png" and not {"jpg", "jpeg"}.isdisjoint(self.media)
        return is_lossless_twin or not _TARGET_WORDS.isdisjoint(_media_words(title))

    def _holds_flags(self, title: str) -> bool:
        return all(value in (0, 1, None) for value in self.values(title))

    def _add_tags_field(self, setting: str) -> str:
        """data.label lists fields of 0 and 1, one for each tag. Returns the new field with each example's tags."""
        titles = [self._named(name.strip(), self.titles, "data.label") for name in setting.split(",")]
        if other := next((title for title in titles if not self._holds_flags(title)), None):
            raise InputError(f"data.label names several {self._noun}s, and {other} holds more than 0 and 1.")
        for example in self.examples:
            flags = {title: example.values.get(title) for title in titles}
            if any(flag is not None for flag in flags.values()):
                example.values[setting] = flags
        return setting

    def _declared_classes(self, titles: Sequence[str]) -> list[str]:
        """A field called `label` outranks those that only have the type of one, such as a speaker's gender."""
        titled = [title for title in titles if is_label_title(title)]
        if any(title_key(title) in _MAIN_LABEL_TITLES for title in titled):
            return titled
        return [title for title in titles if title in titled or self.has_class_names(title)]

    def _may_be_label(self, title: str, is_image: bool) -> bool:
        """An id, a constant or an image's caption cannot be."""
        words = splits.words(title)
        if words[-1:] == ["id"] or not _BOOKKEEPING_WORDS.isdisjoint(words[-1:]):
            return False
        values = [value for value in self.values(title) if value is not None]
        distinct = set(map(str, values))
        texts = {value for value in values if isinstance(value, str) and re.search(r"[^\W\d]{3}", value)}
        is_free_text = is_image and 2 * len(texts) > len(values)
        return len(distinct) > 1 and not is_free_text and not any(map(_is_nested, values))

    def _without_repeats(self, titles: Sequence[str]) -> list[str]:
        """Of fields that say the same, such as a class's id and its name, keeps the one with names."""
        first_titles: dict[object, str] = {}
        for title in sorted(titles, key=self._has_only_numbers):
            first_titles.setdefault(title if title in self.media else self._meaning(title), title)
        return [title for title in titles if title in first_titles.values()]

    def _meaning(self, title: str) -> bytes:
        """Returns a hash of a field's cells. For classes, it covers only which examples share one."""
        cells = self._cells(title)
        ids = {cell: number for number, cell in enumerate(dict.fromkeys(cells))}
        are_classes = 2 * len(ids) <= len(cells)
        return xxhash.xxh3_128_digest(ascii(list(map(ids.get, cells)) if are_classes else cells).encode())

    def _has_only_numbers(self, title: str) -> bool:
        return not self.has_class_names(title) and not any(re.search(r"[^\W\d]", cell) for cell in self._cells(title))

    def _cells(self, title: str) -> list[str]:
        return list(map(as_cell, self.values(title)))

    def _overview(self) -> list[str]:
        lines = [f"{title}: {'images' if kind == IMAGE else 'audio'}" for title, kind in self.media.items()]
        for title in self.titles:
            names = next((shard.class_names[title] for shard in self.shards if title in shard.class_names), None)
            distinct = names or list(filter(None, dict.fromkeys(self._cells(title))))
            lines.append(f"{title}: {short_list([cell[:_SHOWN_CHARACTERS] for cell in distinct], _SHOWN_VALUES)}")
        return lines


def flattened(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Gives nested fields titles with dots. A list of objects with boxes becomes a list for each of their fields.

    Example:
        >>> flattened({"camera": {"make": "Acme"}, "objects": [{"bbox": [0, 0, 4, 4], "category": 2}]})
        {'camera.make': 'Acme', 'objects.bbox': [[0, 0, 4, 4]], 'objects.category': [2]}
    """
    values: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, list) and value and all(isinstance(element, dict) for element in value):
            members = filter(objects.needs, value[0]) if any(map(objects.is_box_title, value[0])) else ()
            values |= {f"{prefix}{key}.{member}": [element.get(member) for element in value] for member in members}
        elif isinstance(value, dict):
            values |= flattened(value, f"{prefix}{key}.")
        else:
            values[prefix + key] = value
    return values


def is_called(title: str, name: str | None) -> bool:
    """Returns whether a setting names this field. It may leave off a file's suffix, and put `json.` before a key."""
    spellings = (title, title.rpartition(".")[0], f"json.{title}")
    return bool(name) and title_key(name or "") in map(title_key, spellings)


def is_label_title(title: str) -> bool:
    """Returns whether the whole title says that the field is the label."""
    return title_key(title) in _LABEL_TITLES or title.endswith(".cls")


def is_transcript_title(title: str) -> bool:
    """Returns whether the title says that the field is what is said in the audio."""
    words = splits.words(title)
    return title_key(title) in _TRANSCRIPT_TITLES or words[-1:] in (["transcript"], ["transcription"])


def is_mask_title(title: str) -> bool:
    """Returns whether the title of a field of images says that they are masks."""
    return not _MASK_WORDS.isdisjoint(_media_words(title))


def _media_words(title: str) -> list[str]:
    return splits.words(title.partition(".")[0])


def _is_nested(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(element, list | dict) for element in value)
