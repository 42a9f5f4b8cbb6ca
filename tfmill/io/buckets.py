"""Requests to an object store, through fsspec, whose clients retry them.

fsspec's `exists` and `isfile` take any error for a missing file, and its `copy`, `rm` and `glob` take [ in a name for a
pattern. None of those is used.
"""

import collections
import contextlib
import datetime
import errno
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tfmill.base import InputError, TfmillError

REQUESTS = 16  # at once
# S3's, Cloud Storage's, and for other stores whatever changes with each write.
_CHECKSUMS = ("ETag", "md5Hash", "crc32c", "etag", "mtime", "created")
_TIMES = ("LastModified", "mtime", "created")


class BucketError(TfmillError):
    """A request failed for good. It is no OSError, so that nothing takes it for a missing or unreadable file."""


class Status(NamedTuple):
    is_folder: bool
    st_size: int = 0
    st_mtime: float = 0.0
    checksum: str = ""


_FOLDER = Status(is_folder=True)


class Store:
    """All of one scheme's buckets. Objects are named by their URLs."""

    def __init__(self, url: str) -> None:
        import fsspec

        self._scheme = url.partition("://")[0]
        try:
            self._fs = fsspec.filesystem(self._scheme, use_listings_cache=False)  # other machines write there too
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open {url}: {error}") from error

    def status(self, url: str) -> Status | None:
        with contextlib.suppress(FileNotFoundError), _asking("look up", url):
            return _status(self._fs.info(url))
        return None

    def children(self, url: str) -> dict[str, Status]:
        with contextlib.suppress(FileNotFoundError), _asking("list", url):
            found = self._relative(url, self._fs.ls(url, detail=True))
            return {name.rstrip("/"): status for name, status in found.items() if name}
        return {}

    def objects(self, url: str) -> dict[str, Status]:
        """All below the URL, by relative name, or the object itself as "". One request gives a thousand."""
        with contextlib.suppress(FileNotFoundError), _asking("list", url):
            return self._relative(url, self._fs.find(url, detail=True).values())
        return {}

    def _relative(self, url: str, infos: Any) -> dict[str, Status]:
        own = self._fs._strip_protocol(url).rstrip("/")
        # A console's "create folder" makes an empty object whose name ends in a slash.
        return {info["name"][len(own) + 1 :]: _status(info) for info in infos if info["name"] != f"{own}/"}

    def read(self, url: str, start: int | None = None, end: int | None = None) -> bytes:
        at_once = {"max_concurrency": 1} if self._scheme == "s3" else {}  # or s3fs first asks for the size
        with _asking("read", url):
            return bytes(self._fs.cat_file(url, start=start, end=end, **at_once))

    def download(self, url: str, file: os.PathLike[str]) -> None:
        with _asking("read", url):
            self._fs.get_file(url, os.fspath(file))

    def write(self, url: str, content: bytes, mode: str = "overwrite") -> None:
        """With the mode "create", the server refuses to replace an object."""
        with _asking("write", url):
            self._fs.pipe_file(url, content, mode=mode)

    def upload(self, file: os.PathLike[str], url: str) -> None:
        with _asking("write", url):
            self._fs.put_file(os.fspath(file), url)

    def copy(self, source: str, target: str) -> None:
        """On the server."""
        with _asking("copy", source):
            self._fs.cp_file(source, target)

    def delete(self, url: str) -> None:
        with contextlib.suppress(FileNotFoundError), _asking("delete", url):
            self._fs.rm_file(url)


class Listing(Store):
    """Answers what lies below one URL from a single listing, as it was then."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._root = url
        self._folders: dict[str, dict[str, Status]] = collections.defaultdict(dict)
        self._known: dict[str, Status] = {}
        for name, status in super().objects(url).items():
            self._known[at := f"{url}/{name}".rstrip("/")] = status
            while at != url:
                at, _, own = at.rpartition("/")
                self._folders[at][own], status = status, _FOLDER
                self._known[at] = _FOLDER

    def covers(self, url: str) -> bool:
        return f"{url}/".startswith(f"{self._root}/")

    def status(self, url: str) -> Status | None:
        return self._known.get(url) if self.covers(url) else super().status(url)

    def children(self, url: str) -> dict[str, Status]:
        return self._folders.get(url, {}) if self.covers(url) else super().children(url)

    def objects(self, url: str) -> dict[str, Status]:
        if not self.covers(url):
            return super().objects(url)
        if (status := self.status(url)) and not status.is_folder:
            return {"": status}
        return dict(self._walk(url, ""))

    def _walk(self, url: str, prefix: str) -> Iterator[tuple[str, Status]]:
        for name, status in self.children(url).items():
            yield from (
                self._walk(f"{url}/{name}", f"{prefix}{name}/") if status.is_folder else [(prefix + name, status)]
            )


@contextlib.contextmanager
def _asking(verb: str, url: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        if verb == "write":
            raise InputError(f"Cannot write {url}, as there is no such bucket.") from error
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from error
    except PermissionError as error:
        advice = "Check the credentials, and that they may use this bucket."
        raise BucketError(f"Cannot {verb} {url}: {error}", advice) from error
    except Exception as error:  # the clients' errors have no common class
        raise BucketError(f"Cannot {verb} {url}: {str(error) or type(error).__name__}") from error


def _status(info: Mapping[str, Any]) -> Status:
    if info["type"] != "file" or info["name"].endswith("/"):
        return _FOLDER
    changed = next(filter(None, map(info.get, _TIMES)), 0.0)
    seconds = changed.timestamp() if isinstance(changed, datetime.datetime) else float(changed)
    return Status(False, info["size"], seconds, str(next(filter(None, map(info.get, _CHECKSUMS)), "")))
