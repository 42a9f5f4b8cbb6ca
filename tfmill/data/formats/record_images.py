"""Reads the images in other programs' TFRecords: encoded, as raw bytes, or as lists of numbers."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfmill.base import InputError, Unreadable
from tfmill.data.formats.base import Data, Item, Sample
from tfmill.data.formats.record_features import first_present, is_encoded_image
from tfmill.data.formats.rows import RowReader
from tfmill.io import example_proto, files
from tfmill.io.example_proto import Features
from tfmill.modalities.image import image_codec
from tfmill.modalities.image.decoding import DEFAULT_DECODING, Decoding

_DIMENSION_NAMES = (("height", "rows"), ("width", "cols"), ("channels", "depth"))
_WHITE_BY_DTYPE = {"uint8": 255, "uint16": 65535}
_OWN_FEATURES = frozenset({"image", "height", "width", "channels", "source"})  # of the records that tfmill writes
_MAX_SCALE = 8  # of a super-resolution target


@dataclass(frozen=True)
class ImageFeature:
    """How to read the image in one feature. `image_feature` works it out."""

    keys: tuple[str, ...]  # the first of these that a record has counts
    raw: bool  # false for an encoded image, such as a PNG, which needs none of the following
    shape: tuple[int, ...] | None = None  # data.shape; without it, each record must state its own
    dtype: str | None = None  # data.dtype
    white: float = 255  # the float that stands for full brightness
    is_target: bool = False  # whose shape may be a multiple of the one stated

    def read(self, features: Features, decoding: Decoding = DEFAULT_DECODING) -> Sample:
        """Decodes the image in one record.

        Raises:
            Unreadable: If it is missing or damaged, or its shape or type is unknown.
        """
        if self.raw:
            raw, reader = self.raw_image(features)
            decoding = Decoding.restored(decoding)
            if features.keys() >= _OWN_FEATURES and features["channels"] == [len(decoding.bands)]:
                decoding = decoding._replace(bands=(), band_count=len(decoding.bands))  # they were picked already
            return reader.sample(raw, decoding)
        values = first_present(features, self.keys)
        encoded = values[0] if values and isinstance(values[0], bytes) else b""
        return Sample(*image_codec.decode(encoded, decoding))

    def raw_image(self, features: Features) -> tuple[bytes, RowReader]:
        """Returns a record's raw image, and the reader for its shape and type."""
        values = first_present(features, self.keys) or [b""]
        if isinstance(values[0], bytes):
            raw = values[0]
            dtype = self.dtype
        else:
            raw = np.array(values, np.float32).tobytes()
            dtype = "float32"
        shape = self._infer_shape(features, len(raw), dtype)
        if shape and not dtype and math.prod(shape) == len(raw):  # only one type is one byte wide
            dtype = "uint8"
        if not shape or not dtype:
            raise Unreadable(
                f"its {len(raw):,} raw bytes do not say what they are. Set data.shape, such as [32, 32, 3], "
                "and data.dtype: uint8, uint16, float32 or float64"
            )
        channels_first = _has_channels_first(shape)
        names_its_sides = not self.shape and bool(first_present(features, self._dimension_keys[2]))
        if channels_first and shape[0] > 4:
            if not names_its_sides and shape[0] != shape[1]:
                raise Unreadable(f"the shape {list(shape)} has no side of 1 to 4 channels")
            channels_first = False
        return raw, RowReader(shape, dtype, channels_first, _WHITE_BY_DTYPE.get(dtype, self.white))

    def _infer_shape(self, features: Features, byte_count: int, dtype: str | None) -> tuple[int, ...] | None:
        dimensions = self._stated_dimensions(features)
        value_size = np.dtype(dtype or "uint8").itemsize
        shape = self.shape or (dimensions if len(dimensions) == 3 else None)
        if shape is None and len(dimensions) == 2:
            channel_bytes = max(math.prod(dimensions), 1) * value_size
            if byte_count in (channel_bytes, 3 * channel_bytes):  # 2 or 4 bytes a pixel could be one wide channel
                shape = (*dimensions, byte_count // channel_bytes)
        if self.is_target and (shape or dimensions):
            max_scale = _MAX_SCALE if dtype else 1  # of an unknown type, 4 bytes could be one value or four
            return _scaled_shape(shape or dimensions, byte_count // value_size, max_scale)
        return shape

    @functools.cached_property
    def _dimension_keys(self) -> list[list[str]]:
        """What the features with the height, the width, the channels and the whole shape may be called."""
        key = self.keys[0]
        prefixes = [f"{key}_", f"{key}/", key[: key.rfind("/") + 1], "", "image/"]
        return [[prefix + name for prefix in prefixes for name in names] for names in (*_DIMENSION_NAMES, ("shape",))]

    def _stated_dimensions(self, features: Features) -> tuple[int, ...]:
        """Returns the height, the width and the channels, as far as the record states them."""
        height, width, channels, shape = (first_present(features, keys) for keys in self._dimension_keys)
        stated = tuple(values[0] for values in (height, width, channels) if values and isinstance(values[0], int))
        if not stated and len(shape) in (2, 3) and isinstance(shape[0], int):
            return tuple(shape)
        return stated if height and width else ()


@dataclass(frozen=True)
class RecordReader:
    """The `ItemReader` for items whose offset and length locate a record with an image, and perhaps a target image."""

    input: ImageFeature
    target: ImageFeature | None = None

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        features = example_proto.parse(slices.read(item.file, item.offset, item.length))
        return self.read(features, item.decoding)

    def read(self, features: Features, decoding: Decoding = DEFAULT_DECODING) -> Sample:
        """Decodes a record that has been parsed."""
        sample = self.input.read(features, decoding)
        if not self.target:
            return sample
        target = self.target.read(features, decoding)
        return sample._replace(target=target.values, lost=sample.lost.joined(target.lost))


def image_feature(
    probes: Sequence[Features], keys: tuple[str, ...], data: Data, shown: str, is_target: bool
) -> ImageFeature:
    """Works out how a feature stores its images.

    Args:
        probes: The first few records.
        keys: The feature's possible names.
        data: The recipe's `data` section, for data.shape and data.dtype.
        shown: What messages call the data.
        is_target: Whether the feature holds the targets of image pairs.

    Raises:
        InputError: If most of the probes hold raw images that cannot be read.
    """
    encoded_count = sum(is_encoded_image(first_present(features, keys)) for features in probes)
    if 2 * encoded_count >= len(probes):
        return ImageFeature(keys, raw=False)
    feature = ImageFeature(keys, raw=True, shape=data.shape, dtype=data.dtype, is_target=is_target)
    brightest = 0.0
    problems = []
    for features in probes:
        try:
            brightest = max(brightest, _brightest_value(feature, features))
        except Unreadable as problem:
            problems.append(problem)
    if 2 * len(problems) > len(probes):
        raise InputError(f"Cannot read {'a target' if is_target else 'an image'} in {shown}: {problems[0]}.")
    return replace(feature, white=255 if brightest > 16 else 1)


def _brightest_value(feature: ImageFeature, features: Features) -> float:
    raw, reader = feature.raw_image(features)
    if len(raw) != reader.size:
        raise Unreadable(f"it has {len(raw):,} bytes, and {list(reader.shape)} of {reader.dtype} takes {reader.size:,}")
    return float(np.frombuffer(raw, reader.dtype).max())


def _has_channels_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] > 4


def _scaled_shape(shape: tuple[int, ...], value_count: int, max_scale: int) -> tuple[int, ...]:
    """Returns the input's shape at the integer scale, and in grey or colour, that gives this many values."""
    scales = range(1, max_scale + 1)
    if _has_channels_first(shape):
        _, height, width = shape
        options = [(channels, height * scale, width * scale) for channels in (shape[0], 1, 3) for scale in scales]
    else:
        height, width = shape[:2]
        options = [(height * scale, width * scale, channels) for channels in (*shape[2:], 1, 3) for scale in scales]
    return next((option for option in options if math.prod(option) == value_count), shape)
