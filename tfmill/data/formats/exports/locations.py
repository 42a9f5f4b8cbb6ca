"""Finds the files that an export names by the paths and URLs of another machine. Nothing is downloaded.

A path means the file whose own path ends most like it. A file that is gone is not replaced by a file of the same name
from another folder or split.
"""

import base64
import contextlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from tfmill.base import InputError, short_list
from tfmill.data.formats.base import Tree
from tfmill.data.formats.common import paths
from tfmill.data.formats.file_names import base_name, folder_of

Parts = tuple[str, ...]  # of a path

# Label Studio serves a file from its disk (d), from its own storage (filepath) or from a bucket (fileuri).
_SERVED_FILE = re.compile(r"/\?(d|filepath|fileuri)=(.*)", re.DOTALL)
_UPLOAD = re.compile(r"(?:^|/)upload/(?:\d+/[^/]+|[0-9a-f]{8}-[^/]+)$|^/data/upload/[^/]+$")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_DOWNLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}__")  # of the files in Label Studio's exports "with images"


class Reference(NamedTuple):
    """A path or URL, and the name in the tree of the document that holds it."""

    document: str
    written: str


class _Match(NamedTuple):
    name: str  # in the tree
    stated: Parts  # the folders that the reference gives
    shared: int  # how many of its last folders the file has too

    @property
    def old_root(self) -> Parts:
        """The stated folders above those that are shared."""
        return self.stated[: len(self.stated) - self.shared]


def find(tree: Tree, names: Sequence[str], references: Collection[Reference]) -> dict[Reference, str]:
    """Returns the name in the tree for each reference whose file is there.

    Args:
        tree: The data set's files.
        names: The images or clips among them.
        references: What to look for.

    Raises:
        InputError: If a reference fits several files equally well.
    """
    present = set(names)
    exact = {reference: name for reference in references if (name := exact_name(tree, reference)) in present}
    others = [reference for reference in references if reference not in exact]
    # An export whose own paths are right has no need of look-alikes.
    rooted = {reference.document for reference in exact if "/" in reference.written}
    others = [ref for ref in others if ref.document not in rooted or not _is_relative_or_inside(tree, ref.written)]
    if not others:
        return exact
    index = _Index(tree, names)
    matches = {reference: match for reference in others if (match := index.match(reference))}
    return exact | _consistent(matches)


def spellings(written: str) -> list[str]:
    """Returns the paths that a reference may stand for, the likeliest first.

    Example:
        >>> spellings("/data/local-files/?d=parts/lid%201.jpg")
        ['parts/lid 1.jpg', 'parts/lid%201.jpg']
    """
    served = _SERVED_FILE.search(written)
    if served:
        path = served[2]
        if served[1] == "fileuri":
            with contextlib.suppress(ValueError):
                path = base64.urlsafe_b64decode(unquote(path)).decode()
        spelt = [unquote(path), path]
    elif written.lower().startswith(("http://", "https://")):
        path = written
        with contextlib.suppress(ValueError):
            path = urlsplit(written).path
        spelt = [unquote(path), path]
    else:
        spelt = [written, unquote(written)]
    return list(dict.fromkeys(path.replace("\\", "/") for path in spelt))


class _Index:
    """The files by each ending of their paths: the name alone, the last folder with the name, and so on."""

    def __init__(self, tree: Tree, names: Sequence[str]) -> None:
        self._tree = tree
        self._by_ending = paths.by_ending(names, self._spelling)
        self._by_upload_name: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._by_upload_name[_as_uploaded(base_name(self._spelling(name)))].append(name)

    def _spelling(self, name: str) -> str:
        *folders, base = _parts(f"{base_name(self._tree.root)}/{name}")
        return "/".join([*folders, _DOWNLOAD_PREFIX.sub("", base)])

    def match(self, reference: Reference) -> _Match | None:
        """Returns the file that fits best, if any does."""
        for stated, shared, candidates in self._candidates(reference.written):
            role = paths.stated_role(stated) or self._tree.roles.of(folder_of(reference.document))
            candidates = [name for name in candidates if paths.may_have_role(self._tree, name, role)]
            if candidates:
                return _Match(_only(candidates, reference), stated, shared)
        return None

    def _candidates(self, written: str) -> Iterator[tuple[Parts, int, list[str]]]:
        """Yields the stated folders, how many of them are shared, and the files that share so many."""
        for path in spellings(written):
            parts = _parts(path)
            if not parts:
                continue
            base = _DOWNLOAD_PREFIX.sub("", parts[-1])
            # An upload's folder is its project's number, which says nothing of where the file came from.
            is_upload = bool(_UPLOAD.search(path))
            stated = () if is_upload else parts[:-1]
            for ending in paths.endings("/".join([*stated, base])):
                if candidates := self._by_ending.get(ending):
                    yield stated, ending.count("/"), candidates
                    break
            if is_upload:
                yield (), 0, self._by_upload_name.get(_as_uploaded(_UPLOAD_PREFIX.sub("", base)), [])


def exact_name(tree: Tree, reference: Reference) -> str:
    """Returns the name in the tree that a path has if it is taken as it is, from its document's folder."""
    path = reference.written.replace("\\", "/")
    if path.startswith(f"{tree.root}/"):
        return path.removeprefix(f"{tree.root}/")
    folder = tree.outside.get(folder_of(path))
    if folder is not None:
        return posixpath.join(folder, base_name(path))
    return posixpath.normpath(posixpath.join(folder_of(reference.document), path))


def _is_relative_or_inside(tree: Tree, written: str) -> bool:
    return written.startswith(f"{tree.root}/") or not re.match(r"[/\\]|\w+:", written)


def _only(candidates: list[str], reference: Reference) -> str:
    """Prefers the files under the document's folder, and then those whose name has the same letter case."""
    if len(candidates) > 1:
        folder = folder_of(reference.document)
        candidates = [name for name in candidates if name.startswith(f"{folder}/")] or candidates
        candidates = [name for name in candidates if reference.written.endswith(base_name(name))] or candidates
    if len(candidates) > 1:
        raise InputError(
            f"{reference.document} names {reference.written}, which could be any of {short_list(candidates)}. "
            "Keep one of them, or give the files the names and folders that the export has."
        )
    return candidates[0]


def _consistent(matches: dict[Reference, _Match]) -> dict[Reference, str]:
    """Drops the matches that better ones contradict.

    If b/cats/1.jpg is cats/1.jpg here, then b/ is this folder, and b/dogs/2.jpg can only be dogs/2.jpg.
    """
    best_by_root: dict[Parts, int] = defaultdict(int)
    best_by_folder: dict[str, int] = defaultdict(int)
    for match in matches.values():
        best_by_root[match.old_root] = max(best_by_root[match.old_root], match.shared)
        best_by_folder[folder_of(match.name)] = max(best_by_folder[folder_of(match.name)], match.shared)

    def is_contradicted(match: _Match) -> bool:
        higher_roots = (match.old_root[:depth] for depth in range(len(match.old_root)))
        is_misplaced = any(best_by_root.get(root) for root in higher_roots)
        is_taken = bool(match.stated) and best_by_folder[folder_of(match.name)] > match.shared
        return is_misplaced or is_taken

    return {reference: match.name for reference, match in matches.items() if not is_contradicted(match)}


def _parts(path: str) -> Parts:
    return tuple(part for part in paths.folded(path).split("/") if part not in ("", "."))


def _as_uploaded(base: str) -> str:
    """Django, which stores Label Studio's uploads, turns spaces into underscores and drops other punctuation."""
    return re.sub(r"[^-\w.]", "", base.strip().replace(" ", "_"))
