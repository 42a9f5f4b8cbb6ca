"""Temporary folders on this machine."""

import atexit
import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "tfmill-"


def until_exit() -> Path:
    """Makes a folder that is removed when the process ends."""
    folder = tempfile.mkdtemp(prefix=_PREFIX)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@contextlib.contextmanager
def for_block() -> Iterator[Path]:
    """Yields a folder that is removed when the block ends."""
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder:
        yield Path(folder)
