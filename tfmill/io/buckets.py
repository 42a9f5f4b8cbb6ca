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

REQUESTS = 16  # that are made at once
# The keys of fsspec's `info` that serve as a checksum: S3's, Cloud Storage's, and for other stores whatever changes
# with each write.
_CHECKSUM_KEYS = ("ETag", "md5Hash", "crc32c", "etag", "mtime", "created")
_TIME_KEYS = ("LastModified", "mtime", "created")


class BucketError(TfmillError):
    """A request failed for good. It is no OSError, so that nothing takes it for a missing or unreadable file."""


class Status(NamedTuple):
    """What is known of an object or a folder. The size and the time are named as in `os.stat_result`."""

    is_folder: bool
    st_size: int = 0
    st_mtime: float = 0.0
    checksum: str = ""


_FOLDER = Status(is_folder=True)


class Store:
    """All the buckets of one URL scheme. Objects are named by their URLs.

    Reading a missing object raises `FileNotFoundError`. Any other failed request raises `BucketError`.
    """

    def __init__(self, url: str) -> None:
        import fsspec

        self._scheme = url.partition("://")[0]
        try:
            self._fs = fsspec.filesystem(self._scheme, use_listings_cache=False)  # other machines write there too
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open {url}: {error}") from error

    def status(self, url: str) -> Status | None:
        """Returns what lies at the URL, or None if nothing does."""
        with contextlib.suppress(FileNotFoundError), _request("look up", url):
            return _status(self._fs.info(url))
        return None

    def children(self, url: str) -> dict[str, Status]:
        """Returns the objects and folders directly in a folder, by name."""
        with contextlib.suppress(FileNotFoundError), _request("list", url):
            entries = self._by_relative_name(url, self._fs.ls(url, detail=True))
            return {name.rstrip("/"): status for name, status in entries.items() if name}
        return {}

    def objects(self, url: str) -> dict[str, Status]:
        """Returns all objects below the URL by relative name, or the object itself as "". A request lists 1,000."""
        with contextlib.suppress(FileNotFoundError), _request("list", url):
            return self._by_relative_name(url, self._fs.find(url, detail=True).values())
        return {}

    def _by_relative_name(self, url: str, infos: Any) -> dict[str, Status]:
        from fsspec.core import strip_protocol

        prefix = strip_protocol(url).rstrip("/") + "/"
        # A console's "create folder" makes an empty object whose name ends in a slash.
        return {info["name"][len(prefix) :]: _status(info) for info in infos if info["name"] != prefix}

    def read(self, url: str, start: int | None = None, end: int | None = None) -> bytes:
        """Returns an object's bytes: all of them, or those from `start` up to `end`."""
        options = {"max_concurrency": 1} if self._scheme == "s3" else {}  # or s3fs first asks for the size
        with _request("read", url):
            return bytes(self._fs.cat_file(url, start=start, end=end, **options))

    def download(self, url: str, file: os.PathLike[str]) -> None:
        """Copies an object to a local file."""
        with _request("read", url):
            self._fs.get_file(url, os.fspath(file))

    def write(self, url: str, content: bytes, mode: str = "overwrite") -> None:
        """Writes an object. With the mode "create", the server refuses to replace one."""
        with _request("write", url):
            self._fs.pipe_file(url, content, mode=mode)

    def upload(self, file: os.PathLike[str], url: str) -> None:
        """Copies a local file to an object."""
        with _request("write", url):
            self._fs.put_file(os.fspath(file), url)

    def copy(self, source: str, target: str) -> None:
        """Has the server copy an object."""
        with _request("copy", source):
            self._fs.cp_file(source, target)

    def delete(self, url: str) -> None:
        """Deletes an object, if it is there."""
        with contextlib.suppress(FileNotFoundError), _request("delete", url):
            self._fs.rm_file(url)


class Listing(Store):
    """A store that answers look-ups below one URL from a single listing, which is made when it is created."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._root = url
        self._children: dict[str, dict[str, Status]] = collections.defaultdict(dict)
        self._statuses: dict[str, Status] = {}
        for name, status in super().objects(url).items():
            self._add(f"{url}/{name}".rstrip("/"), status)

    def _add(self, url: str, status: Status) -> None:
        """Records an object, and the folders above it up to the root."""
        self._statuses[url] = status
        while url != self._root:
            parent, _, name = url.rpartition("/")
            self._children[parent][name] = status
            self._statuses[parent] = _FOLDER
            url = parent
            status = _FOLDER

    def covers(self, url: str) -> bool:
        """Whether the URL is the listed one or lies below it."""
        return f"{url}/".startswith(f"{self._root}/")

    def status(self, url: str) -> Status | None:
        return self._statuses.get(url) if self.covers(url) else super().status(url)

    def children(self, url: str) -> dict[str, Status]:
        return self._children.get(url, {}) if self.covers(url) else super().children(url)

    def objects(self, url: str) -> dict[str, Status]:
        if not self.covers(url):
            return super().objects(url)
        status = self.status(url)
        if status and not status.is_folder:
            return {"": status}
        return dict(self._walk(url, ""))

    def _walk(self, url: str, prefix: str) -> Iterator[tuple[str, Status]]:
        for name, status in self.children(url).items():
            if status.is_folder:
                yield from self._walk(f"{url}/{name}", f"{prefix}{name}/")
            else:
                yield prefix + name, status


@contextlib.contextmanager
def _request(verb: str, url: str) -> Iterator[None]:
    """Turns a client's error into one that says what was being done to which URL."""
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
    modified = next((info[key] for key in _TIME_KEYS if info.get(key)), 0.0)
    seconds = modified.timestamp() if isinstance(modified, datetime.datetime) else float(modified)
    checksum = next((info[key] for key in _CHECKSUM_KEYS if info.get(key)), "")
    return Status(is_folder=False, st_size=info["size"], st_mtime=seconds, checksum=str(checksum))
