"""Where ML Metadata's database lies. SQLite needs a real file, so a bucket's is worked on in a copy."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

from tfmill.core.base import TfmillError, events, files
from tfmill.core.store import lock
from tfmill.core.store.workdir import Workdir

DATABASE = "metadata.sqlite"


def home(workdir: Workdir) -> Path:
    """TFX's folder on this machine."""
    return _stand_in(str(workdir.tfx)) if files.is_remote(workdir.tfx) else workdir.tfx


@functools.cache
def _stand_in(url: str) -> Path:
    return files.local_scratch()


@contextlib.contextmanager
def kept(workdir: Workdir) -> Iterator[None]:
    """What the block records in `home` ends up in the work folder, also if it fails. The caller holds the lock."""
    stored, working = workdir.tfx / DATABASE, home(workdir) / DATABASE
    if stored == working:
        yield
        return
    working.unlink(missing_ok=True)
    if stored.exists():
        files.copy(stored, working)
    try:
        yield
    finally:
        try:
            lock.confirm()
            if working.exists():
                files.copy(working, stored)
        except TfmillError as error:  # the run's own outcome is to stand
            events.listener().warn(f"This run's lineage was not kept. {error}")
