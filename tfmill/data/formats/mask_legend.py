"""Finds the classes in segmentation masks. Every mask is read, since a rare class may be in only one.

A *code* is a pixel's value as `mask_codec` has it: a grey level, or a colour. The *legend* gives each code's class.
"""

import functools
import os
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from types import MappingProxyType

import numpy as np

from tfmill.base import InputError, Unreadable, events, limits, threads
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Data, Item, ItemReader, Sample, Scan
from tfmill.io import buckets, files
from tfmill.modalities.image import mask_codec

_BACKGROUND = "background"
_FOREGROUND = "foreground"
_VOC_VOID = mask_codec.COLOUR | 0xE0E0C0  # the colour of Pascal VOC's ignored pixels
_WHITES = (255, 65535)
_MIN_CLASS_DISTANCE = 48  # in levels, between the colours of two classes whose edges are soft
_MIN_EDGE_SHADES = 12  # fewer codes that fill no area may well be classes of thin lines
_MAX_CODES = 2**12  # that are counted in one mask; a JPEG has thousands

_NO_NAMES: Mapping[int, str] = MappingProxyType({})

_ReadMask = Callable[[Item], mask_codec.Mask]


@dataclass(frozen=True)
class MaskFileReader:
    """Reads an item's image with another reader, and its mask from the file `item.target`, or an empty one."""

    image_reader: ItemReader

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        sample = self.image_reader(item, slices)
        if not item.target:
            return sample._replace(mask=np.zeros(sample.values.shape[:2], np.int32))
        try:
            return sample._replace(mask=mask_codec.read(item.target).codes)
        except Unreadable as reason:
            raise Unreadable(f"its mask: {reason}") from reason


@dataclass(frozen=True)
class TargetAsMaskReader:
    """Reads a pair of images with another reader, and takes the target for a mask."""

    pair_reader: ItemReader

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        sample = self.pair_reader(item, slices)
        assert sample.target is not None
        return sample._replace(target=None, mask=mask_codec.of_pixels(sample.target))


def for_mask_files(
    scan: Scan, image_reader: ItemReader, names: Mapping[int, str] = _NO_NAMES, data: Data | None = None
) -> Scan:
    """Completes a scan whose items' targets are mask files with its reader, its classes and its legend.

    Args:
        scan: The scan to complete. An item without a target has an empty mask, in which every pixel is 0.
        image_reader: Reads an item's image.
        names: The classes that the data states, in its own order: by id (a grey level or an index in a palette), or by
            `mask_codec.code_of` a colour. An empty name marks pixels to ignore. Classes that no mask shows are left out.
        data: The recipe's `data` section, for data.mask_values and data.mask_orientation.

    Raises:
        InputError: If the masks have too many values to be masks.
    """

    def read_mask(item: Item) -> mask_codec.Mask:
        return mask_codec.read(item.target) if item.target else mask_codec.Mask(np.zeros((1, 1), np.int32))

    return _as_segmentation(scan, MaskFileReader(image_reader), read_mask, names)


def for_pairs(scan: Scan) -> Scan:
    """Does what `for_mask_files` does to a scan whose reader gives pairs of images."""
    reader = TargetAsMaskReader(scan.reader)

    def read_mask(item: Item) -> mask_codec.Mask:
        with files.Slices() as slices:
            return mask_codec.Mask(np.asarray(reader(item, slices).mask))

    return _as_segmentation(scan, reader, read_mask, _NO_NAMES)


