"""From an image's values as they are stored, of any type and with any number of bands, to 8-bit pixels."""

import enum
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfmill.base import Unreadable, counted, limits, threads
from tfmill.modalities.image import range_choice, strips, value_ranges
from tfmill.modalities.image.decoding import Decoding, Lost

Pixels = NDArray[np.uint8]  # height x width x channels
GREY_OR_COLOUR = (1, 3)  # channels; any other number of them are bands

_MOST_PIXEL_BYTES = 8  # those of 16-bit RGBA, for which the limit on pixels was set
_UPRIGHT: dict[int, Callable[[np.ndarray], np.ndarray]] = {  # by EXIF orientation
    2: lambda values: values[:, ::-1],
    3: lambda values: values[::-1, ::-1],
    4: lambda values: values[::-1],
    5: lambda values: values.swapaxes(0, 1),
    6: lambda values: values.swapaxes(0, 1)[:, ::-1],
    7: lambda values: values.swapaxes(0, 1)[::-1, ::-1],
    8: lambda values: values.swapaxes(0, 1)[::-1],
}


class Alpha(enum.Enum):
    """What a file says of its last band."""

    NONE = enum.auto()
    CERTAIN = enum.auto()  # the format has no other use for it
    MARKED = enum.auto()  # many programs mark any fourth band as alpha, such as an infrared one
    PREMULTIPLIED = enum.auto()  # marked, and the colours have been multiplied by it


class Raster(NamedTuple):
    """An upright image with its values as they are stored.

    Attributes:
        values: Height x width x bands.
        colours: 3 if the first bands are red, green and blue, 1 if the first is grey, and 0 if none is special.
        alpha: What the file says of its last band.
        no_data: The value that stands for a missing one, if the file names it.
    """

    values: np.ndarray
    colours: int
    alpha: Alpha = Alpha.NONE
    no_data: float | None = None


def check_size_and_reserve_memory(width: int, height: int, pixel_bytes: int = 1) -> None:
    """Waits until there is memory to decode an image. Raises `Unreadable` if it is past a limit."""
    weight = max(1, pixel_bytes / _MOST_PIXEL_BYTES)
    most_pixels = int(limits.PIXELS_PER_IMAGE / weight)
    if width * height > most_pixels:
        with_bands = f" of {pixel_bytes:,} bytes" if weight > 1 else ""
        raise Unreadable(f"{width}x{height} is over the limit of {most_pixels:,} pixels{with_bands}")
    if max(width, height) > limits.IMAGE_FILE_SIDE:
        raise Unreadable(f"{width}x{height} is over the limit of {limits.IMAGE_FILE_SIDE:,} pixels on a side")
    threads.DECODING_BUDGET.claim(int(width * height * weight))


def upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """Returns a view of an image that is turned as its EXIF orientation says."""
    return _UPRIGHT[orientation](values) if orientation in _UPRIGHT else values


def to_pixels(raster: Raster, decoding: Decoding, keep_alpha: bool = False) -> tuple[Pixels, Lost]:
    """Picks the bands, scales them to 8 bits, and composites a transparent image on white.

    Raises:
        Unreadable: The image lacks the bands that `decoding` asks for, or has values that it cannot scale.
    """
    values = raster.values
    has_alpha = not (decoding.bands or decoding.band_count) and _has_transparency(raster, decoding)
    bands = _used_bands(raster, decoding, has_alpha)
    band_count = values.shape[-1] - has_alpha
    is_deep = values.dtype != np.uint8
    is_stack = band_count not in GREY_OR_COLOUR or len(bands) < band_count
    lost = Lost(is_deep, band_count=band_count if is_stack and not (decoding.bands or decoding.band_count) else 0)
    if decoding.file_bands or (is_deep and decoding.value_ranges):
        lost = lost._replace(stored=values)
    if not is_deep and bands == list(range(values.shape[-1])) and not decoding.is_preview:
        return np.ascontiguousarray(values), lost

    if decoding.is_preview:
        if is_deep:
            is_colour = raster.colours == 3 and bands == [0, 1, 2]
            measured = values if len(bands) == values.shape[-1] else values[..., bands]
            lost = lost._replace(usages=(value_ranges.measure(measured, is_colour, raster.no_data),))
            bits, ranges = range_choice.choose(lost.usages)
            decoding = decoding._replace(bits=bits, value_ranges=ranges)
        keep_alpha = False
    clipped_strips = []

    def eight_bit_strip(rows: slice) -> Pixels:
        pixels, is_clipped = _eight_bits(values[rows][..., bands], decoding, raster.no_data)
        clipped_strips.append(is_clipped)
        if not has_alpha:
            return viewable(pixels) if decoding.is_preview else pixels
        with_alpha = _with_alpha(pixels, values[rows, :, -1:], raster)
        return with_alpha if keep_alpha else on_white(with_alpha)

    pixels = np.ascontiguousarray(strips.joined(eight_bit_strip, values.shape))
    return pixels, lost._replace(highlights=any(clipped_strips))


