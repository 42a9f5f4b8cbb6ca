"""One writer at a time in a folder. The system frees the lock when its process ends, however that happens."""

import contextlib
import datetime
import os
import socket
from collections.abc import Iterator
from pathlib import Path

import filelock

from tfmill.core.base import TfmillError, events, files


@contextlib.contextmanager
def holding(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Yields whether it had to wait."""
    if files.is_remote(folder):  # on a cluster, the scheduler keeps runs apart
        yield False
        return
    lock, holder = filelock.FileLock(folder / ".lock"), folder / ".lock-holder"
    waited = False
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        who = "another process"
        with contextlib.suppress(OSError):
            who = holder.read_text() or who
        if not wait:
            raise TfmillError(f"{folder} is held by {who}, so this run was not started.") from None
        waited = True
        events.listener().say(f"Waiting for {folder}, which is held by {who}.")
        lock.acquire()
    try:
        now = datetime.datetime.now().isoformat(" ", "seconds")
        holder.write_text(f"process {os.getpid()} on {socket.gethostname()} since {now}")
        yield waited
    finally:
        holder.unlink(missing_ok=True)
        lock.release()