@dataclass
class _Histogram:
    """The codes in one mask, or in many."""

    pixels: Counter[int] = field(default_factory=Counter)
    solid_pixels: Counter[int] = field(default_factory=Counter)  # those inside an area of their code
    palette_indices: set[tuple[int, int]] = field(default_factory=set)  # codes, with their places in a palette
    is_lossy: bool = False
    has_white_and_more: bool = False  # whether one mask has white and another code besides black

    @classmethod
    def of_item(cls, read_mask: _ReadMask, item: Item) -> "_Histogram":
        with threads.DECODING_BUDGET.sharing():
            try:
                codes, is_lossy, palette = read_mask(item)
            except Unreadable:  # the conversion will report it
                return cls()
            pixels = _count_codes(codes)
            return cls(
                pixels=pixels,
                solid_pixels=_count_codes(codes[mask_codec.solid(codes)]),
                palette_indices={(code, palette.index(code)) for code in pixels if code in palette},
                is_lossy=is_lossy,
                has_white_and_more=255 in pixels and len(pixels.keys() - {0}) > 1,
            )

    def add(self, other: "_Histogram") -> None:
        self.pixels.update(other.pixels)
        self.solid_pixels.update(other.solid_pixels)
        self.palette_indices |= other.palette_indices
        self.is_lossy |= other.is_lossy
        self.has_white_and_more |= other.has_white_and_more


def _count_codes(codes: np.ndarray) -> Counter[int]:
    distinct, counts = np.unique(codes, return_counts=True)
    commonest = np.argsort(-counts)[:_MAX_CODES]
    return Counter(dict(zip(distinct[commonest].tolist(), counts[commonest].tolist(), strict=True)))


def _as_segmentation(scan: Scan, reader: ItemReader, read_mask: _ReadMask, names: Mapping[int, str]) -> Scan:
    histogram = _read_all(scan.items, read_mask)
    stated = _stated_ids(names, histogram)
    is_all_stated = not histogram.is_lossy and stated.keys() == histogram.pixels.keys()
    codes = sorted(stated) if is_all_stated else _class_codes(histogram)
    covered_pixels = sum(histogram.pixels[code] for code in codes)
    if len(codes) > limits.MASK_CLASSES + 1 or 2 * covered_pixels < histogram.pixels.total():
        raise InputError(
            f"The masks, such as that of {scan.items[0].source}, have {len(histogram.pixels):,} different values or "
            f"more. A mask has one flat value or colour for each class, and at most {limits.MASK_CLASSES} classes."
        )
    if len(codes) < len(histogram.pixels):
        scan.labels_from += "; soft edges go to the nearer class"
    scan.annotation = Annotation.MASK
    scan.reader = reader
    scan.legend = _legend(codes or [0], histogram)
    if stated:
        unnamed = scan.legend
        scan.legend = {code: names[key] for code, key in stated.items() if code in unnamed}
        scan.legend |= {code: name for code, name in unnamed.items() if code not in stated}
        scan.aliases = {name: unnamed[code] for code, name in scan.legend.items() if name and unnamed[code]}
    scan.classes = list(dict.fromkeys(filter(None, scan.legend.values())))
    return scan


def _stated_ids(names: Mapping[int, str], histogram: _Histogram) -> dict[int, int]:
    """Returns the key in `names` of each code that has one, in the order of `names`."""
    keys = {code: code for code in histogram.pixels} | dict(histogram.palette_indices)
    if max(names, default=0) >= mask_codec.COLOUR:
        keys |= {code: code for code in histogram.pixels if code in names}
    places = {key: place for place, key in enumerate(names)}
    stated = [code for code, key in keys.items() if key in names]
    return {code: keys[code] for code in sorted(stated, key=lambda code: (places[keys[code]], code))}


def _read_all(items: list[Item], read_mask: _ReadMask) -> _Histogram:
    is_remote = bool(items) and files.is_remote(items[0].file)
    thread_count = buckets.REQUESTS if is_remote else min(8, len(os.sched_getaffinity(0)))
    total = _Histogram()
    with ThreadPoolExecutor(thread_count) as pool, events.listener().progress("Reading masks", len(items)) as advance:
        for histogram in threads.bounded_map(
            pool, functools.partial(_Histogram.of_item, read_mask), items, thread_count
        ):
            total.add(histogram)
            advance(1)
    return total


