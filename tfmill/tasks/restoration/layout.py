"""Records of an input image and its target, each at its own full size."""

from collections import Counter
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from tfmill.base import InputError, Unreadable, limits
from tfmill.data.formats.base import Data, Item, Sample, Scan
from tfmill.io import example_proto
from tfmill.modalities import thumbnails
from tfmill.modalities.image import image_codec
from tfmill.modalities.image.image_codec import Pixels
from tfmill.modalities.thumbnails import Thumbnails
from tfmill.tasks.layout import Encoded, RecordSpec


@dataclass(frozen=True)
class Pairs(RecordSpec):
    LOSSES: ClassVar = image_codec.LOSSES

    channels: int
    target_channels: int
    scale: int
    bits: int = 16

    @classmethod
    def plan(cls, scan: Scan, samples: list[Sample], data: Data, remembered: Self | None) -> Self:
        if data.image_size:
            raise InputError("Pairs are kept at their full size, so data.image_size does not apply to them.")
        scales = Counter(scale for sample in samples if (scale := _scale(sample)))
        if not scales:
            raise InputError(f"No target is a whole multiple of its input's size: the first has {_sizes(samples[0])}.")
        found = [
            1 if all(image_codec.is_grey(half) for half in side if half is not None) else 3
            for side in zip(*((sample.values, sample.target) for sample in samples), strict=True)
        ]
        channels, target_channels = (remembered.channels, remembered.target_channels) if remembered else found
        ((scale, _),) = scales.most_common(1)
        return cls(data.channels or channels, data.channels or target_channels, scale, data.bits or 16)

    @classmethod
    def continues(cls, remembered: Self, scan: Scan, samples: list[Sample]) -> bool:
        return remembered.scale in map(_scale, samples)

    def encode(self, item: Item, sample: Sample) -> Encoded:
        if sample.target is None or _scale(sample) != self.scale:
            others = f"the other targets are {self.scale} times their inputs' size"
            raise Unreadable(f"it has {_sizes(sample)}, and {others}")
        if sample.target.shape[0] * sample.target.shape[1] > limits.SERVED_PIXELS:  # a record holds both at full size
            raise Unreadable(f"it has {_sizes(sample)}, over the limit of {limits.SERVED_PIXELS:,} pixels for a pair")
        halves = ((sample.values, self.channels), (sample.target, self.target_channels))
        given, target = (image_codec.with_channels(pixels, channels).tobytes() for pixels, channels in halves)
        sides: dict[str, int] = {"height": sample.values.shape[0], "width": sample.values.shape[1]}
        target_sides = {f"label_{side}": size * self.scale for side, size in sides.items()}
        sizes = {**sides, "channels": self.channels, **target_sides, "label_channels": self.target_channels}
        lost_colour = any(channels == 1 and not image_codec.is_grey(pixels) for pixels, channels in halves)
        lost = sample.lost.flags(self.bits, lost_colour)
        return Encoded({"image": given, "label": target, **sizes}, {**sides, "format": sample.format, **lost})

    def decode(self, record: bytes) -> tuple[Pixels, Pixels]:
        features = example_proto.parse(record)
        height, width = features["height"][0], features["width"][0]
        given, target = (np.frombuffer(features[name][0], np.uint8) for name in ("image", "label"))
        return given.reshape(height, width, -1), target.reshape(height * self.scale, width * self.scale, -1)

    def thumbnails(self, records: list[bytes]) -> Thumbnails:
        return thumbnails.of_pictures(self.decode(record)[1] for record in records)

    def has_near_copies(self) -> bool:
        return True

    def encodes_lightly(self, samples: list[Sample]) -> bool:
        return True

    def picture_bits(self) -> int:
        return self.bits

    def describe(self) -> str:
        kinds = " to ".join("grey" if channels == 1 else "colour" for channels in (self.channels, self.target_channels))
        return f"pairs, {kinds}" + f", enlarged {self.scale} times" * (self.scale > 1)


def _scale(sample: Sample) -> int:
    """0 if the target is no whole multiple."""
    assert sample.target is not None
    scale = sample.target.shape[0] // sample.values.shape[0]
    return int(scale) if sample.target.shape[:2] == tuple(scale * side for side in sample.values.shape[:2]) else 0


def _sizes(sample: Sample) -> str:
    assert sample.target is not None
    return "an input of {1}x{0} and a target of {3}x{2}".format(*sample.values.shape[:2], *sample.target.shape[:2])
