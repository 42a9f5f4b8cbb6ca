"""How pairs of images are stored: an input and its target, each at its own full size."""

from collections import Counter
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from tfmill.base import InputError, Unreadable, limits
from tfmill.base.registry import Lazy
from tfmill.config.settings import Data
from tfmill.io import example_proto
from tfmill.modalities import power_sums, previews, thumbnails
from tfmill.modalities.image import image_codec
from tfmill.modalities.image.image_codec import Pixels
from tfmill.modalities.image.image_spec import BaseImageSpec, colour_name, file_facts
from tfmill.modalities.power_sums import PowerSums
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, Facts
from tfmill.store.records import Examples

_PREVIEW_SIDE = 192  # pixels


class ImagePair(NamedTuple):
    input: Pixels
    target: Pixels


@dataclass(frozen=True)
class ImagePairSpec(BaseImageSpec):
    """Images of any size, each with a target that covers it.

    Attributes:
        channels: Of the input.
        target_channels: Of the target.
        scale: How many times longer each side of the target is.
    """

    MODALITY: ClassVar = Lazy("tfmill.modalities.image.pair_modality:ImagePairModality")
    PREPROCESSING: ClassVar = Lazy("tfmill.modalities.image.image_preprocessing:ImagePairPreprocessing")
    SAMPLES_SHOWN: ClassVar = 6

    channels: int
    target_channels: int
    scale: int

    @classmethod
    def plan(cls, samples: list[Sample], data: Data, remembered: Self | None) -> Self:
        if data.image_size:
            raise InputError("Pairs are kept at their full size, so data.image_size does not apply to them.")
        pairs = list(map(_pair_of, samples))
        scales = Counter(filter(None, map(_scale_of, pairs)))
        if not scales:
            raise InputError(f"No target is a whole multiple of its input's size: the first has {_sizes(pairs[0])}.")
        if remembered:
            channels = remembered.channels
            target_channels = remembered.target_channels
        else:
            channels = 1 if all(image_codec.is_grey(pair.input) for pair in pairs) else 3
            target_channels = 1 if all(image_codec.is_grey(pair.target) for pair in pairs) else 3
        scale, _ = scales.most_common(1)[0]
        decoding = cls.decoding_fields(data, remembered)
        return cls(data.channels or channels, data.channels or target_channels, scale, **decoding)

    @property
    def input_channels(self) -> int:
        return self.channels

    def continues(self, samples: list[Sample]) -> bool:
        return any(_scale_of(_pair_of(sample)) == self.scale for sample in samples)

    def encode(self, sample: Sample) -> Encoded:
        pair = _pair_of(sample)
        if _scale_of(pair) != self.scale:
            raise Unreadable(f"it has {_sizes(pair)}, and the other targets are {self.scale} times their inputs' size")
        if pair.target.shape[0] * pair.target.shape[1] > limits.SERVED_PIXELS:  # a record holds both at full size
            raise Unreadable(f"it has {_sizes(pair)}, over the limit of {limits.SERVED_PIXELS:,} pixels for a pair")
        height, width = pair.input.shape[:2]
        halves = zip(pair, (self.channels, self.target_channels), strict=True)
        loses_colour = any(channels == 1 and not image_codec.is_grey(pixels) for pixels, channels in halves)
        return Encoded(
            {
                "image": image_codec.with_channels(pair.input, self.channels).tobytes(),
                "label": image_codec.with_channels(pair.target, self.target_channels).tobytes(),
                "height": height,
                "width": width,
                "channels": self.channels,
                "label_height": height * self.scale,
                "label_width": width * self.scale,
                "label_channels": self.target_channels,
            },
            {"height": height, "width": width, "format": sample.format, **sample.lost.flags(loses_colour)},
        )

    def pair(self, record: bytes) -> ImagePair:
        features = example_proto.parse(record)
        height = features["height"][0]
        width = features["width"][0]
        return ImagePair(
            np.frombuffer(features["image"][0], np.uint8).reshape(height, width, -1),
            np.frombuffer(features["label"][0], np.uint8).reshape(height * self.scale, width * self.scale, -1),
        )

    def values(self, record: bytes) -> Pixels:
        return self.pair(record).input

    def describe(self) -> str:
        text = f"{colour_name(self.channels)} to {colour_name(self.target_channels)}"
        return f"{text}, enlarged {self.scale} times" if self.scale > 1 else text

    def thumbnails(self, records: list[bytes]) -> thumbnails.Thumbnails:
        """Of the targets, since two noisy shots of one scene are the same example."""
        return thumbnails.of_images(self.pair(record).target for record in records)

    def power_sums(self, records: list[bytes]) -> PowerSums:
        """Over both halves and all channels."""
        sums = np.zeros((len(records), 3, 1), np.int64)
        for row, record in enumerate(records):
            for half in self.pair(record):
                sums[row] += power_sums.of_pixels(half.reshape(1, -1, 1))[0]
        return sums

    def preview(self, record: bytes) -> previews.Preview:
        return self.preview_of(*self.pair(record))

    def preview_of(self, input_image: Pixels, *outputs: Pixels) -> previews.Preview:
        """The middle of an input and of images of its target's size. Shrinking them would hide noise and blur."""
        side = _PREVIEW_SIDE // self.scale
        top, left = (max(0, (length - side) // 2) for length in input_image.shape[:2])
        middles = [input_image[top : top + side, left : left + side]]
        for output in outputs:
            middles.append(output[top * self.scale :, left * self.scale :][: side * self.scale, : side * self.scale])
        return previews.Preview([previews.image_url(middle, _PREVIEW_SIDE) for middle in middles])

    def facts(self, examples: Examples) -> Facts:
        return file_facts(examples, examples.column("width"), examples.column("height"))

    def has_near_duplicates(self) -> bool:
        return True

    def encodes_without_tensorflow(self, samples: list[Sample]) -> bool:
        return True


def _pair_of(sample: Sample) -> ImagePair:
    assert sample.target is not None
    return ImagePair(sample.values, sample.target)


def _scale_of(pair: ImagePair) -> int:
    """0 if the target's size is no whole multiple of the input's."""
    scale = pair.target.shape[0] // pair.input.shape[0]
    is_multiple = pair.target.shape[:2] == tuple(scale * side for side in pair.input.shape[:2])
    return int(scale) if is_multiple else 0


def _sizes(pair: ImagePair) -> str:
    input_size, target_size = (f"{half.shape[1]}x{half.shape[0]}" for half in pair)
    return f"an input of {input_size} and a target of {target_size}"
