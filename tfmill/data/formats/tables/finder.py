"""Finds the file that a table's cell means. A file that is gone is not replaced by a namesake from another folder."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tfmill.base import some, text
from tfmill.data.formats.base import Tree
from tfmill.data.formats.evidence.namesakes import speaks_of_masks
from tfmill.modalities.audio import audio_codec
from tfmill.modalities.image import image_codec

# How a folder fits a stated one: it is that one, ends in it, is its ending, or has only files of the same names.
_EXACT, _LONGER, _SHORTER, _RENAMED, _NONE = range(5)
_PICTURE_SUFFIXES = image_codec.SUFFIXES | image_codec.UNSUPPORTED


class Resolved(NamedTuple):
    files: list[list[str]]  # for each cell: none if it is gone, and several if the cell is ambiguous
    notes: list[str]


class Finder:
    """Cells may have any letter case and either slash, and lack the suffix or the first folders."""

    def __init__(self, tree: Tree, names: Iterable[str]) -> None:
        self._tree = tree
        self._by_stem: dict[str, dict[str, list[str]]] = defaultdict(dict)  # and by folder
        self._folders: dict[str, str] = {}  # as spelt on disk
        self.count = 0
        for name in names:
            folder, _, base = _folded(name).rpartition("/")
            self._by_stem[_stem(base)].setdefault(folder, []).append(name)
            self._folders[folder] = name.rpartition("/")[0]
            self.count += 1

    def knows(self, cell: str) -> bool:
        base = _folded(cell).rpartition("/")[2]
        return base in self._by_stem or (_stem(base) in self._by_stem and self._is_full(base))

    def _is_full(self, base: str) -> bool:
        """Whether its last dot begins a suffix."""
        if is_named_like_data(base):
            return True
        return any(_base(name) == base for names in self._by_stem.get(_stem(base), {}).values() for name in names)

    def resolve(self, cells: Sequence[str], table: str, role: str) -> Resolved:
        """`table` is the table's own name in the tree, and `role` the split that it stands for."""
        stated = [_folded(cell).rpartition("/")[::2] for cell in cells]
        bases: dict[str, list[str]] = defaultdict(list)
        for folder, base in stated:
            bases[folder].append(base)
        home, notes = _folded(table).rpartition("/")[0], []
        places = {folder: self._places(folder, bases[folder], home) for folder in bases}
        best = min((rank for folder, (rank, _) in places.items() if folder), default=_EXACT)
        # A looser fit than the other rows have means that this folder is gone, and a like-named one remains.
        allowed = {
            folder: [one for one in found if not (role and rank >= _RENAMED and self._role(one) not in ("", role))]
            for folder, (rank, found) in places.items()
            if not folder or rank <= best or (rank == _SHORTER and _is_absolute(folder))
        }

        def lookup(any_suffix: bool) -> list[list[str]]:
            found = [self._in(allowed.get(folder, ()), base, any_suffix) for folder, base in stated]
            return self._preferred(found, [folder for folder, _ in stated], cells, home, role)

        found = lookup(any_suffix=False)
        if not all(found) and 2 * sum(map(bool, found)) < sum(map(bool, loose := lookup(any_suffix=True))):
            cell, (name, *_) = next(
                (c, now) for c, was, now in zip(cells, found, loose, strict=True) if now and not was
            )
            notes.append(f"{table} gives other suffixes than the files have: {cell} is taken for {name}.")
            found = loose
        if best == _RENAMED and (moved := [(c, one[0]) for c, one in zip(cells, found, strict=True) if one]):
            emptied = (self._tree.path(cell.replace("\\", "/")).parent for cell in cells[:20] if "/" in _folded(cell))
            if 10 * len(moved) < 9 * len(cells) or any(folder.is_dir() for folder in emptied):
                return Resolved([[] for _ in cells], [])
            cell, name = moved[0]
            notes.append(f"None of the folders in {table} is here, so names alone count: {cell} is taken for {name}.")
        if "" in bases:
            notes += self._check_strays(found, [not folder for folder, _ in stated], table, role)
        return Resolved(found, list(map(text.clean, notes)))

    def _check_strays(self, found: list[list[str]], are_bare: list[bool], table: str, role: str) -> list[str]:
        """Where nearly all bare names lie in one folder, the few elsewhere may be namesakes of files that are gone.

        Those in another split are dropped from `found`, and the others get a warning.
        """
        homes = {at: names[0].rpartition("/")[0] for at, names in enumerate(found) if are_bare[at] and len(names) == 1}
        usual, count = Counter(homes.values()).most_common(1)[0] if homes else ("", 0)
        strays = [at for at, folder in homes.items() if folder != usual] if 10 * count >= 9 * len(homes) else []
        for at in strays:
            if role and self._tree.roles.of(usual) == role and self._tree.roles.of(homes[at]) not in ("", role):
                found[at] = []
        doubted = [name for at in strays for name in found[at]]
        advice = "If that is a namesake of a file that is gone, put the folders into the table."
        shown = (
            f"{table} names files without their folder. Nearly all are in {usual or '.'}/, but not {some(doubted, 3)}."
        )
        return [f"{shown} {advice}"] if doubted else []

    def _places(self, stated: str, bases: list[str], home: str) -> tuple[int, list[str]]:
        """The folders that a stated one may be, and how loosely they fit."""
        root = _folded(self._tree.root)
        if stated:
            exact = [posixpath.normpath(posixpath.join(root, start, stated)) for start in (home, "")]
            inside = [f"{one}/".removeprefix(f"{root}/").rstrip("/") for one in exact]
            if here := [folder for folder in inside if folder in self._folders][:1]:
                return _EXACT, here
        holding = {folder for base in bases for stem in {base, _stem(base)} for folder in self._by_stem.get(stem, ())}
        if not stated:
            return _EXACT, sorted(holding)
        ranks = {folder: _fit(stated, folder, root) for folder in holding}
        best = min(ranks.values(), default=(_NONE, 0))
        return best[0], sorted(folder for folder, rank in ranks.items() if rank == best)

    def _in(self, folders: Sequence[str], base: str, any_suffix: bool) -> list[str]:
        def under(stem: str) -> list[str]:
            by_folder = self._by_stem.get(stem, {})
            wanted = folders if len(folders) <= len(by_folder) else [one for one in by_folder if one in folders]
            return [name for folder in wanted for name in by_folder.get(folder, ())]

        namesakes = under(_stem(base))
        found = [name for name in namesakes if _base(name) == base] or under(base)
        return found or (namesakes if any_suffix and is_named_like_data(base) else [])

    def _preferred(
        self, found: list[list[str]], stated: list[str], cells: Sequence[str], home: str, role: str
    ) -> list[list[str]]:
        """Of namesakes, the one beside the table or in its split. The others' folders then count for no row."""
        if not home and all(len(names) < 2 for names in found):
            return found

        def rank(name: str) -> tuple[bool, bool, bool]:
            folder = _folded(name).rpartition("/")[0]
            is_near = bool(home) and f"{folder}/".startswith(f"{home}/") and not speaks_of_masks(folder)
            return is_near, self._role(folder) == role != "", folder == home

        def places(at: int) -> dict[str, tuple[str, str]]:
            return {name: (stated[at], name.rpartition("/")[0]) for name in found[at]}

        hits = Counter(place for at in range(len(found)) for place in places(at).values())
        passed_over = set()
        for at, names in enumerate(found):
            if len(names) > 1:
                where, best = places(at), max(names, key=rank)
                lower = {where[name] for name in names if rank(name) < rank(best)}
                passed_over |= {place for place in lower if hits[place] <= 2 * hits[where[best]]}
        is_local = bool(home) and 2 * sum(rank(names[0])[0] for names in found if len(names) == 1) > len(found)
        result = []
        for at, cell in enumerate(cells):
            names = [name for name, place in places(at).items() if place not in passed_over]
            names = [name for name in names if rank(name)[0]] if is_local and not stated[at] else names
            if len(names) > 1:
                ranks = {name: (rank(name), name.endswith(cell.rpartition("/")[2])) for name in names}
                names = [name for name in names if ranks[name] == max(ranks.values())]
            result.append(names)
        return result

    def _role(self, folder: str) -> str:
        return self._tree.roles.of(self._folders[folder])


