"""The half of a layout that stores images of one size."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from tfmill.data.formats.base import Data, Sample, Scan
from tfmill.io import example_proto
from tfmill.modalities import thumbnails
from tfmill.modalities.image import image_codec
from tfmill.modalities.image.image_codec import Pixels
from tfmill.modalities.image.raw_images import RAW
from tfmill.modalities.thumbnails import Thumbnails
from tfmill.tasks.inputs.layout import Fields, Joined
from tfmill.tasks.layout import Encoded

_LONGEST_SIDE = 224  # what pretrained models expect
_LONGEST_IN_DETAIL, _MOST_IN_DETAIL = 512, 5000  # pixels, and images


@dataclass(frozen=True)
class Pictured(Joined):
    LOSSES: ClassVar = image_codec.LOSSES

    shape: tuple[int, int, int]
    fit: str
    bits: int = 16

    @classmethod
    def plan_input(cls, samples: list[Sample], data: Data, remembered: Self | None) -> Fields:
        if remembered:
            size, channels = remembered.shape[:2], remembered.shape[2]
        else:
            size, channels = cls.usual_size(samples), 1 if all(map(_is_grey, samples)) else 3
        fit = data.fit or (remembered.fit if remembered else "stretch")
        return {"shape": (*(data.image_size or size), data.channels or channels), "fit": fit, "bits": data.bits or 16}

    @classmethod
    def usual_size(cls, samples: list[Sample]) -> tuple[int, int]:
        return _at_most(sides_of(samples, 0.5), _LONGEST_SIDE)

    def in_detail(self, scan: Scan, samples: list[Sample]) -> Self:
        """Large enough for three images in four to lose nothing, so that a defect of a few pixels is kept."""
        sides = sides_of(samples, 0.75)
        if len(scan.items) > _MOST_IN_DETAIL or max(sides) <= _LONGEST_SIDE:
            return self
        return replace(self, shape=(*_at_most(sides, _LONGEST_IN_DETAIL), self.shape[2]))

    def encode_input(self, sample: Sample) -> Encoded:
        height, width, channels = self.shape
        if (pixels := sample.values).shape != self.shape:
            from tfmill.modalities.image import image_ops  # and with it TensorFlow, which helper processes do without

            pixels = image_ops.fit_array(pixels, self.shape, self.fit)
        source = {"source_height": sample.values.shape[0], "source_width": sample.values.shape[1]}
        lost = sample.lost.flags(self.bits, colour=channels == 1 and not image_codec.is_grey(sample.values))
        return Encoded(
            {"image": pixels.tobytes(), "height": height, "width": width, "channels": channels},
            {**source, "format": sample.format, **lost},
        )

    def pixels(self, record: bytes) -> Pixels:
        return np.frombuffer(example_proto.bytes_of(record, "image"), np.uint8).reshape(self.shape)

    def encodes_lightly(self, samples: list[Sample]) -> bool:
        return all(map(self.stores_verbatim, samples))

    def stores_verbatim(self, sample: Sample) -> bool:
        return sample.values.shape == self.shape

    def record_bytes(self, sample: Sample) -> int:
        return math.prod(self.shape)

    def thumbnails(self, records: list[bytes]) -> Thumbnails:
        return thumbnails.of_pictures(map(self.pixels, records))

    def has_near_copies(self) -> bool:
        return min(self.shape[:2]) >= 16

    def describe_input(self) -> str:
        height, width, channels = self.shape
        return f"{width}x{height} {'grey' if channels == 1 else 'colour'}"

    def settings(self) -> dict[str, object]:
        return {"data.image_size": self.shape[:2], "data.channels": self.shape[2], "data.fit": self.fit}

    def picture_bits(self) -> int:
        return self.bits


def sides_of(samples: list[Sample], quantile: float) -> list[int]:
    return list(np.quantile([sample.values.shape[:2] for sample in samples], quantile, 0, method="lower").tolist())


def _at_most(sides: list[int], longest: int) -> tuple[int, int]:
    height, width = (max(1, round(side * min(1, longest / max(sides)))) for side in sides)
    return height, width


def _is_grey(sample: Sample) -> bool:
    """Raw rows state their channels. Files of grey images are often saved with three."""
    return sample.values.shape[-1] == 1 or (sample.format != RAW and image_codec.is_grey(sample.values))
