"""Which values in a set of masks are classes, and which are noise, soft edges, strays or the numbers of objects.

A *code* is a pixel's value as `mask_codec` has it: a grey level, or a colour. A pixel is *between* if the mask rises or
falls across it, as on a smoothed edge. It is in a *core* if it equals its neighbours and is not between.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import xxhash

from tfmill.modalities.image import mask_codec
from tfmill.modalities.image.mask_codec import CLASS_DISTANCE, COLOUR

_NOISE = 8  # in levels: how far compression moves the colour of a flat area
_SLOPE = 60  # levels below its ridge, over which a blurred line is measured
_MIN_SHADES = 3  # fewer codes that lie between others may be classes of borders
_MIN_THIN_CODES = 12  # fewer codes that fill no area may be classes of thin lines
_MAX_COLOURS = 2**12  # that are counted in one mask; a JPEG has thousands
_MAX_AREAS = 64  # whose colours are mixed, to explain another
_MIN_CORE = 16  # pixels, for an area to be no accident
_SPECK = 64  # pixels
_MIN_MASKS = 5  # among fewer, it means nothing that only one has a value
_MANY_OBJECTS = 32  # more than people have teeth, the largest common set of classes with one object each


@dataclass
class Histogram:
    """The codes in one mask, or in many. The counters are by code."""

    pixels: Counter[int] = field(default_factory=Counter)
    between: Counter[int] = field(default_factory=Counter)
    core: Counter[int] = field(default_factory=Counter)
    smooth: Counter[int] = field(default_factory=Counter)  # pixels that would be in a core, but for noise
    masks: Counter[int] = field(default_factory=Counter)
    masks_with_core: Counter[int] = field(default_factory=Counter)
    examples: dict[int, str] = field(default_factory=dict)  # a mask that has the code, in a core if any does
    palette_indices: set[tuple[int, int]] = field(default_factory=set)  # codes, with their places in a palette
    digests: set[int] = field(default_factory=set)  # one for each different mask
    mask_count: int = 0
    lossy_example: str = ""  # a mask whose format has added noise
    has_white_and_more: bool = False  # whether one mask has white and another code besides black

    @classmethod
    def of(cls, mask: mask_codec.Mask, name: str) -> "Histogram":
        """Counts the codes of one mask, which messages call `name`."""
        codes = mask.codes
        distinct, counts = np.unique(codes, return_counts=True)
        counted = np.argsort(-counts)[: _MAX_COLOURS if distinct[-1] >= COLOUR else None]

        def count(where: np.ndarray) -> np.ndarray:
            return np.bincount(np.searchsorted(distinct, codes[where]), minlength=len(distinct))

        def by_code(numbers: np.ndarray) -> Counter[int]:
            return +Counter(dict(zip(distinct[counted].tolist(), numbers[counted].tolist(), strict=True)))

        is_between = _between(codes)
        pixels = by_code(counts)
        core = by_code(counts - count(is_between | ~mask_codec.solid(codes)))
        has_noise = mask.is_lossy and len(core) < len(pixels)
        may_have_noise = has_noise or len(pixels) - 2 * len(core) >= _MIN_THIN_CODES  # it may have been a JPEG
        return cls(
            pixels=pixels,
            between=by_code(count(is_between)),
            core=core,
            smooth=by_code(counts - count(_is_rough(codes))) if may_have_noise else core,
            masks=Counter(pixels.keys()),
            masks_with_core=Counter(core.keys()),
            examples=dict.fromkeys(pixels, name),
            palette_indices={(code, mask.palette.index(code)) for code in pixels if code in mask.palette},
            digests={xxhash.xxh3_64_intdigest(np.ascontiguousarray(codes).data)},
            mask_count=1,
            lossy_example=name if has_noise else "",
            has_white_and_more=255 in pixels and len(pixels.keys() - {0}) > 1,
        )

    def add(self, other: "Histogram") -> None:
        """Adds the counts of further masks."""
        self.examples |= {
            code: name for code, name in other.examples.items() if code in other.core or code not in self.core
        }
        self.pixels.update(other.pixels)
        self.between.update(other.between)
        self.core.update(other.core)
        self.smooth.update(other.smooth)
        self.masks.update(other.masks)
        self.masks_with_core.update(other.masks_with_core)
        self.palette_indices |= other.palette_indices
        self.digests |= other.digests
        self.mask_count += other.mask_count
        self.lossy_example = self.lossy_example or other.lossy_example
        self.has_white_and_more |= other.has_white_and_more

    @property
    def white(self) -> int:
        """The code of the brightest grey."""
        return 65535 if 65535 in self.pixels else 255

    def fills_areas(self, code: int, fraction: float) -> bool:
        """Returns whether this fraction of a code's pixels is in cores, apart from those on other codes' edges."""
        pixels = self.pixels[code] - (self.between[code] if self.core[code] >= _MIN_CORE else 0)
        return self.core[code] >= fraction * pixels

    def on_edges(self, codes: Iterable[int], fraction: float) -> list[int]:
        """Returns the codes that have this fraction of their pixels between others, and that mix two areas' colours."""
        found = [code for code in codes if self.between[code] >= fraction * self.pixels[code]][:_MAX_COLOURS]
        areas = [code for code, _ in self.core.most_common(_MAX_AREAS) if code not in found]
        if max(self.pixels) < COLOUR or not found or not areas:
            return found if areas else []
        offsets = _offsets_from_mixtures(mask_codec.colours(np.array(found)), mask_codec.colours(np.array(areas)))
        return list(itertools.compress(found, offsets <= _NOISE))

    def shades(self) -> list[int]:
        """Returns the codes that fill no area, and lie mostly on the edges of others."""
        return self.on_edges((code for code in self.pixels if not self.fills_areas(code, 0.1)), 0.6)


