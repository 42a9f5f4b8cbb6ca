"""File access, on disks and in buckets alike. Other code uses pathlib's methods on what `path` returns."""

import contextlib
import errno
import functools
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

import xxhash

from tfmill.base import InputError, Unreadable, threads
from tfmill.io import bucket_copies, buckets, temp_folders
from tfmill.io.bucket_paths import BucketPath

A = TypeVar("A")
B = TypeVar("B")
Location = str | os.PathLike[str]
_CHUNK_BYTES = 2**18
# The errors that a user fixes by choosing another path or changing its permissions.
_PATH_ERRORS = (
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENAMETOOLONG,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.EEXIST,
    errno.ELOOP,
)


def path(location: Location) -> Path:
    """Returns a local path made absolute, or for a URL such as gs://bucket/x an object with the same methods."""
    text = str(location).removeprefix("file://")
    if not is_remote(text):
        return Path(os.path.abspath(os.path.expanduser(text)))
    return cast(Path, BucketPath(text.rstrip("/"), buckets.Store(text)))


def _bucket_path(location: Location) -> BucketPath:
    return cast(BucketPath, path(location) if isinstance(location, str) else location)


def with_listing(target: Path) -> Path:
    """Returns the same path. In a bucket, one listing that is made now answers all look-ups below it."""
    return cast(Path, _bucket_path(target).with_listing()) if is_remote(target) else target


def map_concurrently(function: Callable[[A], B], inputs: Iterable[A], place: str | Path) -> Iterator[B]:
    """Works like `map`, for a function that waits on files. If `place` is in a bucket, many calls run at once."""
    if not is_remote(place):
        yield from map(function, inputs)
        return
    with ThreadPoolExecutor(buckets.REQUESTS) as pool:
        yield from threads.bounded_map(pool, function, inputs, buckets.REQUESTS)


def is_remote(location: str | Path) -> bool:
    """Whether the location is a URL, and not a path on this machine."""
    return "://" in str(location)


def cache_folder() -> Path:
    """Returns the folder in which downloads and hashes are kept between runs."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "tfmill"
    return path(os.environ.get("TFMILL_CACHE") or default)


def cache_file(kind: str, location: str, format_number: int) -> Path:
    """Returns the file in the cache that holds one kind of record about a location."""
    return cache_folder() / kind / f"{xxhash.xxh3_128_hexdigest(os.fsencode(location))}.{format_number}"


def read_json(file: Path) -> Any:
    """Returns the content of a JSON file."""
    return json.loads(file.read_bytes())


def read_versioned(file: Path, newest: int) -> dict[str, Any]:
    """Reads one of tfmill's own JSON files, which all carry a format number.

    Raises:
        InputError: If the file is missing or damaged, or its format is newer than `newest`.
    """
    try:
        content: dict[str, Any] = read_json(file)
        format_number = int(content["format"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is missing or damaged ({error}).") from error
    check_format(file, format_number, newest)
    return content


def check_format(file: Path, format_number: int, newest: int) -> None:
    """Raises `InputError` for a file that a later release wrote in a format that this one would misread."""
    if format_number > newest:
        raise InputError(f"{file} has format {format_number}, and this tfmill reads up to {newest}. Upgrade tfmill.")


def write_json(file: Path, content: Any) -> None:
    """Writes a JSON file, either whole or not at all."""
    with atomic_write(file) as partial:
        partial.write_text(json.dumps(content, indent=1), encoding="utf-8")


@contextlib.contextmanager
def atomic_write(file: Path, scratch: Path | None = None, is_private: bool = False) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `file` if the block succeeds.

    Args:
        file: The file to write.
        scratch: The folder for the unfinished file, on the same file system. By default, it lies beside `file`.
        is_private: Whether only its owner may read the file. That applies on a disk alone.
    """
    file.parent.mkdir(parents=True, exist_ok=True)
    if is_remote(file):  # an object appears whole or not at all
        yield file
        return
    partial = (scratch or file.parent) / f".{file.name[:50]}.{uuid.uuid4().hex[:8]}"
    try:
        if is_private:
            partial.touch(0o600)
        yield partial
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def list_files(folder: Path) -> dict[str, Path]:
    """Returns every file under `folder`, at any depth, by its relative name and in the order of those names."""
    if is_remote(folder):
        remote = _bucket_path(with_listing(folder))
        return {name: cast(Path, remote / name) for name in sorted(remote.store.objects(remote.url)) if name}
    prefix_length = len(str(folder).rstrip("/")) + 1
    return {str(file)[prefix_length:]: file for file in sorted(folder.rglob("*"), key=str) if file.is_file()}