def _used_bands(raster: Raster, decoding: Decoding, has_alpha: bool) -> list[int]:
    """Their indices, without that of transparency."""
    count = raster.values.shape[-1] - has_alpha
    has = f"it has {counted(count, 'bands')}"
    if decoding.bands:
        if count == 1 and max(decoding.bands) <= 3:  # grey is red, green and blue at once
            return [0] * len(decoding.bands)
        if max(decoding.bands) > count:
            raise Unreadable(f"{has}, and data.bands asks for band {max(decoding.bands)}")
        return [band - 1 for band in decoding.bands]
    if decoding.band_count and count != decoding.band_count:
        raise Unreadable(f"{has}, and {decoding.band_count} were expected")
    if decoding.band_count or decoding.is_preview or count in GREY_OR_COLOUR:
        return list(range(count))
    if not raster.colours:
        raise Unreadable(f"{has}, and a grey or colour image was expected; data.bands chooses bands to train on")
    return list(range(raster.colours))


def _has_transparency(raster: Raster, decoding: Decoding) -> bool:
    """Whether the last band is transparency: mostly opaque or clear, which a measurement such as infrared is not."""
    if raster.alpha == Alpha.NONE or raster.values.shape[-1] - 1 not in GREY_OR_COLOUR:
        return False
    if raster.alpha == Alpha.CERTAIN or decoding.legacy_tiffs:
        return True
    band = raster.values[..., -1]
    if raster.alpha == Alpha.PREMULTIPLIED and (raster.values <= band[..., None]).all():
        return True
    peak = band.max()
    if peak not in (0, 255, _opaque_value(band.dtype)):  # GDAL's masks are 255 in any type
        return False
    return bool(2 * np.count_nonzero((band == 0) | (band == peak)) >= band.size)


def _opaque_value(dtype: np.dtype[np.generic]) -> int:
    return 1 if dtype.kind == "f" else int(np.iinfo(dtype.name).max)


def _with_alpha(pixels: Pixels, stored_alpha: np.ndarray, raster: Raster) -> Pixels:
    if raster.alpha != Alpha.CERTAIN and stored_alpha.max() == 255:
        alpha = stored_alpha.astype(np.uint8)
    elif stored_alpha.dtype == np.uint16:
        alpha = value_ranges.narrowed(stored_alpha, 16)
    else:
        alpha = value_ranges.scaled(stored_alpha, ((0, _opaque_value(stored_alpha.dtype)),))
    if raster.alpha == Alpha.PREMULTIPLIED:
        pixels = np.minimum(pixels.astype(np.uint16) * 255 // np.maximum(alpha, 1), 255).astype(np.uint8)
    return np.dstack([pixels, alpha])


def _eight_bits(values: np.ndarray, decoding: Decoding, no_data: float | None) -> tuple[Pixels, bool]:
    """Also returns whether any value was clipped."""
    if values.dtype == np.uint8:
        return values, False
    if decoding.value_ranges:
        pixels = value_ranges.scaled(values, decoding.value_ranges, no_data)
        return pixels, value_ranges.exceeds(values, decoding.value_ranges, no_data)
    if values.dtype == np.uint16:
        return value_ranges.narrowed(values, decoding.bits), int(values.max()) >= 2**decoding.bits
    if values.dtype.kind == "f":
        return value_ranges.from_unit_floats(values), False
    raise Unreadable(f"pixels of the type {values.dtype} have no agreed range; data.value_range gives one to train on")


def on_white(pixels: np.ndarray) -> Pixels:
    """Removes the last channel, alpha, by compositing the image on white."""
    colour = pixels[..., :-1].astype(np.uint16)
    alpha = pixels[..., -1:].astype(np.uint16)
    return np.asarray((colour * alpha + 255 * (255 - alpha) + 127) // 255, np.uint8)


def viewable(pixels: Pixels) -> Pixels:
    """Returns a grey or colour image as it is, and any other in false colour: the mean of each third of its bands."""
    count = pixels.shape[-1]
    if count in GREY_OR_COLOUR:
        return pixels
    thirds = np.array_split(np.arange(count), 3) if count > 3 else [np.array([0]), np.array([1]), np.array([1])]
    means = [pixels[..., third].sum(-1, np.uint32) // len(third) for third in thirds]
    return np.stack(means, -1).astype(np.uint8)
