"""Data that arrives as numbered or dated folders, and which of them a run takes."""

import os
import re
import time
from pathlib import Path
from typing import NamedTuple

from tfmill.base import InputError, nearest, text
from tfmill.config.settings import Data
from tfmill.data.formats import litter
from tfmill.data.formats.tree import Tree, is_ours
from tfmill.io import archives, files
from tfmill.store.plan import LeftOut

_NAME = re.compile(r"span[-_]?\d+|\d{4}-\d\d-\d\d([T_ -][\d:-]+)?", re.IGNORECASE)
_PARTIAL = re.compile(r"\.(part|partial|tmp|crdownload|filepart|gstmp)$|^\..+\.[a-z]{3,4}\.\w{6}$", re.IGNORECASE)
_WAITING = "empty or still being copied, and left for a later run"
DONE = "_SUCCESS"


class Spans(NamedTuple):
    taken: list[Path]  # folders or archives, oldest first
    others: dict[Path, str]  # all else that lies beside them, and why it is not taken

    def left_out(self) -> list[LeftOut]:
        found = []
        for path, reason in self.others.items():
            tree = Tree.at(path, str(path)) if path.is_dir() else None
            count = len(tree.names) + len(tree.hidden) if tree else 1
            if count or reason == _WAITING:
                found.append(LeftOut(path=text.clean(path.name) + "/" * bool(tree), files=count, reason=reason))
        return found


def name_of(span: Path) -> str:
    """Without an archive's suffix."""
    suffix = next((suffix for suffix in archives.SUFFIXES if span.name.lower().endswith(suffix)), "")
    return span.name[: len(span.name) - len(suffix)] if suffix and not span.is_dir() else span.name


def select(data: Data, root: Path | None = None) -> Spans | None:
    """None if the data is not in spans. `root` is its path, if the caller has listed it."""
    root = root or files.path(data.path)
    may_have_any = root.is_dir() and data.spans is not False
    may_have_any = may_have_any and (data.spans or any(_NAME.match(entry.name) for entry in root.iterdir()))
    entries = _entries(files.listed(root)) if may_have_any else {}
    packed = (
        one for one, is_folder in entries.items() if not is_folder and one.name.lower().endswith(archives.SUFFIXES)
    )
    by_name = {name_of(one): one for one in packed}
    by_name |= {one.name: one for one, is_folder in entries.items() if is_folder}  # a folder counts before its archive
    folders = [by_name[name] for name in sorted(by_name, key=text.natural)]
    named = {one for name, one in by_name.items() if _NAME.fullmatch(name)}
    found = [one for one in folders if one in named]
    if not data.spans:
        folders = [one for one in folders if one in named or entries[one]]
    if data.spans and not found:
        found = [one for one in folders if one.name[0] not in "._"]
    if not found or (not data.spans and 2 * len(found) < len(folders)):
        if data.window or data.exclude or data.spans:
            raise InputError(f"{data.path} has no spans, such as span-1 or 2026-01-31, to take or leave out.")
        return None
    names = list(map(name_of, found))
    for name in data.exclude:  # a name that is gone is fine, since old spans get deleted; a misspelt one is not
        if name not in names and not _NAME.fullmatch(name):
            raise InputError(f"data.exclude names {name}, which is no span.{nearest(name, names)}")
    stray = "not named like a span (span-1, 2026-01-31); rename it, or read all as one data set with data.spans=false"
    others = {
        one: "a span of its name is here" if name_of(one) in names else stray for one in entries if one not in found
    }
    uses_marks = any(entries[one] and (one / DONE).exists() for one in found)
    taken: list[Path] = []
    for span in reversed(found):
        if name_of(span) in data.exclude:
            others[span] = "named in data.exclude"
        elif len(taken) == data.window:
            others[span] = "older than data.window"
        elif (span / DONE).exists() if uses_marks and entries[span] else _is_at_rest(span, data.settle_seconds):
            taken.insert(0, span)
        else:
            others[span] = _WAITING
    if not taken:
        raise InputError(f"No span of {data.path} is ready: each is left out, empty or still being copied.")
    return Spans(taken, dict(sorted(others.items(), key=lambda other: text.natural(other[0].name))))


def _entries(root: Path) -> dict[Path, bool]:
    """All but litter, and whether each is a folder."""

    def is_data(entry: Path, is_folder: bool) -> bool:
        if not is_folder:
            return not litter.is_file(entry.name)
        # Converted records may be a span themselves.
        return not litter.is_folder(entry.name) and (bool(_NAME.fullmatch(entry.name)) or not is_ours(entry))

    return {entry: is_folder for entry in root.iterdir() if is_data(entry, is_folder := entry.is_dir())}


def _is_at_rest(span: Path, seconds: float) -> bool:
    """Waits, if it changed only just now, to see whether it goes on changing."""
    before = _state(span)
    if not before or any(_PARTIAL.search(name.rpartition("/")[2]) for name in before):
        return False
    age = time.time() - max(changed for _, changed in before.values())
    if age >= seconds:
        return True
    time.sleep(min(seconds, seconds - age))
    return _state(files.path(span)) == before  # not from the listing


def _state(span: Path) -> dict[str, tuple[int, float]]:
    try:
        found = {name: file.stat() for name, file in (files.below(span) if span.is_dir() else {"": span}).items()}
    except FileNotFoundError:  # renamed under our eyes
        return {}
    # Copying often keeps a file's modification time, and never its change time.
    return {name: (s.st_size, s.st_ctime if isinstance(s, os.stat_result) else s.st_mtime) for name, s in found.items()}
