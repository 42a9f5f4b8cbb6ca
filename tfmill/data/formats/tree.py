"""The files of a data set, without the ignored files that operating systems and tools leave among them."""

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
from tfmill.data.formats import file_names, ignored_files, splits
from tfmill.data.formats.file_names import base_name, folder_of
from tfmill.io import files, hashing
from tfmill.io.bucket_paths import BucketPath
from tfmill.store import workdir
from tfmill.store.description import Description

T = TypeVar("T")
PREDICTIONS_MARKER = ".tfmill-answers"
# A folder with one of these files is a work folder, or holds records or predictions. It may lie inside the data.
_OUTPUT_MARKERS = (workdir.MARKER, Description.INDEX, PREDICTIONS_MARKER)


class Contents(NamedTuple):
    """Hashes of a data set, by which a run knows what has changed."""

    fingerprint: str  # covers relative paths and contents
    of_files: Mapping[str, bytes] = MappingProxyType({})  # a hash of each file's content, by its full name


@dataclass(frozen=True)
class Tree:
    """The files of a data set, in a local folder or in a bucket.

    Attributes:
        root: The folder's path or URL, without a slash at the end.
        names: The files' paths relative to the root, sorted, with forward slashes.
        shown: What messages call the data set.
        focus: The name of the table that the user pointed at, if data.path is a table and not a folder.
        hidden: Files that may be data, but are left out of `names` because a part of their path begins with a dot.
        outside: Folders beyond the root from which a table names files: each one's full path, and its name in `names`.
        checksums: The checksums of files in a bucket, by URL.

    Example:
        >>> tree = Tree("/data/pets", ["cats/1.jpg", "labels.csv"], shown="pets")
        >>> tree.file("cats/1.jpg")
        '/data/pets/cats/1.jpg'
        >>> tree.under("cats").names
        ['1.jpg']
    """

    root: str
    names: list[str]
    shown: str
    focus: str = ""
    hidden: list[str] = field(default_factory=list)
    checksums: dict[str, str] = field(default_factory=dict)
    outside: dict[str, str] = field(default_factory=dict)
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def at(cls, location: Path, shown: str, ignore: Collection[str] = ()) -> "Tree":
        """Lists the files at a location.

        Args:
            location: A folder or a single file. A table or an annotation file stands for its whole folder, since it
                names files around it.
            shown: What messages call the data set.
            ignore: Folders to leave out, such as a work folder inside the data.

        Raises:
            InputError: If a folder cannot be listed, or the location is a work folder.
        """
        location = files.with_listing(location)
        if location.is_dir():
            folder = location
            focus = ""
        elif location.suffix.lower() in file_names.ANNOTATION_SUFFIXES:
            folder = location.parent
            focus = location.name
            if folder.name.casefold() == "annotations" and location.suffix.lower() in (".json", ".xml"):
                focus = f"{folder.name}/{focus}"  # as in COCO, where the images lie beside that folder
                folder = folder.parent
            folder = files.with_listing(folder)
        else:
            return cls(str(location.parent), [location.name], shown, checksums=files.checksums(location))
        all_names = _list_files(folder, ignore)
        hidden = set(filter(_is_hidden, all_names))
        names = [name for name in all_names if name not in hidden]
        return cls(str(folder).rstrip("/"), names, shown, focus, sorted(hidden), files.checksums(folder))

    def file(self, name: str) -> str:
        """Returns the full path or URL of one of the `names`, as `Item.file` takes it."""
        return f"{self.root}/{name}"

    def path(self, name: str) -> Path:
        """Returns one of the `names` as a path that can be opened, whether it is local or in a bucket."""
        return files.path(self.file(name))

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Returns `compute()`, cached under `key`. Use it for work that both `claims` and `scan` need."""
        if key not in self._cache:
            self._cache[key] = compute()
        return cast(T, self._cache[key])

    @functools.cached_property
    def images(self) -> list[str]:
        """The names of the files that look like images."""
        # The codecs are imported late, so that a run that finds nothing changed does not load NumPy.
        from tfmill.modalities.image import image_codec

        are_images = files.map_concurrently(image_codec.is_image_file, map(self.file, self.names), self.root)
        return list(itertools.compress(self.names, are_images))

    @functools.cached_property
    def audio_files(self) -> list[str]:
        """The names that have the suffix of an audio format."""
        from tfmill.modalities.audio import audio_codec

        return list(filter(audio_codec.has_audio_suffix, self.names))

    @functools.cached_property
    def roles(self) -> splits.Roles:
        """The splits that the folders and tables stand for. The name of an example or its sidecar never gives one."""
        from tfmill.modalities.audio import audio_codec
        from tfmill.modalities.image import image_codec

        image_suffixes = [f".{suffix}" for suffix in image_codec.SUFFIXES]
        example_suffixes = (*image_suffixes, *audio_codec.SUFFIXES)
        example_stems = {name.rpartition(".")[0] for name in self.names if name.lower().endswith(example_suffixes)}
        paths = {folder_of(name) if name.rpartition(".")[0] in example_stems else name for name in self.names}
        return splits.Roles(paths)

    def under(self, folder: str) -> "Tree":
        """Returns the tree of the files in one of its folders."""
        prefix = f"{folder}/"
        names = [name.removeprefix(prefix) for name in self.names if name.startswith(prefix)]
        hidden = [name.removeprefix(prefix) if name.startswith(prefix) else f"../{name}" for name in self.hidden]
        return replace(self, root=self.file(folder), names=names, hidden=hidden)

    def wrapped(self) -> "Tree":
        """Returns the same files, seen from one folder up."""
        parent, _, folder = self.root.rpartition("/")
        names = [f"{folder}/{name}" for name in self.names]
        hidden = [f"{folder}/{name}" for name in self.hidden]
        return replace(self, root=parent, names=names, hidden=hidden)

    def unwrapped(self) -> "Tree":
        """Steps into a folder that holds everything, as archives often have, unless it is a split."""
        if not self.names or self.focus or self.outside:
            return self
        folder, slash, _ = self.names[0].partition("/")
        if slash and self.names[-1].startswith(f"{folder}/") and not splits.is_split_word(folder):
            return self.under(folder).unwrapped()
        return self

    def contents(self) -> Contents:
        """Hashes the files. Objects in a bucket are known by their checksums, and are not read."""
        paths = [self.file(name) for name in self.names]
        if files.is_remote(self.root):
            listing = [(name, self.checksums[path]) for name, path in zip(self.names, paths, strict=True)]
            fingerprint = xxhash.xxh3_128_hexdigest(repr((self.focus, self.hidden, listing)).encode())
            return Contents(fingerprint, {path: self.checksums[path].encode() for path in paths})
        hashes = hashing.hash_files(self.root, self.names)
        other_names = os.fsencode("\0".join([self.focus, *self.hidden]))
        fingerprint = xxhash.xxh3_128_hexdigest(other_names + b"".join(hashes))
        return Contents(fingerprint, dict(zip(paths, hashes, strict=True)))


def is_tfmill_output(folder: str | Path) -> bool:
    """Returns whether the folder is a work folder, or holds records or predictions that tfmill wrote."""
    if isinstance(folder, BucketPath):
        return any((folder / marker).exists() for marker in _OUTPUT_MARKERS)
    return any(os.path.exists(f"{folder}/{marker}") for marker in _OUTPUT_MARKERS)


def _is_hidden(name: str) -> bool:
    return "/." in f"/{name}"


def _list_files(folder: Path, ignore: Collection[str]) -> list[str]:
    if files.is_remote(folder):
        return sorted(_list_bucket(folder, ignore))
    real_ignore = {os.path.realpath(path) for path in ignore}
    return sorted(_walk(str(folder), "", real_ignore, frozenset()))


def _list_bucket(folder: Path, ignore: Collection[str]) -> list[str]:
    names = files.list_files(folder)
    if workdir.MARKER in names:
        raise _work_folder_error(folder)
    outputs = {folder_of(name) for name in names if folder_of(name) and base_name(name) in _OUTPUT_MARKERS}
    ignored = {path.removeprefix(f"{folder}/") for path in ignore}
    prefixes = tuple(f"{path}/" for path in outputs | ignored)
    return [name for name in names if not name.startswith(prefixes) and not ignored_files.matches_path(name)]


def _walk(folder: str, prefix: str, ignore: set[str], ancestors: frozenset[str]) -> Iterator[str]:
    """Follows links, apart from those that lead back to one of the `ancestors`."""
    real_path = os.path.realpath(folder)
    if real_path in ancestors:
        return
    if prefix and (real_path in ignore or is_tfmill_output(folder)):
        return
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        if _is_hidden(prefix):  # it would not have been read
            yield f"{prefix}*"
            return
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from error
    if any(entry.name == workdir.MARKER for entry in entries):
        raise _work_folder_error(folder)
    for entry in entries:
        if _is_folder(entry):
            if not ignored_files.matches_folder(entry.name):
                yield from _walk(entry.path, f"{prefix}{entry.name}/", ignore, ancestors | {real_path})
        elif not ignored_files.matches_file(entry.name) and not _is_pipe_or_device(entry):
            yield prefix + entry.name


def _work_folder_error(folder: str | Path) -> InputError:
    return InputError(f"{folder} is a tfmill work folder. Keep the data and the work folder apart.")


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _is_pipe_or_device(entry: os.DirEntry[str]) -> bool:
    """Reading one could block for ever. A broken link is neither: it stays, to be counted as skipped."""
    return not entry.is_file(follow_symlinks=False) and os.path.exists(entry) and not os.path.isfile(entry)
