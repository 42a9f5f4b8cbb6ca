"""Records of an image and its mask of class ids."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from tfmill.base import InputError, Unreadable, counted, limits, short_list
from tfmill.config.settings import Data
from tfmill.data.formats.base import Item, Scan
from tfmill.data.target import TargetWithClasses, listed_by_class, names_where
from tfmill.io import example_proto, files
from tfmill.modalities.image import mask_codec
from tfmill.modalities.image.image_spec import ImageSpec, quantile_size
from tfmill.modalities.label_feature import LabelFeature
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, Facts, InputSpec
from tfmill.store.records import Examples, Records
from tfmill.tasks.segmentation import sizing

if TYPE_CHECKING:
    import tensorflow as tf

_MEASURED_MASKS = 32  # whose thinnest class chooses the size of large images
_JPEG_SHIFT = 8  # levels, by which compression moves the colour of a flat area


@dataclass(frozen=True)
class SegmentationTarget(TargetWithClasses):
    """A record holds its mask twice: `label` at the stored size to train on, and `mask_png` in full to score on.

    Attributes:
        codes: The values or colours that the mask files use.
        found_as: Each code's name before `data.rename`; empty if its pixels are ignored.
        code_ids: Each code's class id.
    """

    GROWING_FIELDS: ClassVar = ("codes", "classes", "found_as", "code_ids")
    LOSS_WARNINGS: ClassVar = {
        "lost_detail": "masks have a class so small that it vanishes at the stored size. Raise data.image_size."
    }

    codes: tuple[int, ...] = ()
    found_as: tuple[str, ...] = ()
    code_ids: tuple[int, ...] = ()

    @classmethod
    def plan(cls, scan: Scan, data: Data, remembered: Self | None) -> Self:
        return (remembered or cls(()))._extended(scan.legend, data)

    def adapt_input(self, planned: InputSpec, scan: Scan, samples: list[Sample], data: Data) -> InputSpec:
        """The masks choose the size, unless the images are too small for a backbone."""
        assert isinstance(planned, ImageSpec)
        size = quantile_size(samples, 0.75)
        if data.image_size or max(size) < sizing.SMALLEST_FOR_BACKBONE or not self.classes:
            return planned
        stored = sizing.stored_size(size, self._varied_masks(scan), len(self.classes))
        return dataclasses.replace(planned, shape=(*stored, planned.shape[2]))

    def continues(self, scan: Scan) -> bool:
        """Values that were classes and now number objects make another task."""
        found_as = dict(zip(self.codes, self.found_as, strict=True))
        objects = [code for code, name in scan.legend.items() if name == "foreground"]
        return len({found_as[code] for code in objects if found_as.get(code)}) <= 2

    def relabelled(self, data: Data) -> Self:
        return self._extended({}, data)

    def encode(self, item: Item, sample: Sample, encoded_input: Encoded) -> Encoded:
        assert sample.mask is not None
        mask_codec.check_size(sample.mask.shape, sample.values.shape[:2])
        height = int(encoded_input.features["height"])
        width = int(encoded_input.features["width"])
        full = mask_codec.ids(sample.mask, self._id_of_code)
        small = mask_codec.resized(full, (height, width))
        areas, small_areas = (np.bincount(mask.ravel(), minlength=256)[: len(self.classes)] for mask in (full, small))
        return Encoded(
            {
                "label": small.tobytes(),
                "label_height": height,
                "label_width": width,
                "label_channels": 1,
                "mask_png": mask_codec.encode(full),
                "mask_height": full.shape[0],
                "mask_width": full.shape[1],
            },
            {
                "areas": " ".join(map(str, np.trim_zeros(areas, "b").tolist())),
                "lost_detail": int(((areas > 0) & (small_areas == 0)).any()),
            },
        )

    def describe(self) -> str:
        text = f"masks of {counted(len(self.classes), 'classes')} ({short_list(self.classes, 10)})"
        ignored = [code for code, class_id in self._id_of_code.items() if class_id == mask_codec.IGNORED]
        if not ignored:
            return text
        values = [str(code) for code in ignored if code < mask_codec.COLOUR]
        return f"{text}, ignoring {short_list(values) or 'some pixels'}"

    def label_feature(self, input_spec: InputSpec) -> LabelFeature:
        assert isinstance(input_spec, ImageSpec)
        return _MaskFeature("string", large_features=("mask_png",), size=input_spec.shape[:2])

    def areas(self, examples: Examples) -> np.ndarray:
        """Examples x classes, in pixels of the full masks."""
        return listed_by_class(examples, "areas", len(self.classes), np.int64)

    def class_counts(self, examples: Examples) -> np.ndarray:
        return np.asarray(np.count_nonzero(self.areas(examples), axis=0))

    def facts(self, examples: Examples) -> Facts:
        areas = self.areas(examples).sum(0)
        fractions = (float(f"{area / max(areas.sum(), 1):.3g}") for area in areas)
        return {"pixel_shares": dict(zip(self.classes, fractions, strict=True))}

    def review(self, records: Records) -> list[str]:
        is_trained = self.class_counts(records.split("train")) > 0
        is_scored = self.class_counts(records.split(records.gate_split)) > 0
        for split, is_present in (("train", is_trained), (records.gate_split, is_scored)):
            if is_present.sum() < 2:
                only = short_list(names_where(self, is_present)) or "ignored pixels"
                raise InputError(f"The masks of the {split} split show only {only}. Add some that show more.")
        warnings = []
        if untrained := names_where(self, ~is_trained):
            warnings.append(
                f"No training mask shows {short_list(untrained)}: the model cannot learn them. Add some that do."
            )
        if unscored := names_where(self, is_trained & ~is_scored):
            warnings.append(
                f"Never scored: {short_list(unscored, 20)}, which no held-out mask shows. Add more examples."
            )
        return warnings

    @functools.cached_property
    def _id_of_code(self) -> dict[int, int]:
        return dict(zip(self.codes, self.code_ids, strict=True))

    def _varied_masks(self, scan: Scan) -> Iterator[mask_codec.Ids]:
        """The first training masks that show more than one class. Most parts of a production line have no defect."""
        items = [item for item in scan.items if item.split in ("", "train")][: 8 * _MEASURED_MASKS]
        found = 0
        with files.Slices() as slices:
            for item in items:
                with contextlib.suppress(Unreadable):  # conversion reports it
                    codes = scan.reader(item, slices).mask
                    if codes is not None and np.ptp(codes):
                        found += 1
                        yield mask_codec.ids(codes, self._id_of_code)
                if found == _MEASURED_MASKS:
                    return

    def _moved_by_noise(self, legend: dict[int, str]) -> set[int]:
        """The legend's codes that are this target's own, as another batch of JPEG masks may give them."""
        codes = list(legend)
        gone = [code for code in self.codes if code not in legend]
        are_colours = max([*codes, *gone], default=0) < 2 * mask_codec.COLOUR  # drawn regions have hashes for codes
        if not (codes and gone and are_colours and all(map(mask_codec.are_far_apart, (codes, self.codes)))):
            return set()
        distances = mask_codec.distances(codes, gone).min(1)
        return {code for code, distance in zip(codes, distances, strict=True) if distance <= _JPEG_SHIFT}

    def _extended(self, legend: dict[int, str], data: Data) -> Self:
        """With the legend's new codes, and after `data.drop` and `data.rename`.

        Mask files hold no names. So a code keeps what this target calls it, until the recipe speaks of it again.
        """
        found_as = dict(zip(self.codes, self.found_as, strict=True))
        moved = self._moved_by_noise(legend)
        found_as |= {code: name for code, name in legend.items() if code not in found_as and code not in moved}
        names = []
        for code, name in found_as.items():
            if code in self._id_of_code and name not in data.drop and name not in data.rename:
                class_id = self._id_of_code[code]
                name = "" if class_id == mask_codec.IGNORED else self.classes[class_id]
            names.append(name and data.class_name(name))
        classes = tuple(dict.fromkeys(filter(None, names)))
        if len(classes) > limits.MASK_CLASSES:
            raise InputError(f"The masks have {len(classes):,} classes, and the limit is {limits.MASK_CLASSES}.")
        code_ids = tuple(classes.index(name) if name else mask_codec.IGNORED for name in names)
        return type(self)(classes, tuple(found_as), tuple(found_as.values()), code_ids)


@dataclass(frozen=True, kw_only=True)
class _MaskFeature(LabelFeature):
    size: tuple[int, int]

    def decode(self, stored: tf.Tensor) -> tf.Tensor:
        import tensorflow as tf

        return tf.cast(tf.reshape(tf.io.decode_raw(stored, tf.uint8), [-1, *self.size]), tf.int64)


def small_mask(record: bytes) -> mask_codec.Ids:
    """A record's mask at the size of its stored image."""
    features = example_proto.parse(record)
    return np.frombuffer(features["label"][0], np.uint8).reshape(features["label_height"][0], -1)


def full_mask(record: bytes) -> mask_codec.Ids:
    return mask_codec.decode(example_proto.parse(record)["mask_png"][0])
