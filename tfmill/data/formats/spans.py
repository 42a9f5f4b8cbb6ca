"""Data that arrives as numbered or dated folders, called spans, and which of them a run takes."""

import os
import re
import time
from pathlib import Path
from typing import NamedTuple

from tfmill.base import InputError, did_you_mean, text
from tfmill.config.settings import Data
from tfmill.data.formats import ignored_files
from tfmill.data.formats.file_names import base_name
from tfmill.data.formats.tree import Tree, is_tfmill_output
from tfmill.io import archives, files
from tfmill.store.plan import LeftOut

_SPAN_NAME = re.compile(r"span[-_]?\d+|\d{4}-\d\d-\d\d([T_ -][\d:-]+)?", re.IGNORECASE)
_PARTIAL_FILE = re.compile(r"\.(part|partial|tmp|crdownload|filepart|gstmp)$|^\..+\.[a-z]{3,4}\.\w{6}$", re.IGNORECASE)
_SUCCESS_MARKER = "_SUCCESS"
_NOT_READY = "empty or still being copied, and left for a later run"
_NOT_A_SPAN = "not named like a span (span-1, 2026-01-31); rename it, or read all as one data set with data.spans=false"


class Spans(NamedTuple):
    """The spans that a run takes, and what lies beside them."""

    taken: list[Path]  # folders or archives, oldest first
    others: dict[Path, str]  # everything else in their folder, with the reason why it is not taken

    def left_out(self) -> list[LeftOut]:
        """Returns the `others` as the plan shows them. An empty folder is listed only if it is an unfinished span."""
        entries = []
        for path, reason in self.others.items():
            name = text.normalize_name(path.name)
            count = 1
            if path.is_dir():
                tree = Tree.at(path, str(path))
                name += "/"
                count = len(tree.names) + len(tree.hidden)
            if count or reason == _NOT_READY:
                entries.append(LeftOut(path=name, files=count, reason=reason))
        return entries


def name_of(span: Path) -> str:
    """Returns a span's name, without the suffix if it is an archive."""
    for suffix in archives.SUFFIXES:
        if span.name.lower().endswith(suffix) and not span.is_dir():
            return span.name[: -len(suffix)]
    return span.name


def select(data: Data, root: Path | None = None) -> Spans | None:
    """Finds the spans in data.path, and takes the newest that are complete.

    Args:
        data: The recipe's `data` section.
        root: data.path, if the caller has listed it already.

    Returns:
        The selection, or None if the data is not in spans.

    Raises:
        InputError: If the recipe asks for spans and there are none, data.exclude is misspelt, or no span is ready.
    """
    root = root or files.path(data.path)
    is_folder = _list_entries(files.with_listing(root)) if _may_have_spans(root, data) else {}
    spans = _find_spans(is_folder, is_required=bool(data.spans))
    if not spans:
        if data.window or data.exclude or data.spans:
            raise InputError(f"{data.path} has no spans, such as span-1 or 2026-01-31, to take or leave out.")
        return None
    names = [name_of(span) for span in spans]
    _check_excluded_names(data, names)
    taken, others = _take_newest(spans, is_folder, data)
    if not taken:
        raise InputError(f"No span of {data.path} is ready: each is left out, empty or still being copied.")
    for entry in is_folder.keys() - spans:
        others[entry] = "a span of its name is here" if name_of(entry) in names else _NOT_A_SPAN
    in_order = sorted(others, key=lambda entry: text.natural_sort_key(entry.name))
    return Spans(taken, {entry: others[entry] for entry in in_order})


def _may_have_spans(root: Path, data: Data) -> bool:
    if not root.is_dir() or data.spans is False:
        return False
    return bool(data.spans) or any(_SPAN_NAME.match(entry.name) for entry in root.iterdir())


def _list_entries(root: Path) -> dict[Path, bool]:
    """Returns everything in the folder that is not ignored, and whether it is a folder."""
    entries = {}
    for entry in root.iterdir():
        is_folder = entry.is_dir()
        is_ignored = _is_ignored_folder(entry) if is_folder else ignored_files.matches_file(entry.name)
        if not is_ignored:
            entries[entry] = is_folder
    return entries


def _is_ignored_folder(folder: Path) -> bool:
    if ignored_files.matches_folder(folder.name):
        return True
    # Converted records may be a span themselves.
    return not _SPAN_NAME.fullmatch(folder.name) and is_tfmill_output(folder)


def _find_spans(is_folder: dict[Path, bool], is_required: bool) -> list[Path]:
    """Returns the entries that are spans, oldest first. `is_required` says that data.spans is true."""
    folders = [entry for entry in is_folder if is_folder[entry]]
    packed = [entry for entry in is_folder if not is_folder[entry] and entry.name.lower().endswith(archives.SUFFIXES)]
    candidates = {name_of(archive): archive for archive in packed}
    candidates |= {folder.name: folder for folder in folders}  # a folder counts before its archive
    names = sorted(candidates, key=text.natural_sort_key)
    spans = [candidates[name] for name in names if _SPAN_NAME.fullmatch(name)]
    if is_required:
        return spans or [candidates[name] for name in names if candidates[name].name[0] not in "._"]
    other_folders = set(folders).difference(spans)
    return spans if len(spans) >= len(other_folders) else []


def _check_excluded_names(data: Data, span_names: list[str]) -> None:
    """A name that is gone is fine, since old spans get deleted. A misspelt one is not."""
    for name in data.exclude:
        if name not in span_names and not _SPAN_NAME.fullmatch(name):
            raise InputError(f"data.exclude names {name}, which is no span.{did_you_mean(name, span_names)}")


def _take_newest(spans: list[Path], is_folder: dict[Path, bool], data: Data) -> tuple[list[Path], dict[Path, str]]:
    """Returns the spans that are taken, oldest first, and why each of the others is not."""
    uses_markers = any(is_folder[span] and (span / _SUCCESS_MARKER).exists() for span in spans)

    def is_complete(span: Path) -> bool:
        if uses_markers and is_folder[span]:
            return (span / _SUCCESS_MARKER).exists()
        return _has_stopped_changing(span, data.settle_seconds)

    taken: list[Path] = []
    reasons = {}
    for span in reversed(spans):
        if name_of(span) in data.exclude:
            reasons[span] = "named in data.exclude"
        elif len(taken) == data.window:
            reasons[span] = "older than data.window"
        elif is_complete(span):
            taken.insert(0, span)
        else:
            reasons[span] = _NOT_READY
    return taken, reasons


def _has_stopped_changing(span: Path, seconds: float) -> bool:
    """If the span changed within the last `seconds`, this waits to see whether it goes on changing."""
    before = _sizes_and_change_times(span)
    if not before or any(_PARTIAL_FILE.search(base_name(name)) for name in before):
        return False
    age = time.time() - max(changed for _, changed in before.values())
    if age >= seconds:
        return True
    time.sleep(min(seconds, seconds - age))
    return _sizes_and_change_times(files.path(span)) == before  # afresh, and not from the listing


def _sizes_and_change_times(span: Path) -> dict[str, tuple[int, float]]:
    try:
        members = files.list_files(span) if span.is_dir() else {"": span}
        stats = {name: file.stat() for name, file in members.items()}
    except FileNotFoundError:  # renamed in the meantime
        return {}
    # Copying often keeps a file's modification time, and never its change time. Buckets have only the former.
    return {
        name: (stat.st_size, stat.st_ctime if isinstance(stat, os.stat_result) else stat.st_mtime)
        for name, stat in stats.items()
    }
