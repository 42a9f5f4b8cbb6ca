"""Which classes some masks hold. All of them are read, since a rare class may be in only one."""

import contextlib
import functools
import os
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from tfmill.base import InputError, Unreadable, events, limits, threads
from tfmill.data.formats.base import Item, Reader, Sample, Scan
from tfmill.io import buckets, files
from tfmill.modalities.image import mask_codec

_BINARY = ("background", "foreground")
_VOID = mask_codec.COLOUR | 0xE0E0C0  # Pascal VOC's
_WHITES = (255, 65535)
_APART = 48  # levels, between the colours of two classes whose edges are soft
_FEWEST_SHADES = 12  # of soft edges; so few codes may well be classes of thin lines
_MOST_CODES = 2**12  # of one mask; a JPEG has thousands


@dataclass(frozen=True)
class WithMask:
    """Reads an item's mask from its `target`."""

    picture: Reader

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        sample = self.picture(item, slices)
        try:
            return sample._replace(mask=mask_codec.read(item.target).codes)
        except Unreadable as reason:
            raise Unreadable(f"its mask: {reason}") from reason


@dataclass(frozen=True)
class TargetAsMask:
    pair: Reader

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        sample = self.pair(item, slices)
        assert sample.target is not None
        return sample._replace(target=None, mask=mask_codec.of_pixels(sample.target))


def of_files(scan: Scan, picture: Reader) -> Scan:
    """Turns a scan whose items' targets are masks into one for segmentation."""
    return _with_legend(scan, WithMask(picture), lambda item: mask_codec.read(item.target))


def of_pairs(scan: Scan) -> Scan:
    """The same, for one that reads pairs of images."""
    reader = TargetAsMask(scan.reader)

    def read(item: Item) -> mask_codec.Mask:
        with files.Slices() as slices:
            return mask_codec.Mask(np.asarray(reader(item, slices).mask))

    return _with_legend(scan, reader, read)


@dataclass
class _Census:
    pixels: Counter[int] = field(default_factory=Counter)
    solid: Counter[int] = field(default_factory=Counter)
    indices: set[tuple[int, int]] = field(default_factory=set)  # codes, with their places in a palette
    is_lossy: bool = False
    has_white_and_more: bool = False  # in one mask, beside black

    @classmethod
    def of(cls, read: Callable[[Item], mask_codec.Mask], item: Item) -> "_Census":
        with contextlib.suppress(Unreadable), threads.DECODED.sharing():  # the conversion will name it
            codes, is_lossy, palette = read(item)
            pixels, solid = _counted(codes), _counted(codes[mask_codec.solid(codes)])
            indices = {(code, palette.index(code)) for code in pixels if code in palette}
            return cls(pixels, solid, indices, is_lossy, 255 in pixels and len(pixels.keys() - {0}) > 1)
        return cls()

    def add(self, other: "_Census") -> None:
        self.pixels.update(other.pixels)
        self.solid.update(other.solid)
        self.indices |= other.indices
        self.is_lossy |= other.is_lossy
        self.has_white_and_more |= other.has_white_and_more


def _counted(codes: np.ndarray) -> Counter[int]:
    found, counts = np.unique(codes, return_counts=True)
    common = np.argsort(-counts)[:_MOST_CODES]
    return Counter(dict(zip(found[common].tolist(), counts[common].tolist(), strict=True)))


def _with_legend(scan: Scan, reader: Reader, read: Callable[[Item], mask_codec.Mask]) -> Scan:
    census, is_remote = _Census(), any(files.is_remote(item.file) for item in scan.items[:1])
    count = buckets.REQUESTS if is_remote else min(8, len(os.sched_getaffinity(0)))
    with ThreadPoolExecutor(count) as pool, events.listener().progress("Reading masks", len(scan.items)) as advance:
        for one in threads.ahead(pool, functools.partial(_Census.of, read), scan.items, count):
            census.add(one)
            advance(1)
    codes = _classes(census)
    if len(codes) > limits.MASK_CLASSES + 1 or 2 * sum(map(census.pixels.__getitem__, codes)) < census.pixels.total():
        raise InputError(
            f"The masks, such as that of {scan.items[0].source}, have {len(census.pixels):,} different values or "
            f"more. A mask has one flat value or colour for each class, and at most {limits.MASK_CLASSES} classes."
        )
    if len(codes) < len(census.pixels):
        scan.labels_from += "; soft edges go to the nearer class"
    scan.task, scan.reader, scan.legend = "segmentation", reader, _named(codes or [0], census)
    scan.classes = list(dict.fromkeys(filter(None, scan.legend.values())))
    return scan


def _classes(census: _Census) -> list[int]:
    """All the codes, unless many of them fill no area and lie far from those that do. Those are soft edges."""
    pixels, white = census.pixels, 65535 if 65535 in census.pixels else 255
    filling = [code for code, count in census.solid.most_common(1000) if 10 * count >= pixels[code]]
    thin = list(pixels.keys() - set(filling))[:_MOST_CODES]

    def distances(some: Iterable[int], others: list[int]) -> np.ndarray:
        ours, theirs = (mask_codec.colours(np.fromiter(side, int), white) for side in (some, others))
        return np.asarray(np.abs(ours[:, None] - theirs).max(-1).min(-1, initial=255))

    far = np.count_nonzero(distances(thin, filling) >= _APART / 2)
    fewest = 3 if {0, white} == set(filling) and max(pixels) == white else max(_FEWEST_SHADES, len(filling))
    if len(thin) < fewest or not (far >= 2 or census.is_lossy):
        return sorted(pixels)
    # A class of thin lines may fill no area at all, so the brightest code counts too.
    chosen: list[int] = []
    for code in [*filling, *[max(pixels)] * (max(pixels) < mask_codec.COLOUR or len(filling) < 2)]:
        if distances([code], chosen)[0] >= _APART:
            chosen.append(code)
    greys = {code: 0 if code < _APART else 255 if 255 - _APART < code < 255 else code for code in chosen}
    return sorted(greys.values())


def _named(codes: list[int], census: _Census) -> dict[int, str]:
    """In the order of their ids."""
    indices = dict(census.indices)
    if not (len(indices) == len(census.indices) == len(set(indices.values())) and indices.keys() >= set(codes)):
        indices = {}  # each file has a palette of its own
    others = [code for code in codes if code not in _WHITES]
    are_ids = bool(indices) or 1 in np.diff(others)
    if set(codes) <= {0, 1, *_WHITES} and not census.has_white_and_more:  # some tools write 1, and others white
        return {0: _BINARY[0]} | dict.fromkeys((code for code in codes if code), _BINARY[1])
    ignored = {code for code in codes if code == _VOID or indices.get(code, code) in _WHITES} if are_ids else {_VOID}
    ordered = sorted(set(codes) - ignored, key=lambda code: indices.get(code, code))
    names = _BINARY if len(ordered) == 2 and ordered[0] == 0 else [_name(indices.get(code, code)) for code in ordered]
    return dict(zip(ordered, names, strict=True)) | dict.fromkeys(sorted(ignored & set(codes)), "")


def _name(code: int) -> str:
    return f"#{code - mask_codec.COLOUR:06x}" if code >= mask_codec.COLOUR else str(code)
