"""The one layer for file access. Everything else uses pathlib's methods on what `path` returns."""

import atexit
import contextlib
import errno
import functools
import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from tfmill.base import InputError, Unreadable, threads
from tfmill.io import bucket_copies, buckets
from tfmill.io.bucket_paths import BucketPath

A = TypeVar("A")
B = TypeVar("B")
Location = str | os.PathLike[str]
_REFUSALS = (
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
    """A local path made absolute, or an object with the same methods for a URL such as gs://bucket/x."""
    text = str(location).removeprefix("file://")
    if not is_remote(text):
        return Path(os.path.abspath(os.path.expanduser(text)))
    return cast(Path, BucketPath(text.rstrip("/"), buckets.Store(text)))


def _remote(location: Location) -> BucketPath:
    return cast(BucketPath, path(location) if isinstance(location, str) else location)


def listed(target: Path) -> Path:
    """The same path. In a bucket, one listing made now answers all questions about what lies below it."""
    return cast(Path, _remote(target).listed()) if is_remote(target) else target


def each(function: Callable[[A], B], inputs: Iterable[A], place: str | Path) -> Iterator[B]:
    """Like `map`, for a function that waits on files: many at once if `place` is in a bucket."""
    if not is_remote(place):
        yield from map(function, inputs)
        return
    with ThreadPoolExecutor(buckets.REQUESTS) as pool:
        yield from threads.ahead(pool, function, inputs, buckets.REQUESTS)


def is_remote(location: str | Path) -> bool:
    return "://" in str(location)


def cache_folder() -> Path:
    """Where downloads are kept between runs."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "tfmill"
    return path(os.environ.get("TFMILL_CACHE") or default)


def read_json(file: Path) -> Any:
    return json.loads(file.read_bytes())


def read_versioned(file: Path, newest: int) -> dict[str, Any]:
    """Reads one of our own JSON files, which all carry a format number."""
    try:
        content: dict[str, Any] = read_json(file)
        found = int(content["format"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is missing or damaged ({error}).") from error
    if found > newest:
        raise InputError(f"{file} has format {found}, and this tfmill reads up to {newest}. Upgrade tfmill.")
    return content


def write_json(file: Path, content: Any) -> None:
    """Writes the whole file or none of it."""
    with replacing(file) as partial:
        partial.write_text(json.dumps(content, indent=1), encoding="utf-8")


@contextlib.contextmanager
def replacing(file: Path, scratch: Path | None = None, is_private: bool = False) -> Iterator[Path]:
    """Yields a path to write to, in `scratch` or beside `file`. It takes that one's place if the block succeeds.

    Only its owner can read a private file on a disk.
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


def below(folder: Path) -> dict[str, Path]:
    """Every file under `folder`, by relative name."""
    if is_remote(folder):
        remote = _remote(listed(folder))
        return {name: cast(Path, remote / name) for name in sorted(remote.store.objects(remote.url)) if name}
    start = len(str(folder).rstrip("/")) + 1
    return {str(file)[start:]: file for file in sorted(folder.rglob("*"), key=str) if file.is_file()}


def checksums(target: Path) -> dict[str, str]:
    """The size and checksum of an object, or of those below a folder, by URL. A disk keeps none."""
    found = _remote(listed(target)).store.objects(str(target)) if is_remote(target) else {}
    return {f"{target}/{name}".rstrip("/"): f"{one.st_size} {one.checksum}" for name, one in found.items()}


def digest(folder: Path) -> str:
    if not folder.is_dir():
        raise InputError(f"No such folder: {folder}")
    total = hashlib.sha256()
    for name, file in below(folder).items():
        with file.open("rb") as stream:
            total.update(os.fsencode(name) + hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()


def local_scratch() -> Path:
    """A folder on this machine that lasts until the process ends."""
    folder = tempfile.mkdtemp(prefix="tfmill-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@contextlib.contextmanager
def temporary() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tfmill-") as folder:
        yield Path(folder)


def local(target: Path) -> Path:
    """The file or folder as TensorFlow can open it: a copy of what is in a bucket, or a link to an awkward path."""
    if is_remote(target):
        copy(target, home := local_scratch() / target.name)
        target = home
    return target if is_plain(target) else _linked(target)


def is_plain(target: Path) -> bool:
    """TensorFlow and Beam take [, *, ? and \\ in a path for a pattern, and need it in UTF-8."""
    return not re.search(r"[][*?\\\n\ud800-\udfff]", str(target))


@functools.lru_cache(maxsize=1024)
def _linked(target: Path) -> Path:
    (alias := local_scratch() / "link").symlink_to(target)
    return alias


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turns the system's refusal of a path into an error that names it."""
    try:
        os.getcwd()
    except FileNotFoundError:
        raise InputError("The current folder has been removed. Change to another one.") from None
    try:
        yield
    except OSError as error:
        if error.errno not in _REFUSALS or not error.filename:
            raise
        raise InputError(f"Cannot use {os.fsdecode(error.filename2 or error.filename)}: {error.strerror}.") from error


@contextlib.contextmanager
def filling(folder: Path, keep: bool = False) -> Iterator[Path]:
    """Yields a folder on this machine whose files end up in `folder`. Unless `keep`, that starts empty."""
    if not keep:
        remove(folder)
    if not is_remote(folder):
        folder.mkdir(parents=True, exist_ok=True)
        yield local(folder)
        return
    with temporary() as home:
        yield home
        copy(home, folder)


def copy(source: Path, target: Path) -> None:
    """A file, or a folder's files. Within an object store, the server makes the copy."""
    copy_files(below(source) if source.is_dir() else {"": source}, target)


def copy_files(sources: Mapping[str, Path], folder: Path) -> None:
    """Each to its name below `folder`."""
    place = next(filter(is_remote, sources.values()), folder)
    list(each(lambda name: copy_file(sources[name], folder / name), sources, place))


def copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_remote(source) and not is_remote(target):
        _remote(source).store.download(str(source), target)
    elif is_remote(target) and not is_remote(source):
        _remote(target).store.upload(source, str(target))
    elif is_remote(source) and str(source).partition("://")[0] == str(target).partition("://")[0]:
        _remote(source).store.copy(str(source), str(target))
    else:
        with source.open("rb") as reader, target.open("wb") as writer:
            shutil.copyfileobj(reader, writer)


def link(source: Path, target: Path) -> None:
    """A copy that takes no space, where the file system can make one."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_remote(source):
        copy_file(source, target)
        return
    try:
        os.link(source, target)
    except OSError:
        copy(source, target)


def remove(target: Path) -> None:
    """Removes a file or a whole folder, if it is there."""
    if is_remote(target):
        store = buckets.Store(str(target))
        found = [name for name, status in store.objects(str(target)).items() if not status.is_folder]
        list(each(lambda name: store.delete(str(target / name)), found, target))
    elif target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    elif target.exists():
        target.unlink()


def reading(location: str) -> BinaryIO:
    """Opens a file by name, without the cost of a Path where it is local."""
    return path(location).open("rb") if is_remote(location) else open(location, "rb")


def read_item(location: str) -> bytes:
    """All of one item's file."""
    try:
        if is_remote(location):
            return path(location).read_bytes()
        with reading(location) as stream:
            return stream.read()
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from error


class Slices(contextlib.AbstractContextManager["Slices"]):
    """Reads parts of a few large files, in any order. For one thread."""

    _MOST_OPEN = 256

    def __init__(self) -> None:
        self._open: dict[str, int] = {}
        self._uncopied: set[str] = set()

    def read(self, file: str, offset: int, length: int) -> bytes:
        if file not in self._open:
            local: str | Path | None = file
            if is_remote(file):
                local = None if file in self._uncopied else bucket_copies.of(_remote(file))
            if not local:
                self._uncopied.add(file)
                return buckets.Store(file).read(file, offset, offset + length)
            if len(self._open) == self._MOST_OPEN:
                os.close(self._open.popitem()[1])
            self._open[file] = os.open(local, os.O_RDONLY)
        return os.pread(self._open[file], length, offset)

    def __exit__(self, *error: object) -> None:
        while self._open:
            os.close(self._open.popitem()[1])
