"""Finds the file that a table's cell means.

A file that is gone is not replaced by a file of the same name from another folder.
"""

import enum
import os
import posixpath
import re
import urllib.parse
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Postfix

from tfmill.base import text
from tfmill.data.formats.base import Tree
from tfmill.data.formats.common import examples, paths
from tfmill.data.formats.file_names import base_name, folder_of, without_suffix
from tfmill.data.formats.heuristics.image_pairs import mentions_masks
from tfmill.modalities.audio import audio_codec


class Resolved(NamedTuple):
    """The files that a column's cells mean, and warnings about what was assumed."""

    files: list[list[str]]  # for each cell: none if it is gone, and several if the cell is ambiguous
    notes: list[str]

    def unambiguous(self) -> list[str]:
        """Returns each cell's file, or "" unless it has exactly one."""
        return [names[0] if len(names) == 1 else "" for names in self.files]


class _Fit(enum.IntEnum):
    """How a folder in the tree fits the one that a cell states, from best to worst."""

    EXACT = 0
    LONGER = 1  # it ends in the stated folder
    SHORTER = 2  # the stated folder ends in it
    RENAMED = 3  # it only has files of the same names
    NONE = 4


class _Cell(NamedTuple):
    written: str
    folder: str  # normalized; empty for a bare file name
    base: str  # normalized


class _Preference(NamedTuple):
    """Orders files of the same name: the greater is the likelier."""

    is_under_table: bool
    is_in_split: bool
    is_beside_table: bool


