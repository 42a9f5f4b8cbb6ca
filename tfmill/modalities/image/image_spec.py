"""How images are stored: as raw uint8 pixels, all at one size."""

import abc
import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from tfmill.base.registry import Lazy
from tfmill.config.settings import Data
from tfmill.io import example_proto
from tfmill.modalities import power_sums, previews, thumbnails
from tfmill.modalities.image import fitting, image_codec
from tfmill.modalities.image.decoding import LOSSES, Decoding
from tfmill.modalities.image.image_codec import Pixels
from tfmill.modalities.image.rasters import GREY_OR_COLOUR
from tfmill.modalities.image.raw_images import RAW
from tfmill.modalities.image.value_ranges import ValueRange, as_ranges
from tfmill.modalities.power_sums import PowerSums
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, Facts, InputSpec, tally
from tfmill.store.records import Examples

PREVIEW_SIDE = 320  # pixels
_LONGEST_SIDE = 224  # what pretrained models expect
_LONGEST_SIDE_IN_DETAIL = 512
_MOST_IMAGES_IN_DETAIL = 5000


@dataclass(frozen=True, kw_only=True)
class BaseImageSpec(InputSpec, abc.ABC):
    """What holds for images however they are stored. The fields are those of a `Decoding`."""

    FEATURE: ClassVar = "image"
    NOUN: ClassVar = "images"
    TAKES: ClassVar = "picture"
    FILE_INPUT: ClassVar = "image_bytes"
    SAMPLE_FILE: ClassVar = "image.jpg"
    SAMPLES_SHOWN: ClassVar = 16
    MISTAKES_SHOWN: ClassVar = 24
    LOSS_WARNINGS: ClassVar = LOSSES
    THUMBNAILS_SHOW_BRIGHTNESS: ClassVar = True

    bits: int = 16
    value_ranges: tuple[ValueRange, ...] = ()
    bands: tuple[int, ...] = ()
    page: int = 0
    legacy_tiffs: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "value_ranges", as_ranges(self.value_ranges))  # JSON gives lists

    @classmethod
    def decoding_fields(cls, data: Data, remembered: Self | None) -> dict[str, Any]:
        """These fields for a new spec, from settings that `image_decoding.choose` has completed."""
        return {
            "bits": data.bits or 16,
            "value_ranges": data.value_range,
            "bands": data.bands,
            "page": data.page or 0,
            "legacy_tiffs": remembered.legacy_tiffs if remembered else False,
        }

    @property
    @abc.abstractmethod
    def input_channels(self) -> int:
        """How many channels a stored input has."""

    @property
    def is_grey_or_colour(self) -> bool:
        """If not, the images have other bands, which no pretrained model takes and only a TIFF or an array holds."""
        return self.input_channels in GREY_OR_COLOUR

    @property
    def decoding(self) -> Decoding:
        """How a file becomes pixels, in conversion and for every prediction."""
        band_count = 0 if self.bands or self.is_grey_or_colour else self.input_channels
        return Decoding(self.bits, self.value_ranges, self.bands, band_count, self.page, self.legacy_tiffs)

    def decode_file(self, file: str) -> np.ndarray:
        return Sample(*image_codec.read(file, self.decoding)).content

    def is_one_input(self, shape: tuple[int, ...]) -> bool | None:
        if len(shape) != 3:
            return len(shape) <= 2
        if self.decoding.file_bands > 4:  # an array of three axes cannot be a batch of such images
            return True
        has_channels_last = shape[2] <= 4
        may_have_channels_first = shape[0] in (3, 4)
        return None if may_have_channels_first and not has_channels_last else has_channels_last

    def stores_like(self, other: InputSpec) -> bool:
        return isinstance(other, BaseImageSpec) and other.decoding == self.decoding and super().stores_like(other)


