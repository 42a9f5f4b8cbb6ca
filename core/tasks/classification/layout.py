"""Records of pictures of one size, each with a class."""

import functools
import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from tfmill.core.base import InputError, counted, limits, nearest, some, text
from tfmill.core.formats import example_proto, pictures, thumbnails
from tfmill.core.formats.records import Examples, Records
from tfmill.core.formats.thumbnails import Thumbnails
from tfmill.core.sources.base import Data, Item, Sample, Scan
from tfmill.core.tasks.layout import IMBALANCE, Encoded, Layout

_LONGEST_SIDE = 224  # what pretrained models expect
_LONGEST_IN_DETAIL, _MOST_IN_DETAIL = 512, 5000  # pixels, and pictures
_FEWEST_TO_SCORE = 5


@dataclass(frozen=True)
class Classes(Layout):
    SKEW_FEATURE: ClassVar = "class_name"
    LOSSES: ClassVar = pictures.LOSSES

    classes: tuple[str, ...]
    shape: tuple[int, int, int]
    fit: str
    bits: int = 16

    @classmethod
    def plan(cls, scan: Scan, samples: list[Sample], data: Data, remembered: Self | None) -> Self:
        known = list(remembered.classes) if remembered else []
        classes = list(dict.fromkeys(known + _class_names(scan, known)))
        if len(classes) > limits.CLASSES:
            raise InputError(f"The data has {len(classes):,} classes, and the limit is {limits.CLASSES:,}.")
        if remembered:
            size, channels = remembered.shape[:2], remembered.shape[2]
        else:
            sides = np.quantile([sample.values.shape[:2] for sample in samples], 0.5, axis=0, method="lower")
            height, width = (max(1, round(side * min(1, _LONGEST_SIDE / sides.max()))) for side in sides.tolist())
            size, channels = (height, width), 1 if all(map(_is_grey, samples)) else 3
        fit = data.fit or (remembered.fit if remembered else "stretch")
        return cls(tuple(classes), (*(data.image_size or size), data.channels or channels), fit, data.bits or 16)

    def in_detail(self, scan: Scan, samples: list[Sample]) -> Self:
        """Large enough for three pictures in four to lose nothing, so that a defect of a few pixels is kept."""
        sides = np.quantile([sample.values.shape[:2] for sample in samples], 0.75, axis=0, method="lower")
        if len(scan.items) > _MOST_IN_DETAIL or sides.max() <= _LONGEST_SIDE:
            return self
        height, width = (max(1, round(side * min(1, _LONGEST_IN_DETAIL / sides.max()))) for side in sides.tolist())
        return replace(self, shape=(height, width, self.shape[2]))

    @classmethod
    def continues(cls, remembered: Self, scan: Scan, samples: list[Sample]) -> bool:
        known = {name.casefold() for name in remembered.classes}
        return any(item.label.casefold() in known for item in scan.items)

    def joined(self, other: Layout) -> Self | None:
        if not isinstance(other, type(self)):
            return None
        shorter, longer = sorted((self, other), key=lambda layout: len(layout.classes))
        return longer if replace(longer, classes=longer.classes[: len(shorter.classes)]) == shorter else None

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.classes)}

    @functools.cached_property
    def _ids_in_any_case(self) -> dict[str, int]:
        return {name.casefold(): at for name, at in self.ids.items()}

    def encode(self, item: Item, sample: Sample) -> Encoded:
        label = self.ids[item.label] if item.label in self.ids else self._ids_in_any_case[item.label.casefold()]
        height, width, channels = self.shape
        if (pixels := sample.values).shape != self.shape:
            from tfmill.core.formats import picture_ops  # and with it TensorFlow, which helper processes do without

            pixels = picture_ops.fit_array(pixels, self.shape, self.fit)
        shared: dict[str, str | int] = {"label": label, "class_name": self.classes[label]}
        features = {"image": pixels.tobytes(), "height": height, "width": width, "channels": channels, **shared}
        source = {"source_height": sample.values.shape[0], "source_width": sample.values.shape[1]}
        lost = sample.lost.flags(self.bits, colour=channels == 1 and not pictures.is_grey(sample.values))
        return Encoded(features, {**shared, **source, "format": sample.format, **lost})

    def encodes_lightly(self, samples: list[Sample]) -> bool:
        return all(sample.values.shape == self.shape for sample in samples)

    def record_bytes(self, sample: Sample) -> int:
        return math.prod(self.shape)

    def thumbnails(self, records: list[bytes]) -> Thumbnails:
        each = (example_proto.parse(record)["image"][0] for record in records)
        return thumbnails.of_pictures(np.frombuffer(raw, np.uint8).reshape(self.shape) for raw in each)

    def has_near_copies(self) -> bool:
        return min(self.shape[:2]) >= 16

    def describe(self) -> str:
        height, width, channels = self.shape
        kind = "grey" if channels == 1 else "colour"
        return f"{counted(len(self.classes), 'classes')} ({some(self.classes, 10)}), stored as {width}x{height} {kind}"

    def settings(self) -> dict[str, object]:
        return {"data.image_size": self.shape[:2], "data.channels": self.shape[2], "data.fit": self.fit}

    def picture_bits(self) -> int:
        return self.bits

    def names(self) -> list[str]:
        return list(self.classes)

    def renamed(self, data: Data) -> Self:
        return replace(self, classes=tuple(data.rename.get(name, name) for name in self.classes))

    def carried_over(self, data: Data) -> Self:
        return replace(self, classes=tuple(dict.fromkeys(filter(None, map(data.class_name, self.classes)))))

    def counts(self, examples: Examples) -> NDArray[np.int64]:
        return np.bincount(examples.column("label").astype(np.int64), minlength=len(self.classes))

    def is_imbalanced(self, train: Examples) -> bool:
        counts = self.counts(train)
        return bool(counts.max() >= IMBALANCE * counts[counts > 0].min())

    def review(self, records: Records) -> list[str]:
        train, scored = self.counts(records.split("train")), self.counts(records.split(records.gate_split))
        for counts, split in ((train, "train"), (scored, records.gate_split)):
            if len(present := self._where(counts > 0)) < 2:
                problem = f"The {split} split has only one class ({some(present)}), and a classifier needs two or more."
                raise InputError(f"{problem} Add pictures, in a folder per class.")
        notes = []
        if untrained := self._where(train == 0):
            advice = "Add some, or name the class in data.drop."
            notes.append(f"No training examples of {some(untrained)}: the model cannot learn them. {advice}")
        advice = f"Add {records.gate_split} examples." if records.description.own_splits else "Add more examples."
        if never := self._where((train > 0) & (scored == 0)):
            notes.append(f"Never scored: {some(never, 20)}, of which no example is held out. {advice}")
        if few := self._where((train > 0) & (scored > 0) & (scored < _FEWEST_TO_SCORE)):
            too_few = f"Too few {records.gate_split} examples (under {_FEWEST_TO_SCORE})"
            notes.append(f"{too_few} to score {some(few)}. {advice}")
        return notes

    def _where(self, mask: NDArray[np.bool_]) -> list[str]:
        return [self.classes[at] for at in np.flatnonzero(mask)]


def _is_grey(sample: Sample) -> bool:
    """Raw rows state their channels. Files of grey pictures are often saved with three."""
    return sample.values.shape[-1] == 1 or (sample.format != "raw" and pictures.is_grey(sample.values))


def _class_names(scan: Scan, known: list[str]) -> list[str]:
    """The data's classes in order. A name that differs from a known one by letter case alone is that one."""
    training = {item.label for item in scan.items if item.split in ("", "train")}
    held_out = {item.label: item for item in scan.items if item.split not in ("", "train")}
    cases = Counter(name.casefold() for name in training or held_out)
    for name, item in held_out.items():
        if training and name not in training and cases[name.casefold()] != 1 and name not in scan.classes + known:
            raise InputError(
                f"The class {name} is not in the training split, only in {item.split} ({item.source})."
                f"{nearest(name, training)} Add training pictures of it, or remove it."
            )
    folded = {name.casefold() for name in known}
    names = scan.classes or sorted(training or held_out, key=text.natural)
    return [name for name in names if name.casefold() not in folded or cases[name.casefold()] > 1]
