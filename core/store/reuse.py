"""Reuse by content: a step's output lies in a folder named after all that it depends on.

TFX's own cache stays off. It is blind to file contents, so it would hide new data.
"""

import functools
import importlib.metadata
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from tfmill.core.base import files
from tfmill.core.base.release import VERSION

FORMAT = 1
_MARKER = "step.json"
_LIBRARIES = ("tensorflow", "tensorflow-transform", "keras", "pillow", "scikit-learn")


def digest(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


@functools.cache
def libraries() -> dict[str, str]:
    return {"tfmill": VERSION, **{name: importlib.metadata.version(name) for name in _LIBRARIES}}


@functools.cache
def _source_digest() -> str:
    sources = sorted(file for top in ("core", "components") for file in (Path(__file__).parents[2] / top).rglob("*.py"))
    return xxhash.xxh3_128_hexdigest(b"".join(source.read_bytes() for source in sources))


def key(*parts: Any) -> str:
    """A name for the result of running this code, with these libraries, on `parts`."""
    return digest(libraries(), _source_digest(), *parts)[:20]


@dataclass(frozen=True)
class Output:
    """A finished step's folder, and what the step recorded about it."""

    folder: Path
    info: dict[str, Any]
    cached: bool = True

    @property
    def key(self) -> str:
        """What later steps depend on. A step may name its result, so that an equal result reruns nothing."""
        return str(self.info.get("key", self.folder.name))


def find(folder: Path) -> Output | None:
    """The output in `folder`, if the step finished and none of its files has gone or changed size."""
    try:
        marker = files.read_json(folder / _MARKER)
        intact = all((folder / name).stat().st_size == size for name, size in marker["files"].items())
    except (OSError, ValueError, KeyError):
        return None
    return Output(folder, marker["info"]) if intact and marker["format"] == FORMAT else None


def finished(step_folder: Path) -> Iterator[Output]:
    for folder in sorted(step_folder.glob("*"), key=str):
        if output := find(folder):
            yield output


def obtain(folder: Path, build: Callable[[Path], dict[str, Any]], resumable: bool = False) -> Output:
    """Returns the output in `folder`, building it first if need be.

    `build` starts from an empty folder, unless it is `resumable` and an earlier attempt was cut short.
    """
    if output := find(folder):
        touch(folder)
        return output
    if not resumable or (folder / _MARKER).exists():
        files.remove(folder)
    folder.mkdir(parents=True, exist_ok=True)
    info = json.loads(json.dumps(build(folder)))  # so that a fresh output equals a reused one
    sizes = {name: file.stat().st_size for name, file in files.below(folder).items()}
    files.write_json(folder / _MARKER, {"format": FORMAT, "used": time.time(), "info": info, "files": sizes})
    return Output(folder, info, cached=False)


def touch(folder: Path) -> None:
    """Notes that an output was used, which keeps it from being cleared."""
    files.write_json(folder / _MARKER, {**files.read_json(folder / _MARKER), "used": time.time()})


def last_used(folder: Path) -> float:
    try:
        return float(files.read_json(folder / _MARKER)["used"])
    except (OSError, ValueError, KeyError):
        return time.time() if files.is_remote(folder) else folder.stat().st_mtime
