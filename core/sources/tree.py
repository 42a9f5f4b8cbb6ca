"""The files of a data set, without the litter that operating systems and tools leave among them."""

import contextlib
import functools
import os
import re
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import xxhash

from tfmill.core.base import InputError, files
from tfmill.core.formats.description import Description
from tfmill.core.sources import splits
from tfmill.core.store import workdir

_LITTER = re.compile(
    r"\..*|~\$.*|__macosx|__pycache__|@eadir|\$recycle\.bin|system volume information|lost\+found|_success"
    r"|(eh)?thumbs\.db|desktop\.ini|icon\r|.*:zone\.identifier|.*\.(toml|py|ipynb|md)"
    r"|(readme|licen[cs]e|copying|citation)(\.\w+)*\.(txt|html?|rst|pdf|cff)",
    re.IGNORECASE | re.DOTALL,
)
_LITTER_FILES = ("readme", "license", "licence", "copying")  # a folder of that name may be a class
_OURS = (workdir.MARKER, Description.INDEX)  # mark a work folder, or converted records, inside the data
_LONGEST_TICK = 2 * 10**9  # nanoseconds; FAT's
_WORTH_KEEPING = 2**24  # bytes, from which a fingerprint is kept between runs
TABLES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class Tree:
    root: str
    names: list[str]  # relative to the root, sorted
    shown: str  # how messages name it
    focus: str = ""  # the table that the user pointed at, if any

    @classmethod
    def at(cls, location: Path, shown: str, ignore: Collection[str] = ()) -> "Tree":
        if location.is_dir():
            return cls(str(location).rstrip("/"), _names(location, ignore), shown)
        if location.suffix.lower() in TABLES:  # it names files around it
            return cls(str(location.parent), _names(location.parent, ignore), shown, location.name)
        return cls(str(location.parent), [location.name], shown)

    def file(self, name: str) -> str:
        return f"{self.root}/{name}"

    def path(self, name: str) -> Path:
        return files.path(self.file(name))

    def pictures(self) -> Iterator[str]:
        from tfmill.core.formats import pictures  # and NumPy, which a run that finds nothing changed does without

        return (name for name in self.names if pictures.looks_like_one(self.file(name)))

    def under(self, folder: str) -> "Tree":
        prefix = f"{folder}/"
        names = [name[len(prefix) :] for name in self.names if name.startswith(prefix)]
        return replace(self, root=self.file(folder), names=names)

    def wrapped(self) -> "Tree":
        """The same files, seen from one folder up."""
        above, _, own = self.root.rpartition("/")
        return replace(self, root=above, names=[f"{own}/{name}" for name in self.names])

    def unwrapped(self) -> "Tree":
        """Steps into a folder that holds everything, as archives have."""
        if not self.names:
            return self
        first, slash, _ = self.names[0].partition("/")
        if slash and self.names[-1].startswith(f"{first}/") and not splits.is_plain(first):
            return self.under(first).unwrapped()
        return self

    def fingerprint(self) -> str:
        """Covers relative paths and contents. Files that `stat` shows untouched are not read again."""
        if files.is_remote(self.root):
            return self._contents()
        states, place = [_stat(self.file(name)) for name in self.names], repr((self.root, self.focus)).encode()
        stamp = xxhash.xxh3_128_hexdigest(place + repr((self.names, states)).encode())
        kept = files.cache_folder() / "fingerprints" / xxhash.xxh3_128_hexdigest(place)
        with contextlib.suppress(OSError, ValueError, KeyError):
            return str(files.read_json(kept)[stamp])
        if not (memo := _memo(stamp)):
            # A file's times move in ticks, so one that changed just now may change again without a trace.
            is_at_rest = all(changed < time.time_ns() - _LONGEST_TICK for _, _, changed, _ in states)
            memo.append(self._contents())
            if is_at_rest and sum(max(size, 2**14) for size, *_ in states) >= _WORTH_KEEPING:
                with contextlib.suppress(OSError):
                    files.write_json(kept, {stamp: memo[0]})
        return memo[0]

    def _contents(self) -> str:
        total = xxhash.xxh3_128(os.fsencode(self.focus))
        for name in self.names:
            one = xxhash.xxh3_128(os.fsencode(name) + b"\0")
            try:
                with files.reading(self.file(name)) as stream:
                    while chunk := stream.read(2**18):
                        one.update(chunk)
            except OSError as error:  # the source will name it
                one.update(f"unreadable {error.errno}".encode())
            total.update(one.digest())
        return total.hexdigest()


@functools.lru_cache(maxsize=64)
def _memo(stamp: str) -> list[str]:
    return []


def _stat(file: str) -> tuple[int, ...]:
    try:
        status = os.stat(file)
    except OSError:
        return 0, 0, 0, 0
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _names(folder: Path, ignore: Collection[str]) -> list[str]:
    if not files.is_remote(folder):
        return sorted(_walk(str(folder), "", {os.path.realpath(path) for path in ignore}, frozenset()))
    everything = files.below(folder)
    ours = tuple(name.removesuffix(workdir.MARKER) for name in everything if name.endswith(f"/{workdir.MARKER}"))
    theirs = (name for name in everything if not name.startswith(ours))
    return sorted(name for name in theirs if not any(map(_LITTER.fullmatch, name.split("/"))))


def _walk(folder: str, prefix: str, ignore: set[str], above: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above or (prefix and (real in ignore or any(os.path.exists(f"{folder}/{n}") for n in _OURS))):
        return
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from error
    if any(entry.name == workdir.MARKER for entry in entries):
        raise InputError(f"{folder} is a tfmill work folder. Keep the data and the work folder apart.")
    for entry in entries:
        if _LITTER.fullmatch(entry.name):
            continue
        if _is_folder(entry):
            yield from _walk(entry.path, f"{prefix}{entry.name}/", ignore, above | {real})
        elif entry.name.lower() not in _LITTER_FILES and not _is_special(entry):
            yield prefix + entry.name


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _is_special(entry: os.DirEntry[str]) -> bool:
    """A pipe or a device, which could block a read for ever. A broken link stays, to be counted as skipped."""
    return not entry.is_file(follow_symlinks=False) and os.path.exists(entry) and not os.path.isfile(entry)
