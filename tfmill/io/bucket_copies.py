"""Local copies of the objects that are read in many small parts, each of which would take a request."""

import functools
import threading
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from tfmill.io import temp_folders
from tfmill.io.bucket_paths import BucketPath

MAX_OBJECT_BYTES = 2**28
_MAX_TOTAL_BYTES = 2**31
_IDLE_SECONDS = 600  # after which a copy makes room for others


@dataclass
class _Copy:
    file: Path
    size: int
    last_used: float = 0.0


_lock = threading.Lock()
_copies: dict[tuple[str, str], _Copy] = {}  # by URL and checksum
_folder = functools.cache(temp_folders.until_exit)


def local_copy(remote: BucketPath) -> Path | None:
    """Returns a copy of what the object holds now, or None if there is no room for one."""
    status = remote.stat()
    key = (remote.url, status.checksum)
    with _lock:
        if key not in _copies:
            _remove_idle_copies()
            free_bytes = _MAX_TOTAL_BYTES - sum(copy.size for copy in _copies.values())
            if status.st_size > min(MAX_OBJECT_BYTES, free_bytes):
                return None
            file = _folder() / uuid.uuid4().hex
            remote.store.download(remote.url, file)
            _copies[key] = _Copy(file, status.st_size)
        _copies[key].last_used = time.monotonic()
        return _copies[key].file


def _remove_idle_copies() -> None:
    now = time.monotonic()
    for key, copy in list(_copies.items()):
        if now - copy.last_used > _IDLE_SECONDS:
            del _copies[key]
            copy.file.unlink()
