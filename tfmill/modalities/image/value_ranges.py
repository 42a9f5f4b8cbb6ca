"""Scales values of more than 8 bits to 8, and measures which values an image uses. `range_choice` picks the range."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfmill.base import Unreadable, limits
from tfmill.modalities.image import strips

# Ascending values that are spread evenly from black to white, with linear steps between them. Most are (low, high).
ValueRange = tuple[float, ...]

_BULK = (0.1, 0.9)  # quantiles
_BULK_PIXELS = 2**14  # of an image, from which they are estimated
_SENTINEL = 1e30  # floats of this size stand for a missing value
_UNIT_TOLERANCE = 0.002


class Usage(NamedTuple):
    """The values that one image uses. Each array is bands x 2, for the low end and the high end, or NaN for none.

    Attributes:
        extremes: Of single pixels, which may be faults of the sensor.
        solid: The extremes without single pixels and thin lines that lie far from all blocks of 2x2 pixels.
        bulk: The ends of most of the values, without zeros, which often fill the area outside a scene.
        dtype: The values' type, by NumPy's name.
        is_colour: Whether the bands are red, green and blue, and differ.
        has_gaps: Whether it holds floats of which some are missing, such as NaN.
    """

    extremes: NDArray[np.float64]
    solid: NDArray[np.float64]
    bulk: NDArray[np.float64]
    dtype: str
    is_colour: bool
    has_gaps: bool


def as_ranges(setting: Sequence[Any] | None) -> tuple[ValueRange, ...]:
    """Returns the ranges in a value of `data.value_range`, which is one range or a list of them."""
    if not setting:
        return ()
    return tuple(map(tuple, setting)) if isinstance(setting[0], Sequence) else (tuple(setting),)


def measure(values: np.ndarray, is_colour: bool, no_data: float | None = None) -> Usage:
    """Measures an image of height x width x bands. Missing and saturated values do not count."""
    extremes = []
    solid = []
    is_grey = True
    has_gaps = False
    for rows in strips.of(values.shape):
        strip = _readings(values[rows], no_data)
        extremes.append(_ends(strip, strip))
        solid.append(_solid_ends(strip))
        is_grey = is_grey and bool((values[rows] == values[rows, :, :1]).all())
        has_gaps = has_gaps or (values.dtype.kind == "f" and bool(np.isnan(strip).any()))

    step = math.ceil(math.sqrt(values.shape[0] * values.shape[1] / _BULK_PIXELS))
    some = _readings(values[::step, ::step], no_data).reshape(-1, values.shape[-1])
    bulk = [_bulk_of(band) for band in some.T]
    has_colours = is_colour and not is_grey
    return Usage(_joined(extremes), _joined(solid), np.array(bulk), values.dtype.name, has_colours, has_gaps)


def _readings(values: np.ndarray, no_data: float | None) -> np.ndarray:
    """The values as floats, with NaN for those that are no measurement."""
    floats = values.astype(np.float64)
    is_reading = np.abs(floats) < _SENTINEL
    if values.dtype.kind in "iu":
        is_reading &= values != np.iinfo(values.dtype).max
    if values.dtype.kind == "i":
        is_reading &= values != np.iinfo(values.dtype).min
    if no_data is not None:
        is_reading &= values != no_data
    floats[~is_reading] = np.nan
    return floats


def _solid_ends(values: np.ndarray) -> np.ndarray:
    low, high = _ends(_over_blocks(np.maximum, values), _over_blocks(np.minimum, values)).T
    reach = 2 * np.abs(high - low)  # which takes in the tails of noise
    near = np.where((values >= low - reach) & (values <= high + reach), values, np.nan)
    return _ends(near, near)


def _over_blocks(pick: np.ufunc, values: np.ndarray) -> np.ndarray:
    """The larger or smaller value of each block of 2x2 pixels."""
    of_rows = pick(values[1:], values[:-1])
    return np.asarray(pick(of_rows[:, 1:], of_rows[:, :-1]))


def _ends(for_low: np.ndarray, for_high: np.ndarray) -> np.ndarray:
    low = np.fmin.reduce(for_low, (0, 1), initial=np.nan)
    high = np.fmax.reduce(for_high, (0, 1), initial=np.nan)
    return np.stack([low, high], -1)


def _joined(ends_of_strips: list[np.ndarray]) -> np.ndarray:
    ends = np.array(ends_of_strips)[None]
    return _ends(ends[..., 0], ends[..., 1])


def _bulk_of(band: np.ndarray) -> np.ndarray:
    readings = band[np.abs(band) > 0]
    return np.quantile(readings, _BULK, method="nearest") if readings.size else np.full(2, np.nan)


def scaled(values: np.ndarray, ranges: tuple[ValueRange, ...], no_data: float | None = None) -> NDArray[np.uint8]:
    """Scales values with their bands last, by one range or by one for each band. Missing values become black.

    Raises:
        Unreadable: There are several ranges, and not as many bands.
    """
    band_count = values.shape[-1]
    if len(ranges) not in (1, band_count):
        raise Unreadable(f"there is a range of values for each of {len(ranges)} bands, and it has {band_count}")
    pixels = np.empty(values.shape, np.uint8)
    for band in range(band_count):
        value_range = ranges[band % len(ranges)]
        plane = values[..., band]
        pixels[..., band] = table(value_range)[plane] if plane.dtype == np.uint16 else _levels(plane, value_range)
    if no_data is not None:
        pixels[values == no_data] = 0
    return pixels


@functools.lru_cache(maxsize=512)
def table(value_range: ValueRange) -> NDArray[np.uint8]:
    """Returns the level of each 16-bit value. A served model holds the same table."""
    return _levels(np.arange(2**16), value_range)


def _levels(values: np.ndarray, value_range: ValueRange) -> NDArray[np.uint8]:
    levels = np.interp(values, value_range, np.linspace(0, 255, len(value_range)))
    return np.asarray(np.rint(np.nan_to_num(levels)), np.uint8)


def exceeds(values: np.ndarray, ranges: tuple[ValueRange, ...], no_data: float | None = None) -> bool:
    """Returns whether `scaled` clips any value, other than a zero or a missing one."""
    low, high = np.array([(value_range[0], value_range[-1]) for value_range in ranges]).T
    outside = values[(values < low) | (values > high)]
    return bool(((outside != 0) & (outside != no_data) & (np.abs(outside) < np.float64(_SENTINEL))).any())


def bits_for(peak: float) -> int:
    """Returns the smallest of the usual bit depths that holds the value `peak`."""
    return next((bits for bits in limits.BIT_DEPTHS if peak < 2**bits), limits.BIT_DEPTHS[-1])


def narrowed(wide: np.ndarray, bits: int) -> NDArray[np.uint8]:
    """Reduces 16-bit values to the highest 8 of the `bits` in use. Larger values become white."""
    return np.asarray(np.minimum(wide >> (bits - 8), 255), np.uint8)


def are_unit_floats(low: float, high: float) -> bool:
    """Returns whether floats from `low` to `high` lie in 0..1, but for rounding."""
    return low >= -_UNIT_TOLERANCE and high <= 1 + _UNIT_TOLERANCE


def from_unit_floats(values: np.ndarray) -> NDArray[np.uint8]:
    """Scales floats in 0..1 to 8 bits.

    Raises:
        Unreadable: A value is out of that range, or is not finite.
    """
    if not np.isfinite(values).all():
        raise Unreadable("it holds NaN or infinity")
    if not are_unit_floats(values.min(), values.max()):
        raise Unreadable(f"floats must lie in 0..1, and these span {values.min():g}..{values.max():g}")
    return np.asarray(np.rint(values.clip(0, 1) * 255.0), np.uint8)
