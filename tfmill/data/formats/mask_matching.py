"""Matches masks to photos by their names."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from tfmill.base import text
from tfmill.data.formats import splits
from tfmill.data.formats.file_names import folder_of, folders_of, stem

_MASK_AFFIX = re.compile(r"[\W_]*[\W_](mask|seg|gt|label|annot|leftimg)[a-z\d_]*$|^(mask|seg|gt|label)[\W_]+")


class Group(NamedTuple):
    """Photos and masks whose names match."""

    photos: list[str]
    masks: list[str]


class _Place(NamedTuple):
    """What a photo's path has in common with its mask's. Either part may be empty on one side."""

    role: str
    folders: tuple[str, ...]  # of the names that both photos and masks lie in

    def contradicts(self, other: "_Place") -> bool:
        return any(mine and theirs and mine != theirs for mine, theirs in zip(self, other, strict=True))


def match(photos: Sequence[str], masks: Sequence[str]) -> list[Group]:
    """Tries several ways to compare names, and returns the groups of the one under which most photos find a mask.

    A photo never gets a mask from another split, or from the folder of other photos.
    """
    photo_folders = {folder for name in photos for folder in folders_of(name)}
    shared = photo_folders.intersection(folder for name in masks for folder in folders_of(name))
    places = {folder: _place(folder, shared) for folder in set(map(folder_of, [*photos, *masks]))}

    def grouped(simplify: Callable[[list[str]], list[str]], location: Callable[[_Place], Hashable]) -> Iterator[Group]:
        groups: dict[Hashable, Group] = defaultdict(lambda: Group([], []))
        for side, names in enumerate((photos, masks)):
            stems = simplify([stem(text.normalize_name(name)) for name in names])
            for name, key in zip(names, stems, strict=True):
                groups[location(places[folder_of(name)]), key][side].append(name)
        for group in groups.values():
            if len(group.photos) != 1:
                yield group
                continue
            place = places[folder_of(group.photos[0])]
            foreign = [mask for mask in group.masks if place.contradicts(places[folder_of(mask)])]
            yield Group(group.photos, [mask for mask in group.masks if mask not in foreign])
            yield Group([], foreign)

    simplifications = (list, _without_mask_affixes, _without_common_affixes, _without_splits)
    locations = (lambda place: place, lambda place: place.folders, lambda place: ())
    ways = [(simplify, location) for location in locations for simplify in simplifications]
    ways.append((lambda stems: [""] * len(stems), locations[0]))  # a folder for each photo
    best: list[Group] = []
    for simplify, location in ways:
        groups = list(grouped(simplify, location))
        if not best or len(matched_photos(groups)) > len(matched_photos(best)):
            best = groups
        if len(matched_photos(best)) == len(photos):
            break
    return best


def matched_photos(groups: Sequence[Group]) -> set[str]:
    """Returns the photos that have one mask or more to themselves."""
    return {group.photos[0] for group in groups if len(group.photos) == 1 and group.masks}


def _place(folder: str, shared: set[str]) -> _Place:
    parts = folder.split("/")
    role = next(filter(None, map(splits.role, parts)), "")
    return _Place(role, tuple(part for part in parts if part in shared and not splits.role(part)))


def _without_mask_affixes(stems: list[str]) -> list[str]:
    """Drops a prefix such as mask_, everything from a word such as _mask on, and the punctuation at the end."""
    return [re.sub(r"[\W_]+$", "", _MASK_AFFIX.sub("", name)) for name in stems]


def _without_splits(stems: list[str]) -> list[str]:
    """Drops words such as the test in 01_test, and then what `_without_common_affixes` does."""
    words = [re.split(r"[\W_]+", name) for name in stems]
    return _without_common_affixes(
        ["_".join(word for word in name if not splits.is_split_word(word)) for name in words]
    )


def _without_common_affixes(stems: list[str]) -> list[str]:
    """Drops the words with which all the stems begin and end."""
    start = len(_common_prefix(stems))
    suffix_length = len(_common_prefix([name[start:][::-1] for name in stems]))
    return [name[start : len(name) - suffix_length] for name in stems]


def _common_prefix(stems: list[str]) -> str:
    """Stops short of a number, which may go on differently in each."""
    first = min(stems)
    length = Prefix.similarity(first, max(stems))
    return first[:length].rstrip("0123456789")
