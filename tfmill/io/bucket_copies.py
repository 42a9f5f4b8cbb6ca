"""Local copies of the objects that are read in many small parts, each of which would take a request."""

import atexit
import functools
import shutil
import tempfile
import threading
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from tfmill.io.bucket_paths import BucketPath

LARGEST, _TOTAL = 2**28, 2**31  # bytes
_IDLE = 600  # seconds, after which a copy makes room for others
_lock = threading.Lock()


@dataclass
class _Copy:
    file: Path
    size: int
    used: float = 0.0


_copies: dict[tuple[str, str], _Copy] = {}  # by URL and checksum


def of(remote: BucketPath) -> Path | None:
    """A copy of what the object holds now, or None if there is no room for one."""
    status = remote.stat()
    key, now = (remote.url, status.checksum), time.monotonic()
    with _lock:
        if key not in _copies:
            for stale in [other for other, copy in _copies.items() if now - copy.used > _IDLE]:
                _copies.pop(stale).file.unlink()
            if status.st_size > min(LARGEST, _TOTAL - sum(copy.size for copy in _copies.values())):
                return None
            remote.store.download(remote.url, file := _home() / uuid.uuid4().hex)
            _copies[key] = _Copy(file, status.st_size)
        _copies[key].used = time.monotonic()
        return _copies[key].file


@functools.cache
def _home() -> Path:
    folder = tempfile.mkdtemp(prefix="tfmill-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
