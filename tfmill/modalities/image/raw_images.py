"""Images as bare arrays of numbers, in any type, range and order of channels."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tfmill.base import InputError, Unreadable
from tfmill.modalities.image import rasters, value_ranges
from tfmill.modalities.image.decoding import DEFAULT_DECODING, Decoding
from tfmill.modalities.image.rasters import Alpha, Raster
from tfmill.modalities.sample import Sample

_CHUNK = 2**22
RAW = "raw"  # the format of their samples


@dataclass(frozen=True)
class RawImages:
    shape: tuple[int, ...]  # as stored
    dtype: str = "uint8"
    channels_first: bool = False
    white: float = 255  # the stored value that stands for full brightness

    @functools.cached_property
    def size(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def are_pixels(self) -> bool:
        """Whether the stored values need no change but their order."""
        channels = 1 if len(self.shape) == 2 else self.shape[0 if self.channels_first else 2]
        return self._are_bytes and channels in (1, 3)

    @property
    def _are_bytes(self) -> bool:
        return np.dtype(self.dtype) == np.uint8 and self.white == 255

    def sample(self, raw: bytes, decoding: Decoding = DEFAULT_DECODING) -> Sample:
        """Decodes one image. If it has just as many channels as `decoding.bands` picks from more, they are those."""
        decoding = Decoding.restored(decoding)
        values = self._typed(self._arranged(raw, 1)[0], decoding)
        channels = values.shape[-1]
        if channels == len(decoding.bands) < decoding.file_bands:
            decoding = decoding._replace(bands=(), band_count=channels)
        colours = {1: 1, 2: 1, 3: 3, 4: 3}.get(channels, 0)
        raster = Raster(values, colours, Alpha.MARKED if channels in (2, 4) else Alpha.NONE)
        pixels, lost = rasters.to_pixels(raster, decoding)
        return Sample(pixels, RAW, lost._replace(depth=lost.depth or self.white > 255))

    def _arranged(self, raw: bytes, count: int) -> np.ndarray:
        """So many images, each with its channels last."""
        if len(raw) != count * self.size:
            raise Unreadable(f"it has {len(raw):,} bytes, and {count * self.size:,} were expected")
        values = np.frombuffer(raw, self.dtype).reshape(count, *self.shape)
        if len(self.shape) == 2:
            return values[..., None]
        if self.channels_first:
            channels_last = np.empty((count, *self.shape[1:], self.shape[0]), self.dtype)
            for channel in range(self.shape[0]):  # several times faster than a transposed copy
                channels_last[..., channel] = values[:, channel]
            return channels_last
        return values

    def _typed(self, values: np.ndarray, decoding: Decoding) -> np.ndarray:
        """The values as a file would hold them: in 8 or 16 bits, unless a range is there to scale them."""
        if self._are_bytes:
            return values
        if decoding.value_ranges and not decoding.is_preview and values.dtype.kind != "b":
            return values
        if self.white == 65535 and (values.dtype.kind in "iu" or decoding.bits < 16 or decoding.is_preview):
            return values.astype(np.uint16)
        return value_ranges.from_unit_floats(values.astype(np.float32) / self.white)


def white_of(name: str, values: np.ndarray) -> float:
    """The value that stands for full brightness in these images."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {values.dtype}, and numbers were expected.")
    if values.dtype == np.uint8:
        return 255
    low, high, are_integers = _value_range(name, values)
    if low >= -0.002 and high <= 1.002 and values.dtype.kind in "bf":
        return 1
    if low >= 0 and high <= 255 and (are_integers or high > 32):
        return 255
    if low >= 0 and high <= 65535 and values.dtype.kind in "iu":
        return 65535
    advice = "Give them unnormalized: tfmill does the normalizing."
    raise InputError(f"{name} spans {low:g} to {high:g}, and images in 0..1 or 0..255 were expected. {advice}")


def _value_range(name: str, values: np.ndarray) -> tuple[float, float, bool]:
    """The lowest and highest value, and whether all are whole numbers. It holds one chunk in memory at a time."""
    low = math.inf
    high = -math.inf
    are_integers = True
    start = 0
    for chunk in chunks(values):
        is_finite = np.isfinite(chunk).reshape(len(chunk), -1).all(1)
        if not is_finite.all():
            raise InputError(f"{name} has NaN or infinity in image {start + is_finite.argmin()}.")
        low = min(low, float(chunk.min()))
        high = max(high, float(chunk.max()))
        are_integers = are_integers and (chunk.dtype.kind != "f" or bool((chunk == np.rint(chunk)).all()))
        start += len(chunk)
    return low, high, are_integers


def chunks(values: np.ndarray) -> Iterator[np.ndarray]:
    count = max(1, _CHUNK // max(1, math.prod(values.shape[1:])))
    return (np.asarray(values[start : start + count]) for start in range(0, len(values), count))
