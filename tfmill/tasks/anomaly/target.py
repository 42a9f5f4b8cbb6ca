"""Records of a good image, or of a kind of defect and perhaps its mask."""

import dataclasses
import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import xxhash

from tfmill.base import InputError, counted, limits, short_list, text
from tfmill.config.settings import Data
from tfmill.data.formats.base import Item, Scan
from tfmill.data.formats.defect_labels import GOOD
from tfmill.data.target import TargetWithClasses
from tfmill.io import example_proto
from tfmill.modalities.image import grid_spec, mask_codec
from tfmill.modalities.image.grid_spec import CELL, MOST_CELLS
from tfmill.modalities.image.image_spec import ImageSpec, quantile_size
from tfmill.modalities.label_feature import LabelFeature
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, InputSpec
from tfmill.store.records import Examples, Records
from tfmill.tasks import significance

FEWEST_GOOD = 3  # distinct training images: each is scored against the others, and those scores need a spread
_FEWEST_CELLS = 640
_MOST_ENLARGED = 2
_SHORT_SIDE = 20 * CELL  # pixels that a long, thin part keeps across, at any length
_DETAIL = 8  # pixels to a side, over which the noise of compression averages out
_SAME_DETAIL = 10  # levels
_LARGEST_ID = 32  # a mask with no larger value numbers its defects, and any other shows them brightly


@dataclass(frozen=True)
class AnomalyTarget(TargetWithClasses):
    """The first class is `good`, and the others are kinds of defect, which only held-out examples have.

    A record has its class as `label` and `class_name`. Its `defect_png` is a mask at the original's size, or empty.

    Attributes:
        masked_kinds: Those of which any example has one.
    """

    GROWING_FIELDS: ClassVar = ("classes", "masked_kinds")
    LABEL_COLUMN: ClassVar = "class_name"
    SCENE_COLUMN: ClassVar = "scene"
    EXPECTS_LOOK_ALIKES: ClassVar = True
    FEWEST_HELD_OUT: ClassVar = 8  # with fewer, even a good model often fails the gate's test
    PREDICTS_CLASSES: ClassVar = False

    masked_kinds: tuple[str, ...] = ()

    @classmethod
    def plan(cls, scan: Scan, data: Data, remembered: Self | None) -> Self:
        found = sorted({item.label for item in scan.items}, key=text.natural_sort_key)
        classes = tuple(dict.fromkeys([GOOD, *(remembered.classes if remembered else ()), *found]))
        if len(classes) > limits.MULTILABEL_CLASSES:
            raise InputError(f"The data has {len(classes):,} kinds, and the limit is {limits.MULTILABEL_CLASSES:,}.")
        masked = sorted({item.label for item in scan.items if item.target})
        return cls(classes, tuple(dict.fromkeys([*(remembered.masked_kinds if remembered else ()), *masked])))

    def adapt_input(self, planned: InputSpec, scan: Scan, samples: list[Sample], data: Data) -> InputSpec:
        assert isinstance(planned, ImageSpec)
        size = data.image_size or stored_size(quantile_size(samples, 0.75))
        return dataclasses.replace(planned, shape=(*size, planned.shape[2]))

    def encode(self, item: Item, sample: Sample, encoded_input: Encoded) -> Encoded:
        mask_file = b""
        if item.label != GOOD and item.target and sample.mask is not None:
            mask_codec.check_size(sample.mask.shape, sample.values.shape[:2])
            mask_file = mask_codec.encode(_is_marked(sample.mask).astype(np.uint8))
        labels: dict[str, int | str] = {"label": self.ids[item.label], "class_name": item.label}
        stored_pixels = encoded_input.features["image"]
        assert isinstance(stored_pixels, bytes)
        return Encoded({**labels, "defect_png": mask_file}, {**labels, "scene": xxhash.xxh32_intdigest(stored_pixels)})

    def is_never_trained_on(self, examples: Examples) -> np.ndarray:
        return np.asarray(examples.column("label") > 0)

    def tells_apart(self, record: bytes, other: bytes) -> bool:
        """Under a fixed camera, all parts look alike. Two are one only if no detail differs, whatever the exposure."""
        first, second = map(example_proto.parse, (record, other))
        if first["class_name"] != second["class_name"]:
            return True
        one, another = map(_details, (first, second))
        gain = another.std() / max(one.std(), 1e-6)
        return bool(np.abs((one - one.mean()) * gain - (another - another.mean())).max() > _SAME_DETAIL)

    def describe(self) -> str:
        if not self.kinds:
            return "good images"
        masks = ", with masks" if self.masked_kinds else ""
        return f"good images, and {counted(len(self.kinds), 'kinds')} of defect ({short_list(self.kinds, 10)}){masks}"

    def label_feature(self, input_spec: InputSpec) -> LabelFeature:
        return LabelFeature("int64", large_features=("defect_png",))

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.classes[1:]

    def class_counts(self, examples: Examples) -> np.ndarray:
        return np.bincount(examples.column("label").astype(np.int64), minlength=len(self.classes))

    def review(self, records: Records) -> list[str]:
        distinct = len(np.unique(records.split("train").column("digest")))
        if distinct < FEWEST_GOOD:
            raise InputError(f"Training needs {FEWEST_GOOD} different good images or more, and has {distinct}.")
        split = records.gate_split
        good, *defects = self.class_counts(records.split(split))
        if not good:
            raise InputError(f"The {split} split has no good image, so false alarms cannot be counted. Add some.")
        if self.kinds and not any(defects):
            advice = "Bring them back, or name them in data.drop to have the model judged by synthetic defects."
            raise InputError(f"The {split} split has none of the defects {short_list(self.kinds)}. {advice}")
        defect_count = sum(defects) or good
        if math.comb(good + defect_count, good) < 1 / significance.ALPHA:
            held_out = f"{counted(good, 'good images')} and {counted(sum(defects), 'defects')}"
            problem = f"The {split} split has {held_out}, on which no model could be told from chance."
            raise InputError(f"{problem} Add images: 30 good ones are enough, of which 8 are held out.")
        return []


def stored_size(size: list[int]) -> tuple[int, int]:
    """No defect is known that could say how much detail is needed. So an image keeps what a backbone sees whole."""
    own_cells = math.prod(size) / CELL**2
    cells = np.clip(own_cells, min(_FEWEST_CELLS, _MOST_ENLARGED**2 * own_cells), MOST_CELLS)
    for_short_side = own_cells * min(1, _SHORT_SIDE / min(size)) ** 2
    return grid_spec.size_with(max(cells, for_short_side), size)


def defect_mask(record: bytes) -> np.ndarray | None:
    """Which pixels of the original are marked as a defect, if the record says."""
    mask_file = example_proto.bytes_feature(record, "defect_png")
    return mask_codec.decode(mask_file) > 0 if mask_file else None


def _details(features: example_proto.Features) -> np.ndarray:
    shape = (features["height"][0] // _DETAIL, _DETAIL, features["width"][0] // _DETAIL, -1)
    return np.asarray(np.frombuffer(features["image"][0], np.uint8).reshape(shape).mean((1, 3)))


def _is_marked(codes: mask_codec.Codes) -> np.ndarray:
    """A soft edge is cut at half of the mask's brightness."""
    levels = codes if codes.max() < mask_codec.COLOUR else mask_codec.colours(codes).max(-1)
    return np.asarray(levels > (0 if levels.max() <= _LARGEST_ID else levels.max() / 2))
