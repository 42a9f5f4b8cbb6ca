"""Reads the images in other people's records: encoded, as raw bytes, or as lists of numbers."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfmill.base import InputError, Unreadable
from tfmill.data.formats.base import Data, Item, Sample
from tfmill.data.formats.record_features import first, is_encoded
from tfmill.data.formats.rows import Rows
from tfmill.io import example_proto, files
from tfmill.io.example_proto import Features
from tfmill.modalities.image import image_codec

_SIDES = (("height", "rows"), ("width", "cols"), ("channels", "depth"))
_LARGEST_SCALE = 8


@dataclass(frozen=True)
class Picture:
    """One feature's."""

    keys: tuple[str, ...]
    raw: bool
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    white: float = 255
    is_target: bool = False  # whose shape may be a multiple of the one stated

    def read(self, features: Features, bits: int = 16) -> Sample:
        if not self.raw:
            encoded = first(features, self.keys)
            return Sample(*image_codec.decode(encoded[0] if encoded and isinstance(encoded[0], bytes) else b"", bits))
        raw, rows = self.layout(features)
        return rows.sample(raw, bits)

    def layout(self, features: Features) -> tuple[bytes, Rows]:
        values = first(features, self.keys) or [b""]
        listed = not isinstance(values[0], bytes)
        raw = np.array(values, np.float32).tobytes() if listed else values[0]
        dtype = "float32" if listed else self.dtype
        sides = self._sides(features)
        shape = self.shape or (tuple(sides) if len(sides) == 3 else None)
        if shape is None and len(sides) == 2:
            pixels = max(sides[0] * sides[1], 1) * np.dtype(dtype or "uint8").itemsize
            if len(raw) in (pixels, 3 * pixels):  # 2 or 4 bytes a pixel could be one wide channel
                shape = (*sides, len(raw) // pixels)
        if self.is_target and (stated := shape or tuple(sides)):  # of unknown type, 4 bytes could be one value or four
            shape = _enlarged(stated, len(raw) // np.dtype(dtype or "uint8").itemsize, _LARGEST_SCALE if dtype else 1)
        if shape and not dtype and math.prod(shape) == len(raw):  # only one type is one byte wide
            dtype = "uint8"
        if not shape or not dtype:
            raise Unreadable(
                f"its {len(raw):,} raw bytes do not say what they are. Set data.shape, such as [32, 32, 3], "
                "and data.dtype: uint8, uint16, float32 or float64"
            )
        is_planar = len(shape) == 3 and shape[2] > 4
        if is_planar and shape[0] > 4:
            raise Unreadable(f"the shape {list(shape)} has no side of 1 to 4 channels")
        return raw, Rows(shape, dtype, is_planar, {"uint8": 255, "uint16": 65535}.get(dtype, self.white))

    @functools.cached_property
    def _size_keys(self) -> list[list[str]]:
        """What the features with its three sides, and with its whole shape, may be called."""
        own = self.keys[0]
        starts = [f"{own}_", f"{own}/", own[: own.rfind("/") + 1], "", "image/"]
        return [[start + name for start in starts for name in names] for names in (*_SIDES, ("shape",))]

    def _sides(self, features: Features) -> list[int]:
        """Height, width and channels, as far as the record states them."""
        *found, shape = (first(features, keys) for keys in self._size_keys)
        stated = [one[0] for one in found if one and isinstance(one[0], int)]
        if len(shape) in (2, 3) and isinstance(shape[0], int) and not stated:
            return shape
        return stated if all(found[:2]) else []


@dataclass(frozen=True)
class Reader:
    input: Picture
    target: Picture | None = None

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        return self.read(example_proto.parse(slices.read(item.file, item.offset, item.length)), item.bits)

    def read(self, features: Features, bits: int = 16) -> Sample:
        given = self.input.read(features, bits)
        if not self.target:
            return given
        target = self.target.read(features, bits)
        return given._replace(target=target.values, lost=given.lost.joined(target.lost))


def picture(probes: Sequence[Features], keys: tuple[str, ...], data: Data, shown: str, is_target: bool) -> Picture:
    """How to read this feature, going by the first records."""
    if 2 * sum(is_encoded(first(features, keys)) for features in probes) >= len(probes):
        return Picture(keys, raw=False)
    found, brightest, problems = Picture(keys, True, data.shape, data.dtype, is_target=is_target), 0.0, []
    for features in probes:
        try:
            raw, rows = found.layout(features)
            if len(raw) != rows.size:
                raise Unreadable(
                    f"it has {len(raw):,} bytes, and {list(rows.shape)} of {rows.dtype} takes {rows.size:,}"
                )
            brightest = max(brightest, float(np.frombuffer(raw, rows.dtype).max()))
        except Unreadable as problem:
            problems.append(problem)
    if 2 * len(problems) > len(probes):
        raise InputError(f"Cannot read {'a target' if is_target else 'an image'} in {shown}: {problems[0]}.")
    return replace(found, white=255 if brightest > 16 else 1)


def _enlarged(shape: tuple[int, ...], count: int, most: int) -> tuple[int, ...]:
    """The input's shape at the whole scale, and in the grey or colour, that gives this many values."""
    scales = range(1, most + 1)
    if len(shape) == 3 and shape[2] > 4:
        options = [(channels, shape[1] * n, shape[2] * n) for channels in (shape[0], 1, 3) for n in scales]
    else:
        options = [(shape[0] * n, shape[1] * n, channels) for channels in (*shape[2:], 1, 3) for n in scales]
    return next((option for option in options if math.prod(option) == count), shape)
