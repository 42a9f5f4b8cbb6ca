"""Data that arrives as numbered or dated folders, and which of them a run takes."""

import os
import re
import time
from pathlib import Path
from typing import NamedTuple

from tfmill.core.base import InputError, files, nearest, text
from tfmill.core.recipe.settings import Data

_NAME = re.compile(r"span[-_]?\d+|\d{4}-\d\d-\d\d([T_ -][\d:-]+)?", re.IGNORECASE)
_PARTIAL = re.compile(r"\.(part|partial|tmp|crdownload|filepart|gstmp)$|^\..+\.[a-z]{3,4}\.\w{6}$", re.IGNORECASE)
DONE = "_SUCCESS"


class Spans(NamedTuple):
    taken: list[Path]  # oldest first
    waiting: list[str]


def select(data: Data) -> Spans | None:
    """None if the data is not in spans."""
    root = files.path(data.path)
    folders = [one for one in root.iterdir() if one.is_dir()] if root.is_dir() and data.spans is not False else []
    found = sorted((one for one in folders if _NAME.fullmatch(one.name)), key=lambda one: text.natural(one.name))
    if data.spans and not found:
        found = sorted((one for one in folders if one.name[0] not in "._"), key=lambda one: text.natural(one.name))
    if not found or (not data.spans and 2 * len(found) < len(folders)):
        if data.window or data.exclude or data.spans:
            raise InputError(f"{data.path} has no spans, such as span-1 or 2026-01-31, to take or leave out.")
        return None
    names = [one.name for one in found]
    for name in data.exclude:  # a name that is gone is fine, since old spans get deleted; a misspelt one is not
        if name not in names and not _NAME.fullmatch(name):
            raise InputError(f"data.exclude names {name}, which is no span.{nearest(name, names)}")
    wanted = [one for one in found if one.name not in data.exclude]
    uses_marks = any((one / DONE).exists() for one in found)
    taken: list[Path] = []
    waiting = []
    for span in reversed(wanted):
        if len(taken) == data.window:
            break
        if (span / DONE).exists() if uses_marks else _is_at_rest(span, data.settle_seconds):
            taken.insert(0, span)
        else:
            waiting.append(span.name)
    if not taken:
        raise InputError(f"No span of {data.path} is ready: each is left out, empty or still being copied.")
    return Spans(taken, waiting)


def _is_at_rest(span: Path, seconds: float) -> bool:
    """Waits, if it changed only just now, to see whether it goes on changing."""
    before = _state(span)
    if not before or any(_PARTIAL.search(name.rpartition("/")[2]) for name in before):
        return False
    age = time.time() - max(changed for _, changed in before.values())
    if age >= seconds:
        return True
    time.sleep(min(seconds, seconds - age))
    return _state(span) == before


def _state(span: Path) -> dict[str, tuple[int, float]]:
    try:
        found = {name: file.stat() for name, file in files.below(span).items()}
    except FileNotFoundError:  # renamed under our eyes
        return {}
    # Copying often keeps a file's modification time, and never its change time.
    return {name: (s.st_size, s.st_ctime if isinstance(s, os.stat_result) else s.st_mtime) for name, s in found.items()}