class Strays(NamedTuple):
    """The codes that may be no classes, in masks that are otherwise in order."""

    near_misses: list[int]  # such as 254 beside 255
    specks: list[int]  # a few pixels in one mask
    in_one_mask: list[int]  # which may also be a rare class
    on_edges: list[int]  # which may also be a class of borders


def has_soft_edges(histogram: Histogram) -> bool:
    """Returns whether the masks were smoothed or compressed, so that many of their codes are no classes."""
    if histogram.lossy_example or len(histogram.shades()) >= _MIN_SHADES:
        return True
    area_codes = [code for code, _ in histogram.core.most_common(1000) if histogram.fills_areas(code, 0.1)]
    thin_codes = list(histogram.pixels.keys() - set(area_codes))[:_MAX_COLOURS]
    is_black_and_white = set(area_codes) == {0, histogram.white} and max(histogram.pixels) == histogram.white
    if len(thin_codes) < (_MIN_SHADES if is_black_and_white else max(_MIN_THIN_CODES, len(area_codes))):
        return False
    distances = mask_codec.distances(thin_codes, area_codes, histogram.white).min(1, initial=255)
    return int(np.count_nonzero(distances >= CLASS_DISTANCE / 2)) >= 2


def classes_under_soft_edges(histogram: Histogram) -> list[int]:
    """Returns the codes that the masks had before they were smoothed or compressed."""
    codes = _flat_codes(histogram)
    for code in _smooth_peaks(histogram, CLASS_DISTANCE):
        if _distance(code, codes, histogram) >= CLASS_DISTANCE and not _is_ridge(code, histogram):
            codes.append(_snapped(code, CLASS_DISTANCE, histogram))
    # A class of thin lines fills no area at all. It shows as a code further out than a filter's overshoot.
    if max(histogram.pixels) < COLOUR:
        top = max(codes, default=0)
        brightest = max(histogram.pixels)
        overshoot = max(CLASS_DISTANCE, top // 2) if histogram.lossy_example else min(CLASS_DISTANCE, top // 2 + 2)
        if _distance(brightest, [top], histogram) >= overshoot:
            codes.append(brightest if brightest < CLASS_DISTANCE else _snapped(brightest, CLASS_DISTANCE, histogram))
    elif len(codes) == 1:
        colours = list(histogram.pixels)
        offsets = mask_codec.colours(np.array(colours)) - mask_codec.colours(np.array(codes))
        codes.append(colours[np.linalg.norm(offsets, axis=-1).argmax()])
    return sorted(set(codes))


def cover_most_pixels(histogram: Histogram, codes: Sequence[int]) -> bool:
    """Returns whether most pixels have one of these codes, but for noise. In a photo or an overlay, they do not."""
    seen, counts = zip(*histogram.pixels.most_common(_MAX_COLOURS), strict=True)
    is_covered = mask_codec.distances(seen, codes, histogram.white).min(1, initial=255) <= _NOISE
    return 2 * sum(itertools.compress(counts, is_covered)) >= histogram.pixels.total()


def is_lost_in_noise(histogram: Histogram, codes: Sequence[int]) -> bool:
    """Returns whether masks with soft edges had other classes than these, which cannot be told from the noise."""
    small_ids = [code for code in range(_NOISE) if 100 * histogram.core[code] >= histogram.pixels.total()]
    if len(codes) < 2 or (histogram.lossy_example and sum(histogram.fills_areas(id_, 0.5) for id_ in small_ids) > 1):
        return True
    if max(histogram.pixels) < COLOUR:
        if not histogram.lossy_example:
            return False
        background = histogram.pixels.most_common(1)[0][0]
        marked = sum(count for code, count in histogram.smooth.items() if abs(code - background) > 2 * _NOISE)
        peaks = [code for code, count in _smooth_peaks(histogram, _NOISE).items() if count > max(marked / 10, _SPECK)]
        reach = CLASS_DISTANCE if list(codes) == [0, histogram.white] else _NOISE  # thin lines stop short of white
        return any(_distance(code, codes, histogram) > reach and not _is_ridge(code, histogram) for code in peaks)
    # An edge mixes two classes' colours. JPEG blurs hue more than brightness, so only hue is compared.
    seen, counts = map(np.array, zip(*histogram.pixels.most_common(4 * _MAX_COLOURS), strict=True))
    offsets = _offsets_from_mixtures(_chroma(seen), _chroma(np.array(codes)))
    is_foreground = mask_codec.distances(seen.tolist(), seen[:1].tolist())[:, 0] >= CLASS_DISTANCE
    return bool(counts[offsets >= CLASS_DISTANCE * 0.75].sum() > 0.05 * counts[is_foreground].sum())


def strays(histogram: Histogram, codes: Collection[int], candidates: Collection[int], is_soft: bool) -> Strays:
    """Sorts out those `candidates` among the class `codes` that only one mask has, or that lie only on edges."""
    rare = {
        code for code in candidates if histogram.mask_count >= _MIN_MASKS and _is_in_one_mask(code, histogram, is_soft)
    }
    on_edges = set() if is_soft else set(histogram.on_edges(candidates, 0.9))
    thin = {code for code in candidates if not histogram.core[code]}
    usual = [code for code in codes if code not in rare | on_edges | thin]
    near_misses = set()
    if len(usual) > 1 and mask_codec.are_far_apart(usual):
        coloured = [code for code in usual if code]
        near_misses = {code for code in rare | thin if _distance(code, coloured, histogram) <= _NOISE}
    doubtful = (rare | on_edges) - near_misses
    if len(codes) - len(doubtful | near_misses) < 2:
        return Strays([], [], [], [])
    specks = {code for code in doubtful & rare if histogram.pixels[code] <= _SPECK}
    return Strays(*map(sorted, (near_misses, specks, (doubtful & rare) - specks, doubtful - rare)))


def may_number_objects(histogram: Histogram) -> bool:
    """A quick test before `number_objects`: the masks are sharp, and have several codes."""
    are_areas = histogram.masks_with_core.total() >= 0.7 * histogram.masks.total()
    return are_areas and len(histogram.pixels) > 3 and not histogram.lossy_example


def pieces(codes: mask_codec.Codes) -> dict[int, int]:
    """Returns how many separate regions each code of a mask has."""
    from scipy import ndimage

    distinct = np.unique(codes)
    numbered = np.searchsorted(distinct, codes) + 1
    counts = {}
    for number, window in enumerate(ndimage.find_objects(numbered), 1):
        counts[int(distinct[number - 1])] = ndimage.label(numbered[window] == number, np.ones((3, 3)))[1]
    return counts


def number_objects(histogram: Histogram, sample: Sequence[dict[int, int]], order: Sequence[int]) -> bool:
    """Returns whether each code is one object, and the codes count up in each mask or are too many for classes.

    Args:
        histogram: All the masks.
        sample: The `pieces` of some of them.
        order: The codes besides the background, as they would be counted.
    """
    objects = set(order)
    piece_counts = [count for mask in sample for code, count in mask.items() if code in objects]
    if not piece_counts or piece_counts.count(1) < 0.75 * len(piece_counts):
        return False
    found = [objects.intersection(mask) for mask in sample]
    counting = sum(codes == set(order[: len(codes)]) for codes in found)
    count_up = counting >= 0.95 * len(found) and len({len(codes) for codes in found if codes}) >= 3
    are_unique = histogram.mask_count >= _MIN_MASKS and all(histogram.masks[code] == 1 for code in order)
    return count_up or are_unique or len(order) > _MANY_OBJECTS


def _between(codes: mask_codec.Codes) -> np.ndarray:
    reach = max(2, max(codes.shape) // 100)  # enlarging a mask widens its edges
    padded = np.pad(codes, reach, "edge")
    inner = slice(reach, -reach)
    across = (padded[inner, : -2 * reach], padded[inner, 2 * reach :])
    down = (padded[: -2 * reach, inner], padded[2 * reach :, inner])
    is_between = np.zeros(codes.shape, bool)
    for before, after in (across, down):
        is_between |= ((before < codes) & (codes < after)) | ((before > codes) & (codes > after))
    return is_between


def _is_rough(codes: mask_codec.Codes) -> np.ndarray:
    """Returns which pixels differ from a neighbour by more than noise does."""
    is_rough = np.zeros(codes.shape, bool)
    for shift in (16, 8, 0) if codes.max() >= COLOUR else (0,):
        channel = np.where(codes >= COLOUR, codes >> shift & 255, codes)
        for values, flags in ((channel, is_rough), (channel.T, is_rough.T)):
            is_step = np.abs(np.diff(values, axis=0)) > 2 * _NOISE
            flags[1:] |= is_step
            flags[:-1] |= is_step
    return is_rough


def _flat_codes(histogram: Histogram) -> list[int]:
    """Returns the codes that fill areas exactly. Without noise they are classes however close, as the ids 0 and 1."""
    are_ids = max(histogram.pixels) < CLASS_DISTANCE
    codes: list[int] = []
    for code, count in histogram.core.most_common(1000):
        may_be_noise = not are_ids and (histogram.lossy_example or code < _NOISE)
        if count < _MIN_CORE or not histogram.fills_areas(code, 0.5 if may_be_noise else 0.15):
            continue
        is_exact = not histogram.lossy_example and code < histogram.white - CLASS_DISTANCE
        if is_exact:
            codes.append(code)
        elif _distance(code, codes, histogram) > 2 * _NOISE:
            codes.append(_snapped(code, _NOISE, histogram))
    return codes


def _smooth_peaks(histogram: Histogram, radius: int) -> dict[int, int]:
    """Returns the codes around which smooth pixels cluster, with their number. Those of a ramp do not cluster."""
    counted = [code for code, _ in (histogram.pixels + histogram.smooth).most_common(_MAX_COLOURS)]
    pixels = np.array([histogram.pixels[code] for code in counted])
    smooth = np.array([histogram.smooth[code] for code in counted])
    peaks = {}
    for code, _ in histogram.smooth.most_common(1000):
        distances = mask_codec.distances([code], counted, histogram.white)[0]
        is_near = distances <= radius / 3
        near = int(smooth[is_near].sum())
        around = smooth[distances < radius].sum() - near
        if near > around and 10 * near >= pixels[is_near].sum():
            peaks[code] = near
    return peaks


def _is_ridge(code: int, histogram: Histogram) -> bool:
    """A blurred line is smooth along its middle. Unlike an area, it has as many pixels on its slopes."""
    near = CLASS_DISTANCE // 3
    top = sum(histogram.pixels[level] for level in range(code - near, code + near))
    slopes = sum(histogram.pixels[level] for level in range(max(near, code - _SLOPE), code - near))
    return code < 255 and top < 2 * slopes


def _is_in_one_mask(code: int, histogram: Histogram, is_soft: bool) -> bool:
    if not is_soft:
        return histogram.masks[code] == 1
    if histogram.masks_with_core[code] != 1:
        return False
    # Under noise, the class may be in other masks with a slightly different code.
    is_near = mask_codec.distances([code], list(histogram.smooth), histogram.white)[0] <= _NOISE
    return sum(itertools.compress(histogram.smooth.values(), is_near)) < 2 * histogram.core[code]


def _distance(code: int, others: Sequence[int], histogram: Histogram) -> int:
    return int(mask_codec.distances([code], others, histogram.white).min(initial=255))


def _snapped(code: int, reach: int, histogram: Histogram) -> int:
    """Returns black or white for a code that is within reach of one."""
    return next((end for end in (0, histogram.white) if _distance(code, [end], histogram) < reach), code)


def _offsets_from_mixtures(colours: np.ndarray, pure: np.ndarray) -> np.ndarray:
    """Returns each colour's distance from the nearest mixture of two pure ones."""
    offsets = np.full(len(colours), np.inf)
    for start, end in itertools.combinations_with_replacement(pure, 2):
        direction = end - start
        along = np.clip((colours - start) @ direction / max(direction @ direction, 1), 0, 1)
        offsets = np.minimum(offsets, np.linalg.norm(colours - start - along[:, None] * direction, axis=-1))
    return offsets


def _chroma(codes: np.ndarray) -> np.ndarray:
    """Returns JPEG's Cb and Cr."""
    return np.asarray(mask_codec.colours(codes) @ np.array([[-0.169, 0.5], [-0.331, -0.419], [0.5, -0.081]]))
