"""Reuse by content: a step's output lies in a folder named after all that it depends on.

TFX's own cache stays off. It is blind to file contents, so it would hide new data.
"""

import contextlib
import functools
import importlib.metadata
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import xxhash

from tfmill.base import events
from tfmill.base.release import VERSION
from tfmill.io import files
from tfmill.modalities.image import heif
from tfmill.store import lock
from tfmill.store.manifest import Manifest
from tfmill.store.results import Result

R = TypeVar("R", bound=Result)
R_co = TypeVar("R_co", bound=Result, covariant=True)
_MARKER = "step.json"
_LIBRARIES = ("tensorflow", "tensorflow-transform", "keras", "pillow", "scikit-learn")


def digest(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


@functools.cache
def libraries() -> dict[str, str]:
    found = {"tfmill": VERSION, **{name: importlib.metadata.version(name) for name in _LIBRARIES}}
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # with it, files are read that were skipped
        found[heif.PACKAGE] = importlib.metadata.version(heif.PACKAGE)
    return found


def key(*parts: object) -> str:
    """A name for a result made with these libraries. One of `parts` must be a hash of its code."""
    return digest(libraries(), *parts)[:20]


@dataclass(frozen=True)
class Output(Generic[R_co]):
    """A finished step's folder, and what the step recorded about it."""

    folder: Path
    result: R_co
    cached: bool = True

    @property
    def key(self) -> str:
        """What later steps depend on. A step may name its result, so that an equal result reruns nothing."""
        return str(getattr(self.result, "key", self.folder.name))


def find(folder: Path, kind: type[R]) -> Output[R] | None:
    """The output in `folder`, if the step finished and none of its files has gone or changed."""
    try:
        marker = files.read_json(folder / _MARKER)
        is_usable = marker["format"] == kind.FORMAT and not _damaged(folder, marker)
        return Output(folder, kind.model_validate(marker["info"])) if is_usable else None
    except (OSError, ValueError, KeyError):
        return None


def was_finished(folder: Path) -> bool:
    """Whatever has become of its files since."""
    return (folder / _MARKER).exists()


def _damaged(folder: Path, marker: dict[str, Any]) -> str | None:
    return Manifest.model_validate(marker).damaged(folder)


def finished(step_folder: Path, kind: type[R]) -> Iterator[Output[R]]:
    return filter(None, (find(folder, kind) for folder in sorted(step_folder.glob("*"), key=str)))


def obtain(folder: Path, kind: type[R], build: Callable[[Path], R], resumable: bool = False) -> Output[R]:
    """Returns the output in `folder`, building it first if need be.

    `build` starts from an empty folder, unless it is `resumable` and an earlier attempt was cut short.
    """
    if output := find(folder, kind):
        touch(folder)
        return output
    with contextlib.suppress(OSError, ValueError):
        if name := _damaged(folder, files.read_json(folder / _MARKER)):
            events.listener().say(f"Damaged   {folder / name} is missing or has changed, so its step runs again.")
    if not resumable or was_finished(folder):
        files.remove(folder)
    folder.mkdir(parents=True, exist_ok=True)
    info = build(folder).to_dict()
    lock.confirm()
    seal = Manifest.of(folder, files.below(folder)).to_dict()
    files.write_json(folder / _MARKER, {"format": kind.FORMAT, "used": time.time(), "info": info, **seal})
    return Output(folder, kind.model_validate(info), cached=False)  # so that a fresh output equals a reused one


def touch(folder: Path) -> None:
    """Notes that an output was used, which keeps it from being cleared."""
    files.write_json(folder / _MARKER, {**files.read_json(folder / _MARKER), "used": time.time()})


def mark_used(folder: Path) -> None:
    """As `touch`, for a folder that is no step's output."""
    files.write_json(folder / _MARKER, {"format": 1, "used": time.time()})


def last_used(folder: Path) -> float:
    try:
        return float(files.read_json(folder / _MARKER)["used"])
    except (OSError, ValueError, KeyError):
        return time.time() if files.is_remote(folder) else folder.stat().st_mtime
