"""What the pixels of a few images say: whether one is a mask, and whether two show the same scene."""

import enum
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import xxhash
from numpy.typing import NDArray
from PIL import Image

from tfmill.base import Unreadable
from tfmill.modalities.image import image_codec

T = TypeVar("T")
SAMPLE_SIZE = 16
_SMALL_SAMPLE = 8  # below this many pairs chance plays a larger part, so the thresholds are stricter
_THUMBNAIL_SIDE = 12  # small enough to average noise, rain and blur away
_SUBSAMPLED_SIDE = 256  # colours are counted on at most this many rows and columns


class Flatness(enum.IntEnum):
    """How much an image looks like a mask, in rising order."""

    SHADED = 0  # as a photo is
    SOFT = 1  # a few colours, with blurred or compressed edges
    FLAT = 2  # a few colours, exactly
    BLANK = 3  # one colour


class ImageStats(NamedTuple):
    """What the heuristics keep of one image."""

    size: tuple[int, ...]
    flatness: Flatness
    colours: frozenset[int]  # empty unless it is FLAT
    thumbnail: NDArray[np.float32]  # grey, as a vector

    @property
    def is_photo(self) -> bool:
        return self.flatness == Flatness.SHADED

    @property
    def normalized(self) -> NDArray[np.float32]:
        """The thumbnail at a mean of 0 and a length of 1, or all 0. The dot product of two is their correlation."""
        centred = self.thumbnail - self.thumbnail.mean()
        return np.asarray(centred / max(float(np.linalg.norm(centred)), 1e-3), np.float32)


StatsPair = tuple[ImageStats, ImageStats]


def stable_sample(population: Iterable[T], count: int = SAMPLE_SIZE) -> list[T]:
    """Returns a sample that is the same on every run, whatever the population's order."""
    return sorted(population, key=lambda member: xxhash.xxh3_64_intdigest(ascii(member).encode()))[:count]


def of_pixels(pixels: image_codec.Pixels) -> ImageStats:
    """Computes the statistics of a decoded image."""
    grey = Image.fromarray(image_codec.with_channels(pixels, 1)[..., 0]).convert("F")
    thumbnail = grey.resize((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), Image.Resampling.BOX)
    flatness, colours = _flatness_and_colours(pixels)
    return ImageStats(pixels.shape[:2], flatness, colours, np.asarray(thumbnail, np.float32).ravel())


def of_file(file: str) -> ImageStats | None:
    """Returns an image file's statistics, or None if it cannot be read. The conversion will report that."""
    try:
        return of_pixels(image_codec.read(file, image_codec.PREVIEW).pixels)
    except Unreadable:
        return None


def of_pairs(pairs: Iterable[tuple[str, str]], stats_of: Callable[[str], ImageStats | None]) -> list[StatsPair]:
    """Applies `stats_of` to pairs of names, and drops the pairs in which an image cannot be read."""
    stats = [(stats_of(first), stats_of(second)) for first, second in pairs]
    return [(first, second) for first, second in stats if first and second]


def _flatness_and_colours(pixels: image_codec.Pixels) -> tuple[Flatness, frozenset[int]]:
    step = 1 + max(pixels.shape[:2]) // _SUBSAMPLED_SIDE
    subsampled = pixels[::step, ::step].astype(np.int32)
    colours = subsampled @ 256 ** np.arange(subsampled.shape[-1])  # one integer for each pixel
    distinct, counts = np.unique(colours, return_counts=True)
    if len(distinct) == 1:
        return Flatness.BLANK, frozenset()
    has_even_areas = colours.shape[1] > 1 and np.mean(colours[:, 1:] == colours[:, :-1]) > 0.7
    has_few_colours = len(distinct) <= 8 or (len(distinct) <= 40 and has_even_areas)
    if has_few_colours and colours.size >= 16 * len(distinct):
        return Flatness.FLAT, frozenset(distinct.tolist())
    saturated_fraction = np.mean(np.minimum(subsampled, 255 - subsampled).max(-1) <= 16)
    common_counts = counts[counts >= 0.01 * colours.size]
    few_colours_dominate = 2 <= len(common_counts) <= 8 and common_counts.sum() > 0.8 * colours.size
    if has_even_areas and (saturated_fraction > 0.9 or few_colours_dominate):
        return Flatness.SOFT, frozenset()
    return Flatness.SHADED, frozenset()


