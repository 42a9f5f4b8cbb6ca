"""What a few images' pixels say: whether one is a mask, and whether two show the same scene."""

import enum
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import xxhash
from numpy.typing import NDArray
from PIL import Image

from tfmill.base import Unreadable
from tfmill.modalities.image import image_codec

T = TypeVar("T")
SAMPLED = 16
_ENOUGH = 8
_SIDE = 12  # of a thumbnail: small enough to average noise, rain and blur away
_PROBED_SIDE = 256


class Paint(enum.IntEnum):
    SHADED = 0  # as a photo is
    SOFT = 1  # a few colours, with blurred or compressed edges
    FLAT = 2  # a few colours, exactly
    BLANK = 3


class Look(NamedTuple):
    size: tuple[int, ...]
    paint: Paint
    colours: frozenset[int]  # if it is flat
    grey: NDArray[np.float32]  # a thumbnail

    @property
    def pattern(self) -> NDArray[np.float32]:
        """The thumbnail at a mean of 0 and a length of 1, or all 0."""
        centred = self.grey - self.grey.mean()
        return np.asarray(centred / max(float(np.linalg.norm(centred)), 1e-3), np.float32)


def sampled(entries: Iterable[T], count: int = SAMPLED) -> list[T]:
    """The same few on every run."""
    return sorted(entries, key=lambda one: xxhash.xxh3_64_intdigest(ascii(one).encode()))[:count]


def of_file(file: str) -> Look | None:
    """None if it cannot be read, which the conversion will report."""
    try:
        return of(image_codec.read(file, bits=None).pixels)
    except Unreadable:
        return None


def of(pixels: image_codec.Pixels) -> Look:
    grey = Image.fromarray(image_codec.with_channels(pixels, 1)[..., 0]).convert("F")
    small = np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BOX), np.float32).ravel()
    return Look(pixels.shape[:2], *_paint(pixels), small)


def _paint(pixels: image_codec.Pixels) -> tuple[Paint, frozenset[int]]:
    step = 1 + max(pixels.shape[:2]) // _PROBED_SIDE
    few = pixels[::step, ::step].astype(np.int32)
    colours = few @ 256 ** np.arange(few.shape[-1])
    distinct, counts = np.unique(colours, return_counts=True)
    if len(distinct) == 1:
        return Paint.BLANK, frozenset()
    even = float(np.mean(colours[:, 1:] == colours[:, :-1])) if colours.shape[1] > 1 else 0
    if colours.size >= 16 * len(distinct) and (len(distinct) <= 8 or (len(distinct) <= 40 and even > 0.7)):
        return Paint.FLAT, frozenset(distinct.tolist())
    at_the_ends = np.mean(np.minimum(few, 255 - few).max(-1) <= 16)
    common = counts[counts >= 0.01 * colours.size]
    is_mostly_flat = at_the_ends > 0.9 or (2 <= len(common) <= 8 and common.sum() > 0.8 * colours.size)
    return Paint.SOFT if is_mostly_flat and even > 0.7 else Paint.SHADED, frozenset()


def are_masks(pairs: Sequence[tuple[Look, Look]], least: Paint = Paint.SOFT) -> bool:
    """Whether the second of each pair is a mask, and the first is not. Some masks may be empty, and not all."""
    masks = [mask for photo, mask in pairs if mask.paint >= least and not photo.paint]
    palette = frozenset[int]().union(*(mask.colours for mask in masks))
    share_a_palette = len(palette) <= max(32, 0.7 * sum(len(mask.colours) for mask in masks))  # unlike drawings
    return 3 * len(masks) >= 2 * len(pairs) and share_a_palette and any(mask.paint != Paint.BLANK for mask in masks)


def are_targets_masks(pairs: Sequence[tuple[Look, Look]]) -> bool:
    """A clean page of text has two colours too. It resembles its input, in its pattern and often in its values."""
    close = [np.abs(given.grey - target.grey).mean() < target.grey.std() / 3 for given, target in pairs]
    return 2 * sum(close) <= len(pairs) and are_masks(pairs, Paint.FLAT if are_alike(pairs) else Paint.SOFT)


def are_unnamed_masks(pairs: Sequence[tuple[Look, Look]]) -> bool:
    """Where no name says so, black lines on white are drawings."""
    return are_targets_masks(pairs) and np.median([second.grey.mean() for _, second in pairs]).item() < 200


def are_alike(pairs: Sequence[tuple[Look, Look]]) -> bool:
    """Whether most images resemble their partner, and more than they do the others' partners."""
    if not pairs:
        return False
    first, second = (np.stack([look.pattern for look in side]) for side in zip(*pairs, strict=True))
    likeness = np.abs(first @ second.T)
    own = likeness.diagonal().copy()
    np.fill_diagonal(likeness, 0)
    is_best = own > likeness.max(1)
    is_few = len(pairs) < _ENOUGH  # so that chance plays a larger part
    return bool(np.mean(is_best & (own > (0.75 if is_few else 0.5))) > (0.7 if is_few else 0.5))


def may_be_pairs(pairs: Sequence[tuple[Look, Look]]) -> bool:
    """A milder test, for folders whose names speak of pairs: partners agree better than chance, or nearly wholly."""
    if len(pairs) < 2:
        return True
    first, second = (np.stack([look.pattern for look in side]) for side in zip(*pairs, strict=True))
    given, target = (np.stack([look.grey for look in side]) for side in zip(*pairs, strict=True))
    in_pattern, in_values = np.abs(first @ second.T), -np.abs(given[:, None] - target).mean(-1)
    beaten = [(one < one.diagonal()[:, None]).sum(1).mean() / (len(pairs) - 1) for one in (in_pattern, in_values)]
    by_chance = 0.5 + 0.75 / len(pairs) ** 0.5  # about 2.5 standard errors above half
    return bool(max(beaten) > by_chance or np.median(in_pattern.diagonal()) > 0.95)