def _fit(stated: str, folder: str, root: str) -> tuple[int, int]:
    """The kind of fit, and the more last folders agree the lower the second number."""
    theirs, ours = stated.strip("/").split("/"), f"{root}/{folder}".strip("/").split("/")
    shared = len(posixpath.commonprefix([theirs[::-1], ours[::-1]]))  # type: ignore[type-var,arg-type,unused-ignore]
    depth = folder.count("/") + 1 if folder else 0
    if shared == len(theirs):
        return (_EXACT if shared >= depth else _LONGER), -shared
    return (_SHORTER if shared >= max(depth, 1) else _RENAMED), -shared


def is_named_like_data(cell: str) -> bool:
    return image_codec.suffix(cell) in _PICTURE_SUFFIXES or audio_codec.is_named_like_one(cell)


def _is_absolute(folder: str) -> bool:
    return bool(re.match(r"/|\w+:|\.\./", folder))


def _folded(name: str) -> str:
    folded = text.clean(name).casefold().replace("\\", "/")
    return re.sub(r"^(\./)+|(?<=/)/+", "", folded) if folded.startswith("./") or "//" in folded else folded


def _base(name: str) -> str:
    return text.clean(name.rpartition("/")[2]).casefold()


def _stem(base: str) -> str:
    return base.rpartition(".")[0] or base
