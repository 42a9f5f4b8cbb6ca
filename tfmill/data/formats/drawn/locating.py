"""Finds the images that an annotation file names. None of these formats says which folder the names start from.

That *start* is chosen once for a whole file, so an image that is gone is never replaced by one from another folder.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tfmill.base import short_list
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import splits
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.common import paths
from tfmill.data.formats.file_names import base_name, folder_of, stem, without_suffix

_IMAGE_WORDS = frozenset("images image imgs img data jpegimages photos".split())
_DERIVED_WORDS = frozenset("mask masks gt visualization vis overlay overlays".split())  # made from the annotations
_MAIN_FRACTION = 0.9  # a start with this many of the images is the only one, apart from those of other splits

_Matches = dict[str, str]  # from a name as it is written to the name in the tree


class _Rank(NamedTuple):
    """Orders the starts that have images of the right names: the greater is the likelier."""

    is_original: bool  # its name does not speak of masks
    is_subset: bool  # its name is that of the subset, as train2017 is for instances_train2017.json
    is_in_split: bool
    has_many: bool
    closeness: int  # how many folders it shares with the annotation file
    is_usual: bool


class ImageLocator:
    """An index of the tree's images. Names may have any letter case, either slash, and no suffix.

    Args:
        tree: The data set's files.
        data: The recipe's `data` section, whose `input` may name the images' folder.
        annotation_files: All that are read. A folder that is closer to one of them is not searched for another.

    Attributes:
        heeded: The `data` keys that are followed.
    """

    def __init__(self, tree: Tree, data: Data, annotation_files: Sequence[str]) -> None:
        self._tree = tree
        homes = [home.split("/") for home in set(map(_home_of, annotation_files))]
        self._above_homes = {"/".join(home[:depth]) for home in homes for depth in range(1, len(home) + 1)}
        chosen = [name for name in tree.images if data.input and f"/{_key(data.input)}/" in f"/{_key(name)}"]
        self.heeded = ("encoding", "input") if chosen else ("encoding",)
        self._by_base_name: dict[str, list[str]] = defaultdict(list)
        self._by_last_parts: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for name in chosen or tree.images:
            *folders, base = _key(name).split("/")
            self._by_last_parts[*folders[-1:], base].append(name)
            self._by_base_name[base].append(name)
            self._by_stem[without_suffix(base)].append(name)

    def locate(self, written: Sequence[str], annotation_file: str, role: str, subset: str = "") -> list[str]:
        """Returns each image's name in the tree, or "" if it is not there.

        Args:
            written: The names as the annotation file has them.
            annotation_file: Its name in the tree.
            role: The split of these images. Those in another split's folder are not taken.
            subset: The name of the folder that they are expected in. By default, the file's own name tells.

        Raises:
            Ambiguous: If several folders have these images, and nothing tells which is meant.
        """
        by_start = self._matches(written, annotation_file, role)
        most = max(map(len, by_start.values()), default=0)
        subset_key = _key(subset) or stem(annotation_file)
        ranks = {
            start: self._rank(start, 2 * len(matches) >= most, annotation_file, role, subset_key)
            for start, matches in by_start.items()
        }
        starts = sorted(by_start, key=lambda start: (ranks[start], len(by_start[start])), reverse=True)
        if not starts:
            return [""] * len(written)
        found = dict(by_start[starts[0]])
        rivals = [start for start in starts if ranks[start] == ranks[starts[0]] and found.keys() & by_start[start]]
        if len(rivals) > 1:
            raise _which_folder(annotation_file, sorted(rivals))
        name_count = len(set(written))
        for start in starts[1:]:  # bare names, of images that were sorted into folders
            matches = by_start[start]
            is_needed = len(found) < _MAIN_FRACTION * name_count or self._tree.roles.of(start)
            if is_needed and ranks[start].is_original and len(matches) > 1 and found.keys().isdisjoint(matches):
                found |= matches
        return [found.get(name, "") for name in written]

    def _matches(self, written: Sequence[str], annotation_file: str, role: str) -> dict[str, _Matches]:
        """Returns what each start would find. Stated folders are dropped only if no image lies in any of them."""
        whole: dict[str, _Matches] = defaultdict(dict)
        shortened: dict[str, _Matches] = defaultdict(dict)
        for name in dict.fromkeys(written):
            *stated, base = _key(name).split("/")
            stated_role = role or paths.stated_role(stated)
            for candidate in self._candidates(stated, base):
                if not paths.may_have_role(self._tree, candidate, stated_role):
                    continue
                folders = candidate.split("/")[:-1]
                shared = _shared_length(stated[::-1], [_key(folder) for folder in folders[::-1]])
                start = "/".join(folders[: len(folders) - shared])
                matches = whole[start] if shared == len(stated) else shortened[start]
                if name not in matches or candidate.endswith(base_name(name)):  # the same letter case wins
                    matches[name] = candidate
        by_start = self._within_reach(whole, annotation_file)
        if by_start:
            return by_start
        unshared = {start: _without_shared_files(matches) for start, matches in shortened.items()}
        return self._within_reach(unshared, annotation_file)

    def _candidates(self, stated: Sequence[str], base: str) -> list[str]:
        """The last folder narrows the search where each example has a folder, and all have one name."""
        in_folder = self._by_last_parts.get((stated[-1], base)) if stated else None
        return in_folder or self._by_base_name.get(base) or self._by_stem.get(base) or []

    def _within_reach(self, by_start: dict[str, _Matches], annotation_file: str) -> dict[str, _Matches]:
        """Drops the starts that lie in the folder of another annotation file, or on the way to it."""

        def is_within_reach(start: str) -> bool:
            folders = start.split("/")
            shared = _closeness(start, _home_of(annotation_file))
            return not start or shared == len(folders) or "/".join(folders[: shared + 1]) not in self._above_homes

        return {start: matches for start, matches in by_start.items() if matches and is_within_reach(start)}

    def _rank(self, start: str, has_many: bool, annotation_file: str, role: str, subset: str) -> _Rank:
        folders = _key(start).split("/")
        words = splits.words(" ".join(folders[-2:]))
        is_subset = any(f"_{subset}".endswith(f"_{folder}") for folder in folders[-2:] if folder != "annotations")
        return _Rank(
            is_original=_DERIVED_WORDS.isdisjoint(words),
            is_subset=is_subset,
            is_in_split=bool(role) and self._tree.roles.of(start) == role,
            has_many=has_many,
            closeness=_closeness(start, _home_of(annotation_file)),
            is_usual=start == folder_of(annotation_file) or not _IMAGE_WORDS.isdisjoint(splits.words(folders[-1])),
        )


def _which_folder(annotation_file: str, starts: list[str]) -> Ambiguous:
    question = f"The images that {annotation_file} names are in each of {short_list(starts)}. Which were annotated?"
    return Ambiguous(question, [Reading(f"those in {start}/", {"data.input": start}) for start in starts if start])


def _home_of(annotation_file: str) -> str:
    """Returns the folder that an annotation file describes. Images below annotations/ itself are mostly masks."""
    folder = folder_of(annotation_file)
    return folder_of(folder) if base_name(folder).casefold() == "annotations" else folder


def _without_shared_files(matches: _Matches) -> _Matches:
    """Without their folders, a/1.jpg and b/1.jpg would both be 1.jpg, which may be either."""
    uses = Counter(matches.values())
    return {written: name for written, name in matches.items() if uses[name] == 1}


def _closeness(first: str, second: str) -> int:
    return _shared_length(first.split("/"), second.split("/")) if first and second else 0


def _shared_length(first: Sequence[str], second: Sequence[str]) -> int:
    return len(posixpath.commonprefix([list(first), list(second)]))


def _key(path: str) -> str:
    """Returns a path in lower case and with forward slashes, without what leads up to the root or to a parent."""
    normalized = posixpath.normpath(paths.folded(path))
    return "/".join(part for part in normalized.split("/") if part not in ("", ".", ".."))
