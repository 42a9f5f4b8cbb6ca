"""Finds images that belong together by name and content: photos with their masks, and pairs in folders of any name."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from tfmill.data.formats import folder_labels, splits
from tfmill.data.formats.base import Tree
from tfmill.data.formats.file_names import base_name, folder_distance, folders_of, without_suffix
from tfmill.data.formats.heuristics import image_stats

_MASK_WORD = re.compile(r"mask|segm|annot|trimap|matte|(?<![a-z])(seg|gt|labels?|truth)(?![a-z])", re.IGNORECASE)
# Of several masks for one photo, those with such a word are not the class masks.
_SECONDARY_WORDS = frozenset("object instance instances color colour vis viz visualization overlay".split())
PHOTO_FOLDERS = frozenset("image images img imgs jpg png photo photos jpegimages frames".split())
_AFFIXES = re.compile(r"^\D+(?=\d)|([\W_]+[a-z][a-z0-9]*+)++$")  # of img_12_noisy, this leaves 12
_MAX_PATH_DIFFERENCES = 4  # the ways in which a partner's folders may differ that are tried for one image
_CANDIDATES_PER_DIFFERENCE = 2
_MAX_COMPARED = 2000


class MaskPattern(NamedTuple):
    """How the paths of masks differ from those of their photos."""

    words: frozenset[str]  # that every sampled mask has in its path, and no photo

    def matches(self, name: str) -> bool:
        return bool(self.words) and self.words <= _words(name)


def mentions_masks(name: str) -> bool:
    """Returns whether a path has a word such as mask, seg or gt."""
    return bool(_MASK_WORD.search(name))


def without_secondary(masks: Sequence[str]) -> list[str]:
    """Returns the masks that are not named as previews or as masks of objects, or all if there are no others."""
    return [mask for mask in masks if _SECONDARY_WORDS.isdisjoint(splits.words(mask))] or list(masks)


class PairFinder:
    """Compares a sample of the images, each with those whose names are most like its own.

    Args:
        tree: The data set's files.
        names: The images to search.
    """

    def __init__(self, tree: Tree, names: Sequence[str]) -> None:
        self._names = names
        self._stats_of = functools.cache(lambda name: image_stats.of_file(tree.file(name)))

    @classmethod
    def among_classes(cls, tree: Tree) -> "PairFinder":
        """Returns the finder for the images in class folders, or for all if there are no classes. It is shared."""

        def make() -> PairFinder:
            examples = folder_labels.find_if_unambiguous(tree, tree.images)
            has_classes = len({example.label for example in examples}) > 1
            return cls(tree, [example.name for example in examples] if has_classes else tree.images)

        return tree.once(__name__, make)

    def find_masks(self) -> MaskPattern | None:
        """Returns how masks are named, or None if there are none.

        Masks are known by their pixels, together with a name that says so or a photo of their name and size.
        """
        named_as_masks = set()
        pairs_by_word = []
        if mentions_masks(splits.vocabulary(self._names)):
            named_as_masks = set(filter(mentions_masks, self._names))
            others = image_stats.stable_sample(set(self._names) - named_as_masks)
            masks = image_stats.stable_sample(without_secondary(list(named_as_masks)))
            pairs_by_word = list(zip(others, masks, strict=False))
        for pairs in filter(None, (self._photos_with_masks(), pairs_by_word)):
            first_mask = pairs[0][1]
            are_masks = image_stats.are_masks if first_mask in named_as_masks else image_stats.are_unnamed_masks
            if are_masks(self._stats(pairs)):
                photo_words = [_words(photo) for photo, _ in pairs]
                mask_words = [_words(mask) for _, mask in pairs]
                return MaskPattern(frozenset.intersection(*mask_words).difference(*photo_words))
        return None

    def find_same_scene(self, may_pair: Callable[[str, str], bool]) -> tuple[str, str] | None:
        """Returns the closest pair, if most images show the same scene as a file of a similar name.

        Args:
            may_pair: Says whether two files could be an input and its target.
        """
        best_pairs = []
        for name, candidates in self._candidates.items():
            pairs = [(name, other) for other in candidates if may_pair(name, other)]
            readable = [pair for pair in pairs if self._stats([pair])]
            if readable:
                best_pairs.append(max(readable, key=self._correlation))
        are_common = len(best_pairs) >= 3 and 2 * len(best_pairs) >= len(self._candidates)
        if are_common and image_stats.show_same_scenes(self._stats(best_pairs)):
            return max(best_pairs, key=self._correlation)
        return None

    @functools.cached_property
    def _candidates(self) -> dict[str, list[str]]:
        """A sample of the images, each with its likeliest partners."""
        by_core_name = defaultdict(list)
        for name in self._names:
            by_core_name[_AFFIXES.sub("", _folded_stem(name))].append(name)
        groups = {group[0]: group for group in by_core_name.values() if len(group) > 1}
        if 8 * sum(map(len, groups.values())) < len(self._names):  # a few names agree by chance
            return {}
        candidates = {}
        for first in image_stats.stable_sample(groups):
            (name,) = image_stats.stable_sample(groups[first], 1)
            candidates[name] = _nearest_names(name, groups[first][:_MAX_COMPARED])
        return candidates

    def _photos_with_masks(self) -> list[tuple[str, str]]:
        """Returns the photo and mask that each sampled image is one of, or nothing unless most are in such a pair."""
        pairs = []
        for name, candidates in self._candidates.items():
            both_orders = (pair for other in candidates for pair in ((name, other), (other, name)))
            if pair := next(filter(self._is_photo_and_mask, both_orders), None):
                pairs.append(pair)
        return pairs if 2 * len(pairs) > len(self._candidates) else []

    def _is_photo_and_mask(self, pair: tuple[str, str]) -> bool:
        stats = self._stats([pair])
        return any(photo.size == mask.size and photo.is_photo and not mask.is_photo for photo, mask in stats)

    def _correlation(self, pair: tuple[str, str]) -> float:
        ((first, second),) = self._stats([pair])
        return abs(float(first.normalized @ second.normalized))

    def _stats(self, pairs: Iterable[tuple[str, str]]) -> list[image_stats.StatsPair]:
        return image_stats.of_pairs(pairs, self._stats_of)


def _nearest_names(name: str, group: list[str]) -> list[str]:
    """Returns a few names for each way in which a path can differ, so that 100 class folders hide no masks/ folder."""
    by_difference = defaultdict(list)
    for other in group:
        if other != name:
            levels = zip(folders_of(name), folders_of(other), strict=False)
            differing_depths = tuple(depth for depth, (a, b) in enumerate(levels) if a != b)
            by_difference[folder_distance(name, other), differing_depths].append(other)

    def name_distance(other: str) -> tuple[int, bool]:
        return Levenshtein.distance(_folded_stem(name), _folded_stem(other)), not mentions_masks(other)

    nearest = []
    for difference in sorted(by_difference)[:_MAX_PATH_DIFFERENCES]:
        nearest += sorted(by_difference[difference], key=name_distance)[:_CANDIDATES_PER_DIFFERENCE]
    return nearest


def _folded_stem(name: str) -> str:
    return without_suffix(base_name(name).casefold())


def _words(name: str) -> frozenset[str]:
    return frozenset(splits.words(name))