def checksums(target: Path) -> dict[str, str]:
    """Returns the size and checksum of an object, or of those below a folder, by URL. A disk keeps none."""
    if not is_remote(target):
        return {}
    objects = _bucket_path(with_listing(target)).store.objects(str(target))
    return {f"{target}/{name}".rstrip("/"): f"{status.st_size} {status.checksum}" for name, status in objects.items()}


def digest(folder: Path) -> str:
    """Returns a SHA-256 hash of the names and contents of a folder's files."""
    if not folder.is_dir():
        raise InputError(f"No such folder: {folder}")
    hasher = hashlib.sha256()
    for name, file in list_files(folder).items():
        with file.open("rb") as stream:
            hasher.update(os.fsencode(name) + hashlib.file_digest(stream, "sha256").digest())
    return hasher.hexdigest()


def local_path(target: Path) -> Path:
    """Returns a path at which TensorFlow can open the file or folder.

    What is in a bucket is copied, and a path that TensorFlow would misread gets a symbolic link.
    """
    if is_remote(target):
        local_copy = temp_folders.until_exit() / target.name
        copy(target, local_copy)
        target = local_copy
    return target if is_pattern_safe(target) else _symlink_to(target)


def is_pattern_safe(target: Path) -> bool:
    """Whether TensorFlow and Beam take the path as it is.

    They take [, *, ? and a backslash for a pattern, and need the path in UTF-8.
    """
    return not re.search(r"[][*?\\\n\ud800-\udfff]", str(target))


@functools.lru_cache(maxsize=1024)
def _symlink_to(target: Path) -> Path:
    alias = temp_folders.until_exit() / "link"
    alias.symlink_to(target)
    return alias


@contextlib.contextmanager
def explaining_path_errors() -> Iterator[None]:
    """Turns the operating system's refusal of a path into an `InputError` that names the path."""
    try:
        os.getcwd()
    except FileNotFoundError:
        raise InputError("The current folder has been removed. Change to another one.") from None
    try:
        yield
    except OSError as error:
        if error.errno not in _PATH_ERRORS or not error.filename:
            raise
        raise InputError(f"Cannot use {os.fsdecode(error.filename2 or error.filename)}: {error.strerror}.") from error


@contextlib.contextmanager
def writing_folder(folder: Path, keep: bool = False) -> Iterator[Path]:
    """Yields a folder on this machine whose files end up in `folder`. Unless `keep` is set, that is emptied first."""
    if not keep:
        remove(folder)
    if not is_remote(folder):
        folder.mkdir(parents=True, exist_ok=True)
        yield local_path(folder)
        return
    with temp_folders.for_block() as staging:
        yield staging
        copy(staging, folder)


def copy(source: Path, target: Path) -> None:
    """Copies a file, or a folder's files. Within an object store, the server makes the copy."""
    copy_files(list_files(source) if source.is_dir() else {"": source}, target)


def copy_files(sources: Mapping[str, Path], folder: Path) -> None:
    """Copies each source to its name below `folder`."""
    place = next(filter(is_remote, sources.values()), folder)
    list(map_concurrently(lambda name: copy_file(sources[name], folder / name), sources, place))


