"""An object's URL with pathlib's methods."""

import contextlib
import errno
import fnmatch
import io
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self

from tfmill.io.buckets import BucketError, Listing, Status, Store

_READ_AHEAD = 2**22  # bytes


@dataclass(frozen=True, order=True)
class BucketPath:
    url: str  # without a slash at the end
    store: Store = field(compare=False, repr=False)

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str | os.PathLike[str]) -> Self:
        return replace(self, url=f"{self.url}/{name}".rstrip("/"))

    def joinpath(self, *names: str) -> Self:
        return self / "/".join(names)

    @property
    def parent(self) -> Self:
        return replace(self, url=self.url.rpartition("/")[0]) if self.url.count("/") > 2 else self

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

    def listed(self) -> Self:
        is_listed = isinstance(self.store, Listing) and self.store.covers(self.url)
        return self if is_listed else replace(self, store=Listing(self.url))

    def exists(self) -> bool:
        return self.store.status(self.url) is not None

    def is_dir(self) -> bool:
        return bool((status := self.store.status(self.url)) and status.is_folder)

    def is_file(self) -> bool:
        return bool((status := self.store.status(self.url)) and not status.is_folder)

    def stat(self) -> Status:
        if not (status := self.store.status(self.url)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.url)
        return status

    def iterdir(self) -> Iterator[Self]:
        return (self / name for name in self.store.children(self.url))

    def glob(self, pattern: str) -> Iterator[Self]:
        first, _, rest = pattern.partition("/")
        for child in (self.listed() if rest else self).iterdir():
            if fnmatch.fnmatchcase(child.name, first):
                yield from (replace(one, store=self.store) for one in child.glob(rest)) if rest else [child]

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        """A folder is there once an object lies in it."""

    def rmdir(self) -> None:
        """And it is gone with the last one."""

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
        stream = io.BufferedReader(_Ranges(self), _READ_AHEAD)
        return stream if "b" in mode else io.TextIOWrapper(stream, **options)

    @contextlib.contextmanager
    def _writing(self, mode: str, options: dict[str, Any]) -> Iterator[IO[Any]]:
        """Uploads only if the block succeeds. fsspec's own files commit whatever was written before an error."""
        with tempfile.TemporaryDirectory(prefix="tfmill-") as folder:
            with (file := Path(folder, "object")).open(mode, **options) as stream:
                yield stream
            self.store.upload(file, self.url)


class _Ranges(io.RawIOBase):
    """Reads an object by ranges. Closing it raises a failure again, which a decoder may have taken for damage."""

    _failure: BucketError | None = None

    def __init__(self, file: BucketPath) -> None:
        self._file, self._size, self._at = file, file.stat().st_size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (at := (0, self._at, self._size)[whence] + offset) < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._at = at
        return at

    def readinto(self, buffer: Any) -> int:
        content = self._take(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return self._take(self._size)

    def _take(self, count: int) -> bytes:
        if (end := min(self._at + count, self._size)) <= self._at:
            return b""
        try:
            content = self._file.store.read(self._file.url, self._at, end)
        except BucketError as error:
            self._failure = error
            raise
        self._at += len(content)
        return content

    def close(self) -> None:
        super().close()
        failure, self._failure = self._failure, None
        if failure:
            raise failure
