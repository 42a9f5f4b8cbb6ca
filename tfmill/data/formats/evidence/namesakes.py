"""Images that belong together: photos with their masks, and pairs in folders of any name."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from tfmill.data.formats import splits
from tfmill.data.formats.base import Tree
from tfmill.data.formats.evidence import looks

_MASK_WORD = re.compile(r"mask|segm|annot|trimap|gtfine|matte|(?<![a-z])(seg|gt|labels?|truth)(?![a-z])", re.I)
_CORE = re.compile(r"^\D+(?=\d)|([\W_]+[a-z][a-z0-9]*+)++$")
_KINDS_TRIED, _EACH_TRIED, _MOST_COMPARED = 4, 2, 2000


class Masks(NamedTuple):
    mask: str  # one example
    marks: frozenset[str]  # the words of a path that tell masks from photos

    def holds(self, name: str) -> bool:
        return bool(self.marks) and self.marks <= _words(name)


def speaks_of_masks(name: str) -> bool:
    return bool(_MASK_WORD.search(name))


class Namesakes:
    """Looks at a few of the images, each with those whose names are most like its own."""

    def __init__(self, tree: Tree, names: Sequence[str]) -> None:
        self._tree, self._names = tree, names
        self._look = functools.cache(lambda name: looks.of_file(tree.file(name)))

    def masks(self) -> Masks | None:
        """Masks are known by their pixels, together with a name that says so or a photo of their name and size."""
        worded = set(filter(speaks_of_masks, self._names)) if speaks_of_masks(splits.vocabulary(self._names)) else set()
        plain = looks.sampled(set(self._names) - worded) if worded else []
        by_word = list(zip(plain, looks.sampled(worded), strict=False))
        for pairs in (self._with_masks(), by_word):
            judge = looks.are_masks if pairs and pairs[0][1] in worded else looks.are_unnamed_masks
            if judge(self._looks(pairs)):
                photos, masks = ([_words(name) for name in side] for side in zip(*pairs, strict=True))
                return Masks(pairs[0][1], frozenset.intersection(*masks).difference(*photos))
        return None

    def alike(self, are_rivals: Callable[[str, str], bool]) -> tuple[str, str] | None:
        """One of the pairs, if most namesakes that are rivals show the same scene."""
        best = []
        for name, partners in self._partners.items():
            pairs = [(name, other) for other in partners if are_rivals(name, other) and self._looks([(name, other)])]
            best += [max(pairs, key=self._likeness)] if pairs else []
        is_common = len(best) >= 3 and 2 * len(best) >= len(self._partners)
        return max(best, key=self._likeness) if is_common and looks.are_alike(self._looks(best)) else None

    @functools.cached_property
    def _partners(self) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for name in self._names:
            groups[_CORE.sub("", _stem(name))].append(name)
        shared = [group for group in groups.values() if len(group) > 1]
        if 8 * sum(map(len, shared)) < len(self._names):  # a few names agree by chance
            return {}
        by_first = {group[0]: group for group in shared}
        chosen = [by_first[first] for first in looks.sampled(by_first)]
        return {(name := looks.sampled(group, 1)[0]): _nearest(name, group[:_MOST_COMPARED]) for group in chosen}

    def _with_masks(self) -> list[tuple[str, str]]:
        """For each image, a photo and its mask, one of which it is; none at all unless most images have one."""
        each = (
            next((pair for other in others for pair in ((name, other), (other, name)) if self._is_mask_of(*pair)), None)
            for name, others in self._partners.items()
        )
        found = list(filter(None, each))
        return found if 2 * len(found) > len(self._partners) else []

    def _is_mask_of(self, photo: str, mask: str) -> bool:
        seen = self._looks([(photo, mask)])
        return any(one.size == other.size and other.paint and not one.paint for one, other in seen)

    def _likeness(self, pair: tuple[str, str]) -> float:
        ((one, other),) = self._looks([pair])
        return abs(float(one.pattern @ other.pattern))

    def _looks(self, pairs: Iterable[tuple[str, str]]) -> list[tuple[looks.Look, looks.Look]]:
        each = ((self._look(first), self._look(second)) for first, second in pairs)
        return [(first, second) for first, second in each if first and second]


def _nearest(name: str, group: list[str]) -> list[str]:
    """A couple for each way in which a path can differ, so that a hundred numbered classes hide no masks/ folder."""
    folders, kinds = name.split("/")[:-1], defaultdict(list)
    for other in group:
        theirs = other.split("/")[:-1]
        differing = tuple(at for at, (a, b) in enumerate(zip(folders, theirs, strict=False)) if a != b)
        if other != name:
            kinds[len(differing) + abs(len(folders) - len(theirs)), differing].append(other)

    def distance(other: str) -> tuple[int, bool]:
        return Levenshtein.distance(_stem(name), _stem(other)), not speaks_of_masks(other)

    return [one for kind in sorted(kinds)[:_KINDS_TRIED] for one in sorted(kinds[kind], key=distance)[:_EACH_TRIED]]


def _stem(name: str) -> str:
    base = name.rpartition("/")[2].casefold()
    return base.rpartition(".")[0] or base


def _words(name: str) -> frozenset[str]:
    return frozenset(splits.words(name))