@dataclass(frozen=True)
class ImageSpec(BaseImageSpec):
    """Images that are brought to one size and one number of channels.

    Attributes:
        shape: Height, width and channels.
        fit: How an image of another aspect ratio gets that size: stretch, crop or pad.
    """

    MODALITY: ClassVar = Lazy("tfmill.modalities.image.image_modality:ImageModality")
    PREPROCESSING: ClassVar = Lazy("tfmill.modalities.image.image_preprocessing:ImagePreprocessing")

    shape: tuple[int, int, int]
    fit: str

    @classmethod
    def plan(cls, samples: list[Sample], data: Data, remembered: Self | None) -> Self:
        if remembered:
            size = remembered.shape[:2]
            channels = remembered.shape[2]
            fit = remembered.fit
        else:
            size = cls.usual_size(samples)
            channels = 1 if all(map(_is_grey, samples)) else 3
            fit = "stretch"
        height, width = data.image_size or size
        if samples[0].values.shape[-1] not in GREY_OR_COLOUR:
            channels = samples[0].values.shape[-1]
        elif data.channels:
            channels = data.channels
        elif data.bands and not (remembered and remembered.bands == data.bands):
            channels = len(data.bands)
        return cls((height, width, channels), data.fit or fit, **cls.decoding_fields(data, remembered))

    @property
    def input_channels(self) -> int:
        return self.shape[2]

    @classmethod
    def usual_size(cls, samples: list[Sample]) -> tuple[int, int]:
        """The height and width to store, where neither the recipe nor the served model has one."""
        return _shrunk_to(quantile_size(samples, 0.5), _LONGEST_SIDE)

    def in_detail(self, samples: list[Sample], count: int) -> Self:
        """Large enough for three images in four to lose nothing, so that a defect of a few pixels is kept."""
        size = quantile_size(samples, 0.75)
        if count > _MOST_IMAGES_IN_DETAIL or max(size) <= _LONGEST_SIDE or not self.is_grey_or_colour:
            return self
        return replace(self, shape=(*_shrunk_to(size, _LONGEST_SIDE_IN_DETAIL), self.shape[2]))

    def encode(self, sample: Sample) -> Encoded:
        height, width, channels = self.shape
        pixels = fitting.fit(sample.values, self.shape, self.fit)
        loses_colour = channels == 1 and not image_codec.is_grey(sample.values)
        return Encoded(
            {"image": pixels.tobytes(), "height": height, "width": width, "channels": channels},
            {
                "source_height": sample.values.shape[0],
                "source_width": sample.values.shape[1],
                "format": sample.format,
                **sample.lost.flags(loses_colour),
            },
            fitting.frame(sample.values.shape[:2], self.shape, self.fit),
        )

    def values(self, record: bytes) -> Pixels:
        return np.frombuffer(example_proto.bytes_feature(record, "image"), np.uint8).reshape(self.shape)

    def describe(self) -> str:
        height, width, channels = self.shape
        return f"{width}x{height} {colour_name(channels)}"

    def thumbnails(self, records: list[bytes]) -> thumbnails.Thumbnails:
        return thumbnails.of_images(image_codec.viewable(self.values(record)) for record in records)

    def power_sums(self, records: list[bytes]) -> PowerSums:
        pixels = np.stack([self.values(record) for record in records])
        return power_sums.of_pixels(pixels.reshape(len(records), -1, self.shape[2]))

    def preview(self, record: bytes) -> previews.Preview:
        return previews.Preview([previews.image_url(self.values(record), PREVIEW_SIDE)])

    def facts(self, examples: Examples) -> Facts:
        return file_facts(examples, examples.column("source_width"), examples.column("source_height"))

    def settings(self) -> dict[str, object]:
        channels = {"data.channels": self.shape[2]} if self.is_grey_or_colour else {}
        return {"data.image_size": self.shape[:2], **channels, "data.fit": self.fit}

    def record_bytes(self, sample: Sample) -> int:
        return math.prod(self.shape)

    def encodes_without_tensorflow(self, samples: list[Sample]) -> bool:
        return True

    def stores_verbatim(self, sample: Sample) -> bool:
        return sample.values.shape == self.shape and not self.bands

    def has_near_duplicates(self) -> bool:
        return min(self.shape[:2]) >= 16


def quantile_size(samples: list[Sample], quantile: float) -> list[int]:
    """That quantile of the samples' heights, and of their widths."""
    sizes = [sample.values.shape[:2] for sample in samples]
    return list(np.quantile(sizes, quantile, axis=0, method="lower").tolist())


def colour_name(channels: int) -> str:
    return {1: "grey", 3: "colour"}.get(channels, f"with {channels} bands")


def file_facts(examples: Examples, widths: np.ndarray, heights: np.ndarray) -> Facts:
    sizes = (f"{width}x{height}" for width, height in zip(widths.tolist(), heights.tolist(), strict=True))
    return {"sizes": tally(sizes), "formats": tally(examples.column("format"))}


def _shrunk_to(size: list[int], longest_side: int) -> tuple[int, int]:
    factor = min(1, longest_side / max(size))
    height, width = (max(1, round(side * factor)) for side in size)
    return height, width


def _is_grey(sample: Sample) -> bool:
    """Raw arrays state their channels. Files of grey images are often saved with three."""
    return sample.values.shape[-1] == 1 or (sample.format != RAW and image_codec.is_grey(sample.values))
