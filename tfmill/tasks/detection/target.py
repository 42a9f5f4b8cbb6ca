"""Records of an image and the boxes around its objects."""

from __future__ import annotations

import dataclasses
import json
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import xxhash

from tfmill.base import InputError, Unreadable, counted, limits, short_list
from tfmill.config.settings import Data
from tfmill.data.formats import boxes, class_order
from tfmill.data.formats.base import Item, Scan
from tfmill.data.target import TargetWithClasses, listed_by_class, scarcity_warnings
from tfmill.io import example_proto
from tfmill.modalities.image import fitting
from tfmill.modalities.image.image_spec import ImageSpec, quantile_size
from tfmill.modalities.label_feature import LabelFeature
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, Facts, InputSpec
from tfmill.store.records import Examples, Records
from tfmill.tasks.detection import faults, geometry, sizing
from tfmill.tasks.detection.geometry import Objects

if TYPE_CHECKING:
    import tensorflow as tf

    from tfmill.modalities.constants import Constants

_COLUMNS = 6  # left, top, right, bottom, class id, and 1 for a crowd
_TINY = 6  # pixels
_NEARBY = 0.03  # of an image's width
_SCENE_CELLS = 11  # to a side


@dataclass(frozen=True)
class DetectionTarget(TargetWithClasses):
    """A record's `label` has a row of six float32 numbers for each box, and `box_names` lists their classes as JSON.

    The edges are in pixels of the stored image. What `data.fit=crop` cuts off lies outside it, and counts as missed.
    """

    LABEL_COLUMN: ClassVar = "objects"
    SCENE_COLUMN: ClassVar = "scene"
    LOSS_WARNINGS: ClassVar = {
        "lost_detail": f"images have an object of under {_TINY} pixels at the stored size, which is hard to find. "
        "Raise data.image_size."
    }

    @classmethod
    def plan(cls, scan: Scan, data: Data, remembered: Self | None) -> Self:
        known = remembered.classes if remembered else ()
        classes = tuple(dict.fromkeys([*known, *class_order.of(_areas_by_class(scan), scan.classes)]))
        if not classes:
            raise InputError(f"No image has a box with an area inside it, in {scan.labels_from}.")
        if len(classes) > limits.DETECTION_CLASSES:
            raise InputError(f"The boxes have {len(classes):,} classes, and the limit is {limits.DETECTION_CLASSES:,}.")
        return cls(classes)

    def adapt_input(self, planned: InputSpec, scan: Scan, samples: list[Sample], data: Data) -> InputSpec:
        """The boxes' sizes choose that of the images, which keep their proportions."""
        assert isinstance(planned, ImageSpec)
        size = data.image_size or sizing.stored_size(quantile_size(samples, 0.75), _areas_by_class(scan).values())
        return dataclasses.replace(planned, shape=(*size, planned.shape[2]), fit=data.fit or "pad")

    def continues(self, scan: Scan) -> bool:
        names = _areas_by_class(scan).keys()
        return not names or not names.isdisjoint(self.classes)

    def encode(self, item: Item, sample: Sample, encoded_input: Encoded) -> Encoded:
        annotated = boxes.unpacked(item.label)
        if len(annotated) > limits.BOXES_PER_IMAGE:
            raise Unreadable(f"it has {len(annotated):,} boxes, and the limit is {limits.BOXES_PER_IMAGE:,}")
        edges = np.array([box.edges for box in annotated]).reshape(-1, 4)
        repaired = faults.repair(edges, sample.values.shape[:2])
        assert encoded_input.frame
        stored = Objects(
            geometry.from_fractions(repaired.fractions, encoded_input.frame),
            np.array([self.ids.get(box.label, -1) for box in annotated], np.int64),  # a crowd alone makes no class
            np.array([box.is_crowd for box in annotated], bool),
        )
        if not repaired.is_usable.any():  # its objects are somewhere, so it is no background
            stored = Objects(np.tile(encoded_input.frame, (len(annotated), 1)), stored.classes, ~repaired.is_usable)
        stored = stored.where((repaired.is_usable | ~repaired.is_usable.any()) & (stored.classes >= 0))
        names = [self.classes[class_id] for class_id in stored.classes]
        singles = stored.without_crowds()
        counts = np.bincount(singles.classes).tolist()
        return Encoded(
            {
                "label": np.column_stack(stored).astype("<f4").tobytes(),
                "box_names": json.dumps(names, ensure_ascii=False).encode(),
            },
            {
                "objects": self.caption(singles.classes),
                "box_counts": " ".join(map(str, counts)),
                "scene": _scene_hash(repaired.fractions[repaired.is_usable]),
                "lost_detail": int((geometry.areas(singles.boxes) < _TINY**2).any()),
                **repaired.counts,
            },
        )

    def tells_apart(self, record: bytes, other: bytes) -> bool:
        """It does if most of their objects have none of their class nearby in the other image."""
        first, second = objects_in(record), objects_in(other)
        reach = np.maximum(geometry.sides(first.boxes) / 2, _NEARBY * example_proto.parse(record)["width"][0])
        offsets = geometry.centres(first.boxes)[:, None] - geometry.centres(second.boxes)
        is_same = (np.abs(offsets) <= reach[:, None]).all(2) & (first.classes[:, None] == second.classes)
        return bool(2 * (is_same.any(0).sum() + is_same.any(1).sum()) < sum(is_same.shape))

    def describe(self) -> str:
        return f"boxes of {counted(len(self.classes), 'classes')} ({short_list(self.classes, 10)})"

    def label_feature(self, input_spec: InputSpec) -> LabelFeature:
        return _BoxesFeature("string", large_features=("box_names",))

    def caption(self, class_ids: np.ndarray) -> str:
        """Some objects in words, such as "2 cat, 1 dog"."""
        ids, counts = np.unique(class_ids, return_counts=True)
        parts = (f"{count} {self.classes[class_id]}" for class_id, count in zip(ids, counts, strict=True))
        return ", ".join(parts) or "no object"

    def box_counts(self, examples: Examples) -> np.ndarray:
        """Examples x classes, without the crowds."""
        return listed_by_class(examples, "box_counts", len(self.classes), np.int32)

    def class_counts(self, examples: Examples) -> np.ndarray:
        return np.asarray(np.count_nonzero(self.box_counts(examples), axis=0))

    def facts(self, examples: Examples) -> Facts:
        counts = self.box_counts(examples)
        in_image = counts.sum(1)
        facts: Facts = {
            "boxes": dict(zip(self.classes, counts.sum(0).tolist(), strict=True)),
            "boxes_each": {"median": float(np.median(in_image)), "most": int(in_image.max())},
            "background": {"images": int((in_image == 0).sum())},
        }
        faulty = faults.totals(examples)
        return facts | ({"faulty_boxes": faulty} if faulty else {})

    def review(self, records: Records) -> list[str]:
        warnings = list(faults.warnings(records.everything, int(self.box_counts(records.everything).sum())))
        for split in ("train", records.gate_split):
            if not self.box_counts(records.split(split)).any():
                raise InputError(f"No image of the {split} split has a box. Add some that do.")
        return warnings + scarcity_warnings(self, records, "class", "Add more examples.", " with any certainty")


