"""Records of an image and its mask of class ids: `label` at the stored size to train on, `mask_png` in full."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from tfmill.base import InputError, Unreadable, counted, limits, some
from tfmill.data.formats.base import Data, Item, Sample, Scan
from tfmill.io import example_proto
from tfmill.modalities.image import image_codec, mask_codec
from tfmill.store.records import Examples, Records
from tfmill.tasks.inputs.layout import Fields
from tfmill.tasks.inputs.named import Named
from tfmill.tasks.inputs.pictured import Pictured, sides_of
from tfmill.tasks.layout import Encoded

CELL = 16  # pixels; the network halves each side four times
_CELLS = 400  # in an image, unless the recipe says otherwise


@dataclass(frozen=True)
class Masks(Pictured, Named):
    LABEL_TYPE: ClassVar = "string"
    IS_EXCLUSIVE: ClassVar = True
    GROWING: ClassVar = ("codes", "classes", "found_as", "code_ids")
    LOSSES: ClassVar = image_codec.LOSSES | {
        "lost_detail": "masks have a class so small that it vanishes at the stored size. Raise data.image_size."
    }

    codes: tuple[int, ...] = ()  # of the mask files
    found_as: tuple[str, ...] = ()  # each code's name before data.rename; empty if it is ignored
    code_ids: tuple[int, ...] = ()

    @classmethod
    def plan_target(cls, scan: Scan, data: Data, remembered: Self | None) -> Fields:
        return _fields(scan.legend, remembered, data)

    @classmethod
    def plan_input(cls, samples: list[Sample], data: Data, remembered: Self | None) -> Fields:
        if data.fit not in (None, "stretch"):
            raise InputError(f"A mask covers the whole photo, so data.fit must be stretch, not {data.fit}.")
        if any(side % CELL for side in data.image_size or ()):
            raise InputError(f"For segmentation, the sides of data.image_size must be multiples of {CELL}.")
        return super().plan_input(samples, data, remembered)

    @classmethod
    def usual_size(cls, samples: list[Sample]) -> tuple[int, int]:
        sides = sides_of(samples, 0.75)
        scale = min(1 / CELL, math.sqrt(_CELLS / math.prod(sides)))
        height, width = (min(limits.IMAGE_SIZE, max(1, round(side * scale)) * CELL) for side in sides)
        return height, width

    def in_detail(self, scan: Scan, samples: list[Sample]) -> Self:
        return self

    def carried_over(self, data: Data) -> Self:
        return replace(self, **_fields({}, self, data))

    @functools.cached_property
    def id_of(self) -> dict[int, int]:
        return dict(zip(self.codes, self.code_ids, strict=True))

    def encode_target(self, item: Item, sample: Sample) -> Encoded:
        assert sample.mask is not None
        (height, width), (rows, columns) = sample.mask.shape, sample.values.shape[:2]
        if abs(math.log(height * columns / (width * rows))) > 0.02:
            is_turned = abs(math.log(height * rows / (width * columns))) <= 0.02
            why = "; if the masks ignore the EXIF orientation, those of upside-down photos are wrong too"
            raise Unreadable(f"it is {columns}x{rows}, and its mask is {width}x{height}{why * is_turned}")
        if height * width > limits.SERVED_PIXELS:
            raise Unreadable(f"its mask of {width}x{height} is over the limit of {limits.SERVED_PIXELS:,} pixels")
        small = mask_codec.resized(full := mask_codec.ids(sample.mask, self.id_of), self.shape[:2])
        areas, kept = (np.bincount(one.ravel(), minlength=256)[: self.outputs] for one in (full, small))
        sides = {"label_height": self.shape[0], "label_width": self.shape[1], "label_channels": 1}
        return Encoded(
            {
                "label": small.tobytes(),
                **sides,
                "mask_png": mask_codec.encode(full),
                "mask_height": height,
                "mask_width": width,
            },
            {
                "areas": " ".join(map(str, np.trim_zeros(areas, "b").tolist())),
                "lost_detail": int(((areas > 0) & (kept == 0)).any()),
            },
        )

    def describe_target(self) -> str:
        ignored = [
            str(code) for code, at in self.id_of.items() if at == mask_codec.IGNORED and code < mask_codec.COLOUR
        ]
        without = f", ignoring {some(ignored) or 'one colour'}" * (mask_codec.IGNORED in self.code_ids)
        return f"masks of {counted(len(self.classes), 'classes')} ({some(self.classes, 10)}){without}"

    def record_bytes(self, sample: Sample) -> int:
        return math.prod(self.shape) + math.prod(self.shape[:2])

    def label_tensor(self, stored: Any) -> Any:
        import tensorflow as tf

        return tf.cast(tf.reshape(tf.io.decode_raw(stored, tf.uint8), [-1, *self.shape[:2]]), tf.int64)

    def small_mask(self, record: bytes) -> mask_codec.Ids:
        return np.frombuffer(example_proto.parse(record)["label"][0], np.uint8).reshape(self.shape[:2])

    def full_mask(self, record: bytes) -> mask_codec.Ids:
        return mask_codec.decode(example_proto.parse(record)["mask_png"][0])

    def areas(self, examples: Examples) -> np.ndarray:
        """Examples x classes, in pixels of the full masks."""
        areas = np.zeros((len(examples), self.outputs), np.int64)
        for row, listed in zip(areas, examples.column("areas"), strict=True):
            row[: len(listed.split())] = listed.split()
        return areas

    def review(self, records: Records) -> list[str]:
        train, scored = (self.areas(records.split(split)).any(0) for split in ("train", records.gate_split))
        for present, split in ((train, "train"), (scored, records.gate_split)):
            if present.sum() < 2:
                only = some(self.names_where(present)) or "ignored pixels"
                raise InputError(f"The masks of the {split} split show only {only}. Add some that show more.")
        notes = []
        if untrained := self.names_where(~train):
            notes.append(f"No training mask shows {some(untrained)}: the model cannot learn them. Add some that do.")
        if never := self.names_where(train & ~scored):
            notes.append(f"Never scored: {some(never, 20)}, which no held-out mask shows. Add more examples.")
        return notes


def _fields(found: dict[int, str], before: Masks | None, data: Data) -> Fields:
    """Mask files hold no names. So a code keeps what a model calls it, until the recipe speaks of it again."""
    legend = dict(zip(before.codes, before.found_as, strict=True)) if before else {}
    called = (
        {code: "" if at == mask_codec.IGNORED else before.classes[at] for code, at in before.id_of.items()}
        if before
        else {}
    )
    legend |= {code: name for code, name in found.items() if code not in legend}
    told = {*data.drop, *data.rename}
    earlier = [name if name in told else called.get(code, name) for code, name in legend.items()]
    names = [name and data.class_name(name) for name in earlier]
    classes = list(dict.fromkeys(filter(None, names)))
    if len(classes) > limits.MASK_CLASSES:
        raise InputError(f"The masks have {len(classes):,} classes, and the limit is {limits.MASK_CLASSES}.")
    ids = tuple(classes.index(name) if name else mask_codec.IGNORED for name in names)
    return {"classes": tuple(classes), "codes": tuple(legend), "found_as": tuple(legend.values()), "code_ids": ids}
