"""One writer at a time in a folder. The system frees the lock when its process ends, however that happens."""

import contextlib
import datetime
import os
import socket
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

import filelock

from tfmill.core.base import TfmillError, events, files

_HOLDER = ".lock-holder"
_held: ContextVar[Path | None] = ContextVar("held", default=None)


class Held(TfmillError):
    """Another run has the folder."""


@contextlib.contextmanager
def holding(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Yields whether it had to wait."""
    if files.is_remote(folder):  # on a cluster, the scheduler keeps runs apart
        yield False
        return
    lock, holder = filelock.FileLock(folder / ".lock"), folder / _HOLDER
    waited = False
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        who = "another process"
        with contextlib.suppress(OSError):
            who = holder.read_text() or who
        if not wait:
            raise Held(f"{folder} is held by {who}, so this run was not started.") from None
        waited = True
        events.listener().say(f"Waiting for {folder}, which is held by {who}.")
        lock.acquire()
    token = _held.set(folder)
    try:
        now = datetime.datetime.now().isoformat(" ", "seconds")
        holder.write_text(f"process {os.getpid()} on {socket.gethostname()} since {now}")
        yield waited
    finally:
        _held.reset(token)
        holder.unlink(missing_ok=True)
        lock.release()


@contextlib.contextmanager
def if_free(folder: Path) -> Iterator[bool]:
    """Yields whether the caller has the folder: it held it already, or nobody did. It never waits."""
    with contextlib.ExitStack() as stack:
        try:
            if _held.get() != folder:
                stack.enter_context(holding(folder, wait=False))
            is_ours = True
        except Held:
            is_ours = False
        yield is_ours


def looks_held(folder: Path) -> bool:
    """Without touching the lock. After a kill it stays true until the next holder is done."""
    return (folder / _HOLDER).exists()
