"""The files of a data set, without the litter that operating systems and tools leave among them."""

import functools
import itertools
import os
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar, cast

import xxhash

from tfmill.base import InputError
from tfmill.data.formats import litter, splits
from tfmill.io import files, hashing
from tfmill.io.bucket_paths import BucketPath
from tfmill.store import workdir
from tfmill.store.description import Description

T = TypeVar("T")
ANSWERS = ".tfmill-answers"
_OURS = (workdir.MARKER, Description.INDEX, ANSWERS)  # mark a work folder, records or answers inside the data


class Contents(NamedTuple):
    fingerprint: str  # covers relative paths and contents
    of_files: Mapping[str, bytes] = MappingProxyType({})  # a hash of each file's content, by its full name


@dataclass(frozen=True)
class Tree:
    root: str
    names: list[str]  # relative to the root, sorted
    shown: str  # how messages name it
    focus: str = ""  # the table that the user pointed at, if any
    hidden: list[str] = field(default_factory=list)  # files that may be data, behind a name that begins with a dot
    checksums: dict[str, str] = field(default_factory=dict)  # of files in a bucket, by URL
    _made: dict[Hashable, Any] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def at(cls, location: Path, shown: str, ignore: Collection[str] = ()) -> "Tree":
        is_folder = (location := files.listed(location)).is_dir()
        if not is_folder and location.suffix.lower() not in litter.TABLES:  # a table names files around it
            return cls(str(location.parent), [location.name], shown, checksums=files.checksums(location))
        folder, focus = (location, "") if is_folder else (files.listed(location.parent), location.name)
        found = _names(folder, ignore)
        hidden = {name for name in found if "/." in f"/{name}"}
        names = [name for name in found if name not in hidden]
        return cls(str(folder).rstrip("/"), names, shown, focus, sorted(hidden), files.checksums(folder))

    def file(self, name: str) -> str:
        return f"{self.root}/{name}"

    def path(self, name: str) -> Path:
        return files.path(self.file(name))

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """For what several sources work out, or one in both `claims` and `scan`."""
        if key not in self._made:
            self._made[key] = make()
        return cast(T, self._made[key])

    @functools.cached_property
    def pictures(self) -> list[str]:
        from tfmill.modalities.image import (
            image_codec,  # and NumPy, which a run that finds nothing changed does without
        )

        verdicts = files.each(image_codec.looks_like_one, map(self.file, self.names), self.root)
        return list(itertools.compress(self.names, verdicts))

    @functools.cached_property
    def roles(self) -> splits.Roles:
        """An image's or a clip's own name never gives a split."""
        from tfmill.modalities.audio import audio_codec
        from tfmill.modalities.image import image_codec

        examples = (*(f".{suffix}" for suffix in image_codec.SUFFIXES), *audio_codec.SUFFIXES)
        stems = {name.rpartition(".")[0] for name in self.names if name.lower().endswith(examples)}  # and their notes'
        return splits.Roles({n.rpartition("/")[0] if n.rpartition(".")[0] in stems else n for n in self.names})

    def under(self, folder: str) -> "Tree":
        prefix = f"{folder}/"
        names = [name[len(prefix) :] for name in self.names if name.startswith(prefix)]
        hidden = [name[len(prefix) :] if name.startswith(prefix) else f"../{name}" for name in self.hidden]
        return replace(self, root=self.file(folder), names=names, hidden=hidden)

    def wrapped(self) -> "Tree":
        """The same files, seen from one folder up."""
        above, _, own = self.root.rpartition("/")
        names, hidden = ([f"{own}/{name}" for name in some] for some in (self.names, self.hidden))
        return replace(self, root=above, names=names, hidden=hidden)

    def unwrapped(self) -> "Tree":
        """Steps into a folder that holds everything, as archives have."""
        if not self.names:
            return self
        first, slash, _ = self.names[0].partition("/")
        if slash and self.names[-1].startswith(f"{first}/") and not splits.is_plain(first):
            return self.under(first).unwrapped()
        return self

    def contents(self) -> Contents:
        """Objects in a bucket are known by their checksums, and are not read."""
        places = [self.file(name) for name in self.names]
        if files.is_remote(self.root):
            listed = [(name, self.checksums[place]) for name, place in zip(self.names, places, strict=True)]
            fingerprint = xxhash.xxh3_128_hexdigest(repr((self.focus, self.hidden, listed)).encode())
            return Contents(fingerprint, {place: self.checksums[place].encode() for place in places})
        hashes = hashing.of_files(self.root, self.names)
        fingerprint = xxhash.xxh3_128_hexdigest(os.fsencode("\0".join([self.focus, *self.hidden])) + b"".join(hashes))
        return Contents(fingerprint, dict(zip(places, hashes, strict=True)))


def stem(name: str) -> str:
    """What an example shares with a note about it: its own name, without the suffix and in any letter case."""
    return name.rpartition("/")[2].rpartition(".")[0].casefold()


def is_ours(folder: str | Path) -> bool:
    if isinstance(folder, BucketPath):
        return any((folder / name).exists() for name in _OURS)
    return any(os.path.exists(f"{folder}/{name}") for name in _OURS)


def _names(folder: Path, ignore: Collection[str]) -> list[str]:
    if not files.is_remote(folder):
        return sorted(_walk(str(folder), "", {os.path.realpath(path) for path in ignore}, frozenset()))
    everything = files.below(folder)
    if workdir.MARKER in everything:
        raise _is_a_work_folder(folder)
    marked = {f"{above}/" for above, _, own in (name.rpartition("/") for name in everything) if above and own in _OURS}
    ours = (*marked, *(f"{one.removeprefix(f'{folder}/')}/" for one in ignore))
    theirs = (name for name in everything if not name.startswith(ours))
    return sorted(name for name in theirs if not litter.is_on_path(name))


def _walk(folder: str, prefix: str, ignore: set[str], above: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above or (prefix and (real in ignore or is_ours(folder))):
        return
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        if "/." in f"/{prefix}":  # it would not have been read
            yield f"{prefix}*"
            return
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from error
    if any(entry.name == workdir.MARKER for entry in entries):
        raise _is_a_work_folder(folder)
    for entry in entries:
        if not _is_folder(entry):
            if not litter.is_file(entry.name) and not _is_special(entry):
                yield prefix + entry.name
        elif not litter.is_folder(entry.name):
            yield from _walk(entry.path, f"{prefix}{entry.name}/", ignore, above | {real})


def _is_a_work_folder(folder: str | Path) -> InputError:
    return InputError(f"{folder} is a tfmill work folder. Keep the data and the work folder apart.")


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _is_special(entry: os.DirEntry[str]) -> bool:
    """A pipe or a device, which could block a read for ever. A broken link stays, to be counted as skipped."""
    return not entry.is_file(follow_symlinks=False) and os.path.exists(entry) and not os.path.isfile(entry)
