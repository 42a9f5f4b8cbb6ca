"""Chooses how a data set's values of more than 8 bits are scaled to 8, from what a sample of its images uses."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfmill.modalities.image import value_ranges
from tfmill.modalities.image.value_ranges import Usage, ValueRange

_TYPICAL = 0.95  # the bulk of this fraction of the images lies within that of the data set, at each end
_COMMON = 0.1  # of the images; outlying single pixels in fewer are faults
_LONGEST_TAIL = 2  # times the bulk's width; a longer one is compressed
_MARGIN = 0.1  # of a range, at each end, for images outside the sample and so that a clipped pixel stands out

# Of 256 levels, how many the plain rule must leave for it to be kept.
_ENOUGH_LEVELS = 100
_ENOUGH_BULK_LEVELS = 32
_ENOUGH_PHOTO_LEVELS = 8  # a bright colour photo looks as it was meant to, however little contrast it has


class Scaling(NamedTuple):
    """The part of a `Decoding` that scales values."""

    bits: int = 16
    value_ranges: tuple[ValueRange, ...] = ()

    def notes(self) -> list[str]:
        """What to tell the user, if this was chosen for them."""
        if len(self.value_ranges) > 1:
            return ["Each band is scaled to 8 bits by the range that it uses; `tfmill init` writes the ranges out."]
        if self.value_ranges:
            return [f"Images of more than 8 bits are scaled from black to white by {self.setting()}."]
        if self.bits < 16:
            return [f"16-bit images are taken to use {self.bits} bits: {2**self.bits - 1:,} is white."]
        return []

    def setting(self) -> str:
        """The recipe's key and value that ask for it."""
        if not self.value_ranges:
            return f"data.bits={self.bits}"
        lists = ["[" + ",".join(f"{knot:.12g}" for knot in value_range) + "]" for value_range in self.value_ranges]
        return f"data.value_range={lists[0]}" if len(lists) == 1 else f"data.value_range=[{','.join(lists)}]"


class _Extent(NamedTuple):
    """What a data set uses of one band, or of all its colours."""

    low: float
    bulk_low: float
    bulk_high: float
    high: float


def choose(usages: Sequence[Usage], prefers_plain: bool = False) -> Scaling:
    """Returns one scaling for all images, so that a dark image stays darker than a bright one.

    The plain rule, which takes the highest 8 of the bits in use and floats from 0..1, is kept where it resolves the
    data well. Otherwise each band is stretched over the values that it uses. Red, green and blue share one range.

    Args:
        usages: Those of the sampled images that have more than 8 bits. There is at least one.
        prefers_plain: Whether to keep the plain rule wherever it can read them, so that they match 8-bit images.
    """
    is_colour = any(usage.is_colour for usage in usages)
    is_shared = is_colour or len({len(usage.bulk) for usage in usages}) > 1
    bands = [slice(None)] if is_shared else [slice(band, band + 1) for band in range(len(usages[0].bulk))]
    extents = [_extent(usages, band) for band in bands]
    plain = _plain(usages, extents)
    if plain:
        level = 2 ** (plain.bits - 8) if any(usage.dtype == "uint16" for usage in usages) else 1 / 255
        is_lossless = level == 1
        if prefers_plain or is_lossless or all(_is_resolved(extent, level, is_colour) for extent in extents):
            return plain
    ranges = tuple(map(_stretched, extents))
    return Scaling(value_ranges=ranges[:1] if len(set(ranges)) == 1 else ranges)


def warnings_about_kept(kept: Scaling, usages: Sequence[Usage]) -> list[str]:
    """Returns a warning if the scaling of a served model or of earlier spans flattens these images."""
    suited = choose(usages)
    if 4 * _bulk_levels(kept, usages) >= _bulk_levels(suited, usages):
        return []
    problem = f"The model or the spans before took {kept.setting()}, under which these images have little contrast."
    return [f"{problem} To change that, set {suited.setting()}."]


def _bulk_levels(scaling: Scaling, usages: Sequence[Usage]) -> float:
    """How many levels most of the first band's values are spread over."""
    extent = _extent(usages, slice(1))
    white = 1 if usages[0].dtype.startswith("float") else 2**scaling.bits
    knots = scaling.value_ranges[0] if scaling.value_ranges else (0, white)
    low, high = np.interp([extent.bulk_low, extent.bulk_high], knots, np.linspace(0, 255, len(knots)))
    return float(high - low)