def copy_file(source: Path, target: Path) -> None:
    """Copies one file, from and to a disk or a bucket."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_remote(source) and not is_remote(target):
        _bucket_path(source).store.download(str(source), target)
    elif is_remote(target) and not is_remote(source):
        _bucket_path(target).store.upload(source, str(target))
    elif is_remote(source) and str(source).partition("://")[0] == str(target).partition("://")[0]:
        _bucket_path(source).store.copy(str(source), str(target))
    else:
        with source.open("rb") as reader, target.open("wb") as writer:
            shutil.copyfileobj(reader, writer)


def link(source: Path, target: Path) -> None:
    """Makes a hard link to a file, which takes no space, or a copy where that is not possible.

    Linked files share their damage too. So check the source's content first, and never write to either in place.
    """
    if is_remote(source) or is_remote(target):
        copy_file(source, target)
        return
    with atomic_write(target) as partial:
        try:
            os.link(source, partial)
        except OSError:
            copy_file(source, partial)


def link_if_equal(original: Path, duplicate: Path) -> bool:
    """Replaces `duplicate` by a hard link to `original`, if both have the same bytes, owner and permissions.

    Returns:
        Whether they are one file now. They stay apart in a bucket, and on a file system without links.
    """
    if is_remote(original) or is_remote(duplicate):
        return False
    try:
        if os.path.samestat(original.lstat(), duplicate.lstat()):
            return True
        if _attributes(original) != _attributes(duplicate) or not _have_same_bytes(original, duplicate):
            return False
        with atomic_write(duplicate) as partial:
            os.link(original, partial)
    except OSError:
        return False
    return True


def _attributes(file: Path) -> tuple[int, ...]:
    status = file.lstat()
    return status.st_dev, status.st_size, status.st_mode, status.st_uid, status.st_gid


def _have_same_bytes(first: Path, second: Path) -> bool:
    """Not `filecmp`, which remembers its answers by size and mtime."""
    with first.open("rb") as first_stream, second.open("rb") as second_stream:
        while chunk := first_stream.read(_CHUNK_BYTES):
            if chunk != second_stream.read(_CHUNK_BYTES):
                return False
        return not second_stream.read(1)


def remove(target: Path) -> None:
    """Removes a file or a whole folder, if it is there."""
    if is_remote(target):
        store = buckets.Store(str(target))
        names = [name for name, status in store.objects(str(target)).items() if not status.is_folder]
        list(map_concurrently(lambda name: store.delete(str(target / name)), names, target))
    elif target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    elif target.exists():
        target.unlink()


def open_binary(location: str) -> BinaryIO:
    """Opens a file for reading by its name, without the cost of making a Path if it is local."""
    return path(location).open("rb") if is_remote(location) else open(location, "rb")


def read_item(location: str) -> bytes:
    """Returns the whole content of one item's file.

    Raises:
        Unreadable: If the file cannot be read, so that the item is skipped.
    """
    try:
        if is_remote(location):
            return path(location).read_bytes()
        with open_binary(location) as stream:
            return stream.read()
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from error


class Slices(contextlib.AbstractContextManager["Slices"]):
    """Reads byte ranges of a few large files, in any order, and keeps the files open. It is not thread-safe."""

    _MAX_OPEN_FILES = 256

    def __init__(self) -> None:
        self._descriptors: dict[str, int] = {}
        self._uncopied: set[str] = set()  # the objects for which there was no room on this machine

    def read(self, file: str, offset: int, length: int) -> bytes:
        """Returns `length` bytes from `offset` on, or fewer at the file's end."""
        if file not in self._descriptors:
            local_file = self._local_file(file)
            if not local_file:
                return buckets.Store(file).read(file, offset, offset + length)
            if len(self._descriptors) == self._MAX_OPEN_FILES:
                self._close_newest()
            self._descriptors[file] = os.open(local_file, os.O_RDONLY)
        return os.pread(self._descriptors[file], length, offset)

    def _local_file(self, file: str) -> str | Path | None:
        if not is_remote(file):
            return file
        if file in self._uncopied:
            return None
        local_copy = bucket_copies.local_copy(_bucket_path(file))
        if local_copy is None:
            self._uncopied.add(file)
        return local_copy

    def _close_newest(self) -> None:
        _, descriptor = self._descriptors.popitem()
        os.close(descriptor)

    def __exit__(self, *error: object) -> None:
        while self._descriptors:
            self._close_newest()
