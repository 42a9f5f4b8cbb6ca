"""One writer at a time in a folder: by a lock that ends with its process, or in a bucket by a lease."""

import contextlib
import datetime
import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

import filelock

from tfmill.base import TfmillError, events
from tfmill.io import files
from tfmill.store import lease
from tfmill.store.lease import Lease

_HOLDER = ".lock-holder"
_POLL_SECONDS = 2
_held: ContextVar[Path | None] = ContextVar("held", default=None)
_lease: ContextVar[Lease | None] = ContextVar("lease", default=None)


class Held(TfmillError):
    """Another run has the folder."""


@contextlib.contextmanager
def holding(folder: Path, wait: bool = True, run: str = "", then_for: float = 0) -> Iterator[bool]:
    """Yields whether it had to wait. If the block succeeds, a bucket is kept for `run` for `then_for` more seconds."""
    if _held.get() == folder:
        yield False
        return
    with _leasing(folder, wait, run, then_for) if files.is_remote(folder) else _locking(folder, wait) as waited:
        token = _held.set(folder)
        try:
            yield waited
        finally:
            _held.reset(token)


@contextlib.contextmanager
def _locking(folder: Path, wait: bool) -> Iterator[bool]:
    lock, holder = filelock.FileLock(folder / ".lock"), folder / _HOLDER
    waited = False
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        who = "another process"
        with contextlib.suppress(OSError):
            who = holder.read_text() or who
        _meet(folder, who, wait)
        waited = True
        lock.acquire()
    try:
        holder.write_text(_this_process())
        yield waited
    finally:
        holder.unlink(missing_ok=True)
        lock.release()


@contextlib.contextmanager
def _leasing(folder: Path, wait: bool, run: str, then_for: float) -> Iterator[bool]:
    ours = Lease(folder, run or uuid.uuid4().hex, _this_process())
    if who := ours.take():
        _meet(folder, who, wait)
        while ours.take():
            time.sleep(_POLL_SECONDS)
    token, seconds = _lease.set(ours), 0.0
    try:
        with ours.renewed():
            yield bool(who)
        seconds = then_for
    finally:
        _lease.reset(token)
        with contextlib.suppress(TfmillError):  # it runs out by itself
            ours.extend(seconds)


def _meet(folder: Path, who: str, wait: bool) -> None:
    if not wait:
        raise Held(f"{folder} is held by {who}, so this run was not started.") from None
    events.listener().say(f"Waiting for {folder}, which is held by {who}.")


def _this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()} since {datetime.datetime.now().isoformat(' ', 'seconds')}"


def confirm() -> None:
    """Raises if the caller's lease has passed to another run. It comes before each write that others would trust."""
    if ours := _lease.get():
        ours.extend(lease.SECONDS)


@contextlib.contextmanager
def if_free(folder: Path) -> Iterator[bool]:
    """Yields whether the caller has the folder: it held it already, or nobody did. It never waits."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(holding(folder, wait=False))
            confirm()
            is_ours = True
        except (Held, lease.Lost):
            is_ours = False
        yield is_ours


def looks_held(folder: Path) -> bool:
    """Without touching the lock. After a kill it stays true until the next holder is done, or the lease runs out."""
    return Lease(folder, "", "").is_in_force() if files.is_remote(folder) else (folder / _HOLDER).exists()