@dataclass(frozen=True)
class _BoxesFeature(LabelFeature):
    def decode(self, stored: tf.Tensor) -> tf.Tensor:
        """Batch x boxes x 6. Rows of -1 fill up the images that have fewer."""
        import tensorflow as tf

        counts = tf.cast(tf.strings.length(stored) // (4 * _COLUMNS), tf.int64)
        rows = tf.reshape(tf.io.decode_raw(tf.strings.reduce_join(stored), tf.float32), [-1, _COLUMNS])
        return tf.RaggedTensor.from_row_lengths(rows, counts).to_tensor(-1)

    def transform(self, stored: tf.Tensor, constants: Constants) -> tf.Tensor:
        """They stay as they are stored, since Transform's outputs must have one shape."""
        return stored


def objects_in(record: bytes) -> Objects:
    """A record's boxes, in pixels of its stored image."""
    rows = np.frombuffer(example_proto.bytes_feature(record, "label"), "<f4").reshape(-1, _COLUMNS)
    return Objects(rows[:, :4].astype(np.float64), rows[:, 4].astype(np.int64), rows[:, 5] > 0)


def source_sizes(examples: Examples) -> list[tuple[int, int]]:
    """The height and width of each example's original."""
    heights, widths = (examples.column(f"source_{side}").tolist() for side in ("height", "width"))
    return list(zip(heights, widths, strict=True))


def frames(examples: Examples, spec: ImageSpec) -> list[fitting.Frame]:
    """Where each example's original lies in its stored image."""
    return [fitting.frame(size, spec.shape, spec.fit) for size in source_sizes(examples)]


def _scene_hash(fractions: geometry.Edges) -> int:
    """Of the cells of a coarse grid that have an object's centre."""
    cells = np.unique((geometry.centres(fractions) * _SCENE_CELLS).astype(np.uint8), axis=0)
    return xxhash.xxh32_intdigest(cells.tobytes())


def _areas_by_class(scan: Scan) -> dict[str, list[float]]:
    """The area of each single object's box that has any, as a fraction of its image."""
    areas = defaultdict(list)
    for item in scan.items:
        singles = [box for box in boxes.unpacked(item.label) if not box.is_crowd]
        edges = np.array([box.edges for box in singles]).reshape(-1, 4).clip(0, 1)
        for box, area in zip(singles, np.abs(geometry.sides(edges).prod(1)).tolist(), strict=True):
            if area > 0:
                areas[box.label].append(area)
    return areas
