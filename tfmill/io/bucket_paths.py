"""An object's URL with pathlib's methods.

universal-pathlib's `UPath` does not serve in its place. With version 0.3.11 against an S3 server:

- `unlink` and `rename` take a name for a pattern: asked for `a[1].png`, they delete or move `a1.png`.
- A write that fails halfway leaves the partial object behind.
- `is_file` returns False when access is denied, and other calls raise an OSError, which callers take for a missing or
  unreadable file.
- `mkdir` takes a request, and `read_bytes` two, where none and one will do.

A subclass that fixed these, and answered look-ups from one listing, would override all but the few methods that take a
name apart.
"""

import contextlib
import errno
import fnmatch
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import IO, Any, Self

from tfmill.io import temp_folders
from tfmill.io.buckets import BucketError, Listing, Status, Store

_READ_AHEAD_BYTES = 2**22


@dataclass(frozen=True, order=True)
class BucketPath:
    """An object or a folder in a bucket. Its methods do what those of `pathlib.Path` do.

    Attributes:
        url: Its URL, without a slash at the end.
        store: What makes the requests.
    """

    url: str
    store: Store = field(compare=False, repr=False)

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str | os.PathLike[str]) -> Self:
        return replace(self, url=f"{self.url}/{name}".rstrip("/"))

    def joinpath(self, *names: str) -> Self:
        return self / "/".join(names)

    @property
    def parent(self) -> Self:
        is_bucket = self.url.count("/") <= 2
        return self if is_bucket else replace(self, url=self.url.rpartition("/")[0])

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    def with_name(self, name: str) -> Self:
        return self.parent / name

    def with_listing(self) -> Self:
        """Returns the same path, whose look-ups below it are answered from one listing."""
        is_listed = isinstance(self.store, Listing) and self.store.covers(self.url)
        return self if is_listed else replace(self, store=Listing(self.url))

    def exists(self) -> bool:
        return self.store.status(self.url) is not None

    def is_dir(self) -> bool:
        status = self.store.status(self.url)
        return status is not None and status.is_folder

    def is_file(self) -> bool:
        status = self.store.status(self.url)
        return status is not None and not status.is_folder

    def stat(self) -> Status:
        status = self.store.status(self.url)
        if status is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.url)
        return status

    def iterdir(self) -> Iterator[Self]:
        return (self / name for name in self.store.children(self.url))

    def glob(self, pattern: str) -> Iterator[Self]:
        first, _, rest = pattern.partition("/")
        folder = self.with_listing() if rest else self
        for child in folder.iterdir():
            if not fnmatch.fnmatchcase(child.name, first):
                continue
            for match in child.glob(rest) if rest else [child]:
                yield replace(match, store=self.store)  # not the listing made above, which grows stale

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        """Does nothing: a folder exists once an object lies in it."""

    def rmdir(self) -> None:
        """Does nothing: a folder is gone with its last object."""

    def unlink(self, missing_ok: bool = False) -> None:
        self.store.delete(self.url)

    def rename(self, target: "BucketPath") -> None:
        self.store.copy(self.url, target.url)
        self.unlink()

    def read_bytes(self) -> bytes:
        return self.store.read(self.url)

    def read_text(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self.read_bytes().decode(encoding, errors)

    def write_bytes(self, content: bytes) -> None:
        self.store.write(self.url, content)

    def write_text(self, content: str, encoding: str = "utf-8") -> None:
        self.write_bytes(content.encode(encoding))

    def open(self, mode: str = "r", **options: Any) -> contextlib.AbstractContextManager[IO[Any]]:
        if "w" in mode:
            return self._writing(mode, options)
        stream = io.BufferedReader(_RangeReader(self), _READ_AHEAD_BYTES)
        return stream if "b" in mode else io.TextIOWrapper(stream, **options)

    @contextlib.contextmanager
    def _writing(self, mode: str, options: dict[str, Any]) -> Iterator[IO[Any]]:
        """Uploads only if the block succeeds. fsspec's own files commit whatever was written before an error."""
        with temp_folders.for_block() as folder:
            file = folder / "object"
            with file.open(mode, **options) as stream:
                yield stream
            self.store.upload(file, self.url)


class _RangeReader(io.RawIOBase):
    """Reads an object by byte ranges. Closing it raises a failed request again, which a decoder may have swallowed."""

    _failure: BucketError | None = None

    def __init__(self, file: BucketPath) -> None:
        self._file = file
        self._size = file.stat().st_size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        position = origins[whence] + offset
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        content = self._read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return self._read(self._size)

    def _read(self, count: int) -> bytes:
        end = min(self._position + count, self._size)
        if end <= self._position:
            return b""
        try:
            content = self._file.store.read(self._file.url, self._position, end)
        except BucketError as error:
            self._failure = error
            raise
        self._position += len(content)
        return content

    def close(self) -> None:
        super().close()
        failure = self._failure
        self._failure = None
        if failure:
            raise failure
