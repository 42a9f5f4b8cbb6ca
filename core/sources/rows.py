"""Reads pictures that lie as raw rows of one size in a file, as in CIFAR's binaries and in arrays."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfmill.core.base import Unreadable, files
from tfmill.core.formats import pictures
from tfmill.core.sources.base import Item, Sample

RAW = "raw"  # the format of their samples


@dataclass(frozen=True)
class Rows:
    shape: tuple[int, ...]  # as stored
    dtype: str = "uint8"
    channels_first: bool = False
    white: float = 255  # the stored value that stands for full brightness

    @functools.cached_property
    def size(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        return self.sample(slices.read(item.file, item.offset, self.size), item.bits)

    @property
    def are_pixels(self) -> bool:
        """Whether the stored values need no change but their order."""
        channels = 1 if len(self.shape) == 2 else self.shape[0 if self.channels_first else 2]
        return self._are_bytes and channels in (1, 3)

    @property
    def _are_bytes(self) -> bool:
        return np.dtype(self.dtype) == np.uint8 and self.white == 255

    def pixels(self, items: Sequence[Item], slices: files.Slices) -> pictures.Pixels:
        """The values of all these items' samples, where the rows `are_pixels`."""
        return self._arranged(b"".join([slices.read(item.file, item.offset, self.size) for item in items]), len(items))

    def sample(self, raw: bytes, bits: int = 16) -> Sample:
        values = self._arranged(raw, 1)[0]
        pixels = self._eight_bits(values, bits)
        opaque = pictures.on_white(pixels) if pixels.shape[-1] in (2, 4) else pixels
        lost = pictures.Lost(True, int(values.max())) if self.white > 255 else pictures.Lost()
        return Sample(opaque, RAW, lost)

    def _arranged(self, raw: bytes, count: int) -> np.ndarray:
        """So many pictures, each with its channels last."""
        if len(raw) != count * self.size:
            raise Unreadable(f"it has {len(raw):,} bytes, and {count * self.size:,} were expected")
        values = np.frombuffer(raw, self.dtype).reshape(count, *self.shape)
        if len(self.shape) == 2:
            return values[..., None]
        if self.channels_first:
            planes, values = values, np.empty((count, *self.shape[1:], self.shape[0]), self.dtype)
            for channel in range(self.shape[0]):  # several times faster than a transposed copy
                values[..., channel] = planes[:, channel]
        return values

    def _eight_bits(self, values: np.ndarray, bits: int) -> pictures.Pixels:
        if self._are_bytes:
            return values
        if self.white == 65535 and (values.dtype.kind in "iu" or bits < 16):
            return pictures.narrowed(values.astype(np.uint16), bits)
        return pictures.from_unit_floats(values.astype(np.float32) / self.white)