def are_masks(pairs: Sequence[StatsPair], min_flatness: Flatness = Flatness.SOFT) -> bool:
    """Returns whether most pairs are a photo and a mask, in that order. Some masks may be empty, but not all."""
    masks = [mask for photo, mask in pairs if photo.is_photo and mask.flatness >= min_flatness]
    palette = {colour for mask in masks for colour in mask.colours}
    share_a_palette = len(palette) <= max(32, 0.7 * sum(len(mask.colours) for mask in masks))  # unlike drawings
    all_blank = all(mask.flatness == Flatness.BLANK for mask in masks)
    return 3 * len(masks) >= 2 * len(pairs) and share_a_palette and not all_blank


def are_targets_masks(pairs: Sequence[StatsPair]) -> bool:
    """Returns whether the second images are masks, and not targets for restoration.

    A clean page of text has two colours too. But it resembles its input, in its pattern and often in its values.
    """
    close_count = sum(
        np.abs(image.thumbnail - target.thumbnail).mean() < target.thumbnail.std() / 3 for image, target in pairs
    )
    if 2 * close_count > len(pairs):
        return False
    return are_masks(pairs, Flatness.FLAT if show_same_scenes(pairs) else Flatness.SOFT)


def are_unnamed_masks(pairs: Sequence[StatsPair]) -> bool:
    """Checks for masks whose names do not say so. There, black lines on white are taken for drawings."""
    return are_targets_masks(pairs) and np.median([target.thumbnail.mean() for _, target in pairs]).item() < 200


def show_same_scenes(pairs: Sequence[StatsPair]) -> bool:
    """Returns whether most images correlate with their partner, and more than with the other images' partners."""
    if not pairs:
        return False
    correlations = _correlations(pairs)
    with_partner = correlations.diagonal().copy()
    np.fill_diagonal(correlations, 0)
    is_small_sample = len(pairs) < _SMALL_SAMPLE
    min_correlation = 0.75 if is_small_sample else 0.5
    min_fraction = 0.7 if is_small_sample else 0.5
    matches = (with_partner > correlations.max(1)) & (with_partner > min_correlation)
    return bool(np.mean(matches) > min_fraction)


def may_be_pairs(pairs: Sequence[StatsPair]) -> bool:
    """Applies a milder test than `show_same_scenes`, for folders whose names suggest pairs.

    Partners must agree better than chance, in correlation or in their values, or be almost perfectly correlated.
    """
    if len(pairs) < 2:
        return True
    correlations = _correlations(pairs)
    inputs = np.stack([image.thumbnail for image, _ in pairs])
    targets = np.stack([target.thumbnail for _, target in pairs])
    distances = np.abs(inputs[:, None] - targets).mean(-1)
    best_rank = max(_mean_partner_rank(correlations), _mean_partner_rank(-distances))
    chance_level = 0.5 + 0.75 / len(pairs) ** 0.5  # about 2.5 standard errors above half
    return bool(best_rank > chance_level or np.median(correlations.diagonal()) > 0.95)


def _correlations(pairs: Sequence[StatsPair]) -> NDArray[np.float32]:
    """Returns the absolute correlation of every first image (rows) with every second image (columns)."""
    firsts = np.stack([first.normalized for first, _ in pairs])
    seconds = np.stack([second.normalized for _, second in pairs])
    return np.asarray(np.abs(firsts @ seconds.T))


def _mean_partner_rank(similarities: NDArray[np.float32]) -> float:
    """Returns the mean fraction of the other images that are less similar to an image than its partner is."""
    is_less_similar = similarities < similarities.diagonal()[:, None]
    return float(is_less_similar.sum(1).mean() / (len(similarities) - 1))