def _class_codes(histogram: _Histogram) -> list[int]:
    """Returns the codes that stand for classes: all of them, apart from the shades of soft (anti-aliased) edges."""
    pixels = histogram.pixels
    white = 65535 if 65535 in pixels else 255
    area_codes = [code for code, count in histogram.solid_pixels.most_common(1000) if 10 * count >= pixels[code]]
    if not _has_soft_edges(histogram, area_codes, white):
        return sorted(pixels)
    candidates = list(area_codes)
    brightest = max(pixels)
    if brightest < mask_codec.COLOUR or len(area_codes) < 2:  # a class of thin lines may fill no area at all
        candidates.append(brightest)
    codes: list[int] = []
    for code in candidates:
        if _distances_to_nearest([code], codes, white)[0] >= _MIN_CLASS_DISTANCE:
            codes.append(code)
    return sorted(map(_snap_to_black_or_white, codes))


def _has_soft_edges(histogram: _Histogram, area_codes: list[int], white: int) -> bool:
    """Edges are soft if many codes fill no area, and they lie far from those that do or come from compression."""
    thin_codes = list(histogram.pixels.keys() - set(area_codes))[:_MAX_CODES]
    is_black_and_white = set(area_codes) == {0, white} and max(histogram.pixels) == white
    min_shades = 3 if is_black_and_white else max(_MIN_EDGE_SHADES, len(area_codes))
    if len(thin_codes) < min_shades:
        return False
    distances = _distances_to_nearest(thin_codes, area_codes, white)
    return histogram.is_lossy or int(np.count_nonzero(distances >= _MIN_CLASS_DISTANCE / 2)) >= 2


def _distances_to_nearest(codes: list[int], others: list[int], white: int) -> np.ndarray:
    """Returns each code's distance from the nearest of the others, in levels of the channel that differs most."""
    colours = mask_codec.colours(np.array(codes, int), white)
    other_colours = mask_codec.colours(np.array(others, int), white)
    distances = np.abs(colours[:, None] - other_colours).max(-1)
    return np.asarray(distances.min(-1, initial=255))


def _snap_to_black_or_white(code: int) -> int:
    if code < _MIN_CLASS_DISTANCE:
        return 0
    return 255 if 255 - _MIN_CLASS_DISTANCE < code < 255 else code


def _legend(codes: list[int], histogram: _Histogram) -> dict[int, str]:
    """Returns each code's class, in the order of the classes' ids. Ignored codes come last, with an empty name."""
    if set(codes) <= {0, 1, *_WHITES} and not histogram.has_white_and_more:  # some tools write 1, and others white
        return {0: _BACKGROUND} | {code: _FOREGROUND for code in codes if code}
    palette = _shared_palette(codes, histogram)
    ids = {code: palette.get(code, code) for code in codes}
    # White marks ignored pixels only among class ids. Among grey levels, it is a class like any other.
    are_class_ids = bool(palette) or 1 in np.diff([code for code in codes if code not in _WHITES])
    ignored = {code for code in codes if code == _VOC_VOID or (are_class_ids and ids[code] in _WHITES)}
    ordered = sorted(set(codes) - ignored, key=ids.__getitem__)
    if len(ordered) == 2 and ordered[0] == 0:
        names = [_BACKGROUND, _FOREGROUND]
    else:
        names = [_class_name(ids[code]) for code in ordered]
    return dict(zip(ordered, names, strict=True)) | dict.fromkeys(sorted(ignored), "")


def _shared_palette(codes: list[int], histogram: _Histogram) -> dict[int, int]:
    """Returns each code's index in the masks' palette, or nothing unless they all agree on one."""
    indices = dict(histogram.palette_indices)
    is_one_to_one = len(indices) == len(histogram.palette_indices) == len(set(indices.values()))
    return indices if is_one_to_one and indices.keys() >= set(codes) else {}


def _class_name(code: int) -> str:
    return f"#{code - mask_codec.COLOUR:06x}" if code >= mask_codec.COLOUR else str(code)