def _extent(usages: Sequence[Usage], band: slice) -> _Extent:
    extremes = np.concatenate([usage.extremes[band] for usage in usages])
    solid = np.concatenate([usage.solid[band] for usage in usages])
    bulk = np.concatenate([usage.bulk[band] for usage in usages])
    if np.isnan(extremes).all():
        return _Extent(0, 0, 0, 0)
    typical = _typical_bulk(bulk)
    signal = np.concatenate([solid, typical[None]])
    if not np.fmax.reduce(signal[:, 1]) > np.fmin.reduce(signal[:, 0]):  # single pixels are all that there is to see
        signal = extremes
    width = np.nanmax(signal) - np.nanmin(signal)
    low = -_upper_end(-extremes[:, 0], -signal[:, 0], width)
    high = _upper_end(extremes[:, 1], signal[:, 1], width)
    bulk_low, bulk_high = typical.tolist()
    return _Extent(low, bulk_low, bulk_high, high) if bulk_low < bulk_high else _Extent(low, low, high, high)


def _typical_bulk(bulks: np.ndarray) -> np.ndarray:
    known = bulks[~np.isnan(bulks[:, 0])]
    if not len(known):
        return np.full(2, np.nan)
    low = np.quantile(known[:, 0], 1 - _TYPICAL, method="lower")
    high = np.quantile(known[:, 1], _TYPICAL, method="higher")
    return np.array([low, high])


def _upper_end(peaks: np.ndarray, solid_peaks: np.ndarray, width: float) -> float:
    """The highest value that is signal. A hot pixel is not: it lies far above all objects, rarely or at one value."""
    end = np.nanmax(solid_peaks)
    outliers = peaks[peaks > end + width]
    are_signal = len(outliers) >= max(3, _COMMON * len(peaks)) and np.ptp(outliers) > width
    return float(outliers.max() if are_signal else peaks[peaks <= end + width].max(initial=end))


def _plain(usages: Sequence[Usage], extents: list[_Extent]) -> Scaling | None:
    """The plain rule, if it can read these images."""
    others = [usage for usage in usages if usage.dtype != "uint16"]
    if not all(map(_has_unit_floats, others)):
        return None
    peak = max(extent.high for extent in extents)
    has_integers = len(others) < len(usages)
    return Scaling(value_ranges.bits_for(peak)) if has_integers and peak else Scaling()


def _has_unit_floats(usage: Usage) -> bool:
    is_whole = usage.dtype.startswith("float") and not usage.has_gaps
    return is_whole and value_ranges.are_unit_floats(usage.extremes.min(), usage.extremes.max())


def _is_resolved(extent: _Extent, level: float, is_colour: bool) -> bool:
    """Whether steps of `level` keep enough of it."""
    bulk_levels = (extent.bulk_high - extent.bulk_low) / level
    levels = (extent.high - extent.low) / level
    if is_colour and extent.bulk_low / level >= _ENOUGH_LEVELS and levels >= _ENOUGH_PHOTO_LEVELS:
        return bulk_levels >= _ENOUGH_PHOTO_LEVELS / 2
    return levels == 0 or (levels >= _ENOUGH_LEVELS and bulk_levels >= _ENOUGH_BULK_LEVELS)


def _stretched(extent: _Extent) -> ValueRange:
    """From the low end to the high one. Where small objects lie far from the bulk, a knee gives both their levels."""
    low, bulk_low, bulk_high, high = extent
    if low == high:
        return (min(0, low), max(1, high))
    width = bulk_high - bulk_low
    knots = [low, high]
    if bulk_low - low > _LONGEST_TAIL * width:
        knots.insert(-1, bulk_low - width / 2)
    if high - bulk_high > _LONGEST_TAIL * width:
        knots.insert(-1, bulk_high + width / 2)

    steps = np.diff(knots)
    knots[0] = max(low - _MARGIN * steps[0], 0 if low >= 0 else -math.inf)
    knots[-1] = high + _MARGIN * steps[-1]
    digits = 1 - math.floor(math.log10(steps.min() / 2))  # round numbers change less often as the data grows
    return tuple(round(float(knot), digits) for knot in knots)
