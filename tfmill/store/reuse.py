"""The step cache: a step's output lies in a folder named after a hash of all that it depends on.

The folder's step.json is written last. It holds the step's result, a manifest of the files, and the time of last use.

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
from tfmill.store import lock
from tfmill.store.manifest import Manifest
from tfmill.store.results import Result

R = TypeVar("R", bound=Result)
R_co = TypeVar("R_co", bound=Result, covariant=True)

_MARKER = "step.json"
_KEY_LENGTH = 20
_LIBRARIES = ("tensorflow", "tensorflow-transform", "keras", "pillow", "tifffile", "imagecodecs", "scikit-learn")
_OPTIONAL_LIBRARIES = ("pillow-heif",)  # with it, files are read that were skipped


def digest(*parts: object) -> str:
    """Hashes values that can be written as JSON."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


@functools.cache
def libraries() -> dict[str, str]:
    """Returns the versions of tfmill and of the installed libraries that shape a step's output."""
    installed = {"tfmill": VERSION}
    for name in _LIBRARIES:
        installed[name] = importlib.metadata.version(name)
    for name in _OPTIONAL_LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            installed[name] = importlib.metadata.version(name)
    return installed


def key(*parts: object) -> str:
    """Returns a name for an output made from `parts` with these libraries. One part must be a hash of its code."""
    return digest(libraries(), *parts)[:_KEY_LENGTH]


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
    """Returns the output in `folder`, if the step finished and none of its files has gone or changed."""
    try:
        marker = files.read_json(folder / _MARKER)
        if marker["format"] != kind.FORMAT or _damaged_file(folder, marker):
            return None
        return Output(folder, kind.from_dict(dict(marker["info"])))
    except (OSError, ValueError, KeyError, TypeError):
        return None


def finished(step_folder: Path, kind: type[R]) -> Iterator[Output[R]]:
    """Yields each usable output of a step."""
    for folder in sorted(step_folder.glob("*"), key=str):
        output = find(folder, kind)
        if output:
            yield output


def was_finished(folder: Path) -> bool:
    """Returns whether the step finished, whatever has become of its files since."""
    return (folder / _MARKER).exists()


def obtain(folder: Path, kind: type[R], build: Callable[[Path], R], resumable: bool = False) -> Output[R]:
    """Returns the output in `folder`, building it first if need be.

    Args:
        folder: The output's folder, named by its `key`.
        kind: The type of the step's result.
        build: Writes the output's files into the folder that it is given, and returns the result.
        resumable: Whether `build` gets the files of an attempt that was cut short, rather than an empty folder.
    """
    output = find(folder, kind)
    if output:
        touch(folder)
        return output
    _report_damage(folder)
    if not resumable or was_finished(folder):
        files.remove(folder)
    folder.mkdir(parents=True, exist_ok=True)
    info = build(folder).to_dict()
    lock.confirm()
    manifest = Manifest.of(folder, files.list_files(folder)).to_dict()
    files.write_json(folder / _MARKER, {"format": kind.FORMAT, "used": time.time(), "info": info, **manifest})
    return Output(folder, kind.from_dict(info), cached=False)  # read back, so that a fresh output equals a reused one


def touch(folder: Path) -> None:
    """Notes that an output was used, which keeps it from being cleared."""
    marker = files.read_json(folder / _MARKER)
    files.write_json(folder / _MARKER, marker | {"used": time.time()})


def mark_used(folder: Path) -> None:
    """Does what `touch` does, for a folder that is no step's output."""
    files.write_json(folder / _MARKER, {"format": Result.FORMAT, "used": time.time()})


def last_used(folder: Path) -> float:
    """Returns when an output was last used. An unfinished one has its time of change, or in a bucket the present."""
    try:
        return float(files.read_json(folder / _MARKER)["used"])
    except (OSError, ValueError, KeyError):
        return time.time() if files.is_remote(folder) else folder.stat().st_mtime


def _damaged_file(folder: Path, marker: dict[str, Any]) -> str | None:
    return Manifest.from_dict(marker).damaged(folder)


def _report_damage(folder: Path) -> None:
    with contextlib.suppress(OSError, ValueError):
        name = _damaged_file(folder, files.read_json(folder / _MARKER))
        if name:
            events.listener().say(f"Damaged   {folder / name} is missing or has changed, so its step runs again.")