class FileFinder:
    """An index of files by name. Cells may have any letter case and either slash, and lack the suffix or folders.

    Args:
        tree: The data set's files.
        names: The files that cells may name.

    Attributes:
        file_count: How many files those are.
    """

    def __init__(self, tree: Tree, names: Iterable[str]) -> None:
        self._tree = tree
        self._root = _normalize(tree.root)
        self._outside = {_normalize(path): _normalize(folder) for path, folder in tree.outside.items()}
        self._index: dict[str, dict[str, list[str]]] = defaultdict(dict)  # by normalized stem, and then folder
        self._folders: dict[str, str] = {}  # from the normalized spelling to the one on disk
        self._counts: Counter[str] = Counter()  # by folder
        for name in names:
            folder, _, base = _normalize(name).rpartition("/")
            self._index[without_suffix(base)].setdefault(folder, []).append(name)
            self._folders[folder] = folder_of(name)
            self._counts[folder_of(name)] += 1
        self.file_count = self._counts.total()

    def count_in(self, folder: str) -> int:
        """Counts the files that lie right in a folder."""
        return self._counts[folder]

    def is_file_name(self, cell: str) -> bool:
        """Returns whether some folder has a file of the cell's name, or of that name with another data suffix."""
        base = base_name(_normalize(self._as_spelt_on_disk(cell)))
        if base in self._index:
            return True
        by_folder = self._index.get(without_suffix(base))
        if not by_folder:
            return False
        # The last dot must begin a suffix: the cell 1.5 does not name 1.jpg.
        same_stem = (name for names in by_folder.values() for name in names)
        return has_data_suffix(base) or any(_normalized_base(name) == base for name in same_stem)

    def resolve(self, column: Sequence[str], table: str, role: str) -> Resolved:
        """Finds the files that a column names.

        Args:
            column: The column's cells.
            table: The table's own name in the tree.
            role: The split that the table stands for, or "".
        """
        cells = [_parse_cell(self._as_spelt_on_disk(written)) for written in column]
        table_folder = folder_of(_normalize(table))
        best_fit, folders = self._allowed_folders(cells, table_folder, role)

        def look_up(any_suffix: bool) -> list[list[str]]:
            candidates = [self._files_in(folders.get(cell.folder, ()), cell.base, any_suffix) for cell in cells]
            return self._disambiguate(candidates, cells, table_folder, role)

        notes = []
        matches = look_up(any_suffix=False)
        if not all(matches):
            loose_matches = look_up(any_suffix=True)
            if 2 * sum(map(bool, matches)) < sum(map(bool, loose_matches)):
                gained = [[] if strict else loose for strict, loose in zip(matches, loose_matches, strict=True)]
                notes.append(f"{table} gives other suffixes than the files have: {_describe_match(cells, gained)}.")
                matches = loose_matches
        if best_fit == _Fit.RENAMED and any(matches):
            if not self._are_paths_from_elsewhere(cells, matches, table_folder):
                return Resolved([[] for _ in cells], [])
            example = _describe_match(cells, matches)
            notes.append(f"None of the folders in {table} is here, so names alone count: {example}.")
        return Resolved(matches, list(map(text.normalize_name, notes)))

    def _allowed_folders(self, cells: list[_Cell], table_folder: str, role: str) -> tuple[_Fit, dict[str, list[str]]]:
        """Returns the best fit of any stated folder, and the folders to search for each stated one."""
        bases_by_folder = defaultdict(list)
        for cell in cells:
            bases_by_folder[cell.folder].append(cell.base)
        fits = {stated: self._fitting_folders(stated, bases, table_folder) for stated, bases in bases_by_folder.items()}
        best_fit = min((fit for stated, (fit, _) in fits.items() if stated), default=_Fit.EXACT)
        allowed = {}
        for stated, (fit, folders) in fits.items():
            # A looser fit than the other rows have means that this folder is gone, and a like-named one remains.
            if fit > best_fit and not (fit == _Fit.SHORTER and _is_absolute(stated)):
                continue
            if role and fit >= _Fit.RENAMED:
                folders = [folder for folder in folders if self._role_of(folder) in ("", role)]
            allowed[stated] = folders
        return best_fit, allowed

    def _fitting_folders(self, stated: str, bases: list[str], table_folder: str) -> tuple[_Fit, list[str]]:
        """Returns the folders that a stated one may be, and how well they fit."""
        if stated:
            for start in (table_folder, ""):
                path = posixpath.normpath(posixpath.join(self._root, start, stated))
                relative = f"{path}/".removeprefix(f"{self._root}/").rstrip("/")
                relative = self._outside.get(path, relative)
                if relative in self._folders:
                    return _Fit.EXACT, [relative]
        stems = {*bases, *map(without_suffix, bases)}
        folders = sorted({folder for stem in stems for folder in self._index.get(stem, ())})
        if not stated:
            return _Fit.EXACT, folders
        ranks = {folder: _rank_folder(stated, folder, self._root) for folder in folders}
        best_rank = min(ranks.values(), default=(_Fit.NONE, 0))
        return best_rank[0], [folder for folder in folders if ranks[folder] == best_rank]

    def _files_in(self, folders: Sequence[str], base: str, any_suffix: bool) -> list[str]:
        same_stem = self._files_with_stem(folders, without_suffix(base))
        names = [name for name in same_stem if _normalized_base(name) == base] or self._files_with_stem(folders, base)
        if not names and any_suffix and has_data_suffix(base):
            return same_stem
        return names

    def _files_with_stem(self, folders: Sequence[str], stem: str) -> list[str]:
        by_folder = self._index.get(stem, {})
        if len(folders) > len(by_folder):
            folders = [folder for folder in by_folder if folder in folders]
        return [name for folder in folders for name in by_folder.get(folder, ())]

    def _disambiguate(
        self, candidates: list[list[str]], cells: list[_Cell], table_folder: str, role: str
    ) -> list[list[str]]:
        """Among files of the same name, prefers the one near the table or in its split."""
        if not table_folder and all(len(names) < 2 for names in candidates):
            return candidates
        preferences = {name: self._preference(name, table_folder, role) for names in candidates for name in names}
        outranked = _outranked_folders(candidates, cells, preferences)
        under_table_count = sum(preferences[names[0]].is_under_table for names in candidates if len(names) == 1)
        is_local_table = 2 * under_table_count > len(candidates)
        matches = []
        for cell, names in zip(cells, candidates, strict=True):
            names = [name for name in names if (cell.folder, folder_of(name)) not in outranked]
            if is_local_table and not cell.folder:
                names = [name for name in names if preferences[name].is_under_table]
            if len(names) > 1:
                ranks = {name: (preferences[name], name.endswith(base_name(cell.written))) for name in names}
                best_rank = max(ranks.values())
                names = [name for name in names if ranks[name] == best_rank]
            matches.append(names)
        return matches

    def _preference(self, name: str, table_folder: str, role: str) -> _Preference:
        folder = folder_of(_normalize(name))
        is_under_table = bool(table_folder) and f"{folder}/".startswith(f"{table_folder}/")
        return _Preference(
            is_under_table=is_under_table and not mentions_masks(folder),
            is_in_split=bool(role) and self._role_of(folder) == role,
            is_beside_table=folder == table_folder,
        )

    def _are_paths_from_elsewhere(self, cells: list[_Cell], matches: list[list[str]], table_folder: str) -> bool:
        """Whether the stated folders say nothing about this tree, and nearly all the files are here.

        That holds for URLs and another machine's paths, and where the files lie right beside the table.
        """
        if 10 * sum(map(bool, matches)) < 9 * len(cells):
            return False
        stated = [cell for cell in cells if cell.folder]
        are_beside_table = all(folder_of(_normalize(name)) == table_folder for names in matches for name in names)
        if not are_beside_table and not all(_is_absolute(cell.folder) for cell in stated):
            return False
        folders = {cell.written.replace("\\", "/").rpartition("/")[0] for cell in stated[:20]}
        return not any(os.path.isdir(os.path.join(self._tree.root, folder)) for folder in folders)

    def _as_spelt_on_disk(self, cell: str) -> str:
        """Returns the path in a URL, without its escapes and its query. Label Studio has the path after ?d=."""
        if ("%" not in cell and "?" not in cell) or without_suffix(base_name(_normalize(cell))) in self._index:
            return cell
        return urllib.parse.unquote(cell.rpartition("?d=")[2].partition("?")[0])

    def _role_of(self, normalized_folder: str) -> str:
        return self._tree.roles.of(self._folders[normalized_folder])


def has_data_suffix(cell: str) -> bool:
    """Returns whether the cell ends in the suffix of an image or audio format."""
    return examples.is_image(cell) or audio_codec.has_audio_suffix(cell)


def _outranked_folders(
    candidates: list[list[str]], cells: list[_Cell], preferences: dict[str, _Preference]
) -> set[tuple[str, str]]:
    """Returns the pairs of a stated and an actual folder that lose in some row, and so count for no row.

    A folder that has over twice as many of the table's files as the winner still counts.
    """
    hits = Counter(
        (cell.folder, folder_of(name)) for cell, names in zip(cells, candidates, strict=True) for name in set(names)
    )
    outranked = set()
    for cell, names in zip(cells, candidates, strict=True):
        if len(names) < 2:
            continue
        best = max(names, key=preferences.__getitem__)
        losers = {(cell.folder, folder_of(name)) for name in names if preferences[name] < preferences[best]}
        outranked |= {loser for loser in losers if hits[loser] <= 2 * hits[cell.folder, folder_of(best)]}
    return outranked


def _rank_folder(stated: str, folder: str, root: str) -> tuple[_Fit, int]:
    """Returns a sort key: the kind of fit, and then minus the number of last folders that agree."""
    stated_parts = stated.strip("/").split("/")
    actual_parts = f"{root}/{folder}".strip("/").split("/")
    shared = Postfix.similarity(stated_parts, actual_parts)
    depth = folder.count("/") + 1 if folder else 0
    if shared == len(stated_parts):
        fit = _Fit.EXACT if shared >= depth else _Fit.LONGER
    else:
        fit = _Fit.SHORTER if shared >= max(depth, 1) else _Fit.RENAMED
    return fit, -shared


def _describe_match(cells: list[_Cell], matches: list[list[str]]) -> str:
    row = next(row for row, names in enumerate(matches) if names)
    return f"{cells[row].written} is taken for {matches[row][0]}"


def _parse_cell(written: str) -> _Cell:
    folder, _, base = _normalize(written).rpartition("/")
    return _Cell(written, folder, base)


def _is_absolute(folder: str) -> bool:
    return bool(re.match(r"/|\w+:|\.\./", folder))


def _normalize(name: str) -> str:
    """Returns a path in lower case, with single forward slashes, and without a leading `./`."""
    normalized = paths.folded(name)
    if normalized.startswith("./") or "//" in normalized:
        return re.sub(r"^(\./)+|(?<=/)/+", "", normalized)
    return normalized


def _normalized_base(name: str) -> str:
    return text.normalize_name(base_name(name)).casefold()
