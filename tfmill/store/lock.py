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

_HOLDER_FILE = ".lock-holder"
_POLL_SECONDS = 2
_held_folder: ContextVar[Path | None] = ContextVar("held_folder", default=None)
_held_lease: ContextVar[Lease | None] = ContextVar("held_lease", default=None)


class Held(TfmillError):
    """Another run has the folder."""


@contextlib.contextmanager
def holding(folder: Path, wait: bool = True, run: str = "", then_for: float = 0) -> Iterator[bool]:
    """Holds the folder during the block. A caller that holds it already may do so again.

    Args:
        folder: A folder on a disk or in a bucket.
        wait: Whether to wait for another holder.
        run: In a bucket, the run that the lease is for, so that its next step can take it over.
        then_for: In a bucket, the seconds for which the folder stays reserved for `run` if the block succeeds.

    Yields:
        Whether it had to wait.

    Raises:
        Held: If another run has the folder, and `wait` is false.
    """
    if _held_folder.get() == folder:
        yield False
        return
    claim = _holding_lease(folder, wait, run, then_for) if files.is_remote(folder) else _holding_file_lock(folder, wait)
    with claim as waited:
        token = _held_folder.set(folder)
        try:
            yield waited
        finally:
            _held_folder.reset(token)


def confirm() -> None:
    """Checks that the caller still has its folder. It comes before each write that others would trust.

    Raises:
        lease.Lost: If the caller's lease has passed to another run.
    """
    held_lease = _held_lease.get()
    if held_lease:
        held_lease.extend(lease.SECONDS)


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
    """Returns whether a run seems to have the folder, without touching the lock.

    After a kill it stays true until the next holder is done, or the lease runs out.
    """
    if files.is_remote(folder):
        return Lease(folder, run="", holder="").is_in_force()
    return (folder / _HOLDER_FILE).exists()


@contextlib.contextmanager
def _holding_file_lock(folder: Path, wait: bool) -> Iterator[bool]:
    lock = filelock.FileLock(folder / ".lock")
    holder_file = folder / _HOLDER_FILE
    waited = False
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        holder = "another process"
        with contextlib.suppress(OSError):
            holder = holder_file.read_text() or holder
        _refuse_or_announce_wait(folder, holder, wait)
        waited = True
        lock.acquire()
    try:
        holder_file.write_text(_describe_this_process())
        yield waited
    finally:
        holder_file.unlink(missing_ok=True)
        lock.release()


@contextlib.contextmanager
def _holding_lease(folder: Path, wait: bool, run: str, then_for: float) -> Iterator[bool]:
    our_lease = Lease(folder, run or uuid.uuid4().hex, _describe_this_process())
    other_holder = our_lease.take()
    if other_holder:
        _refuse_or_announce_wait(folder, other_holder, wait)
        while our_lease.take():
            time.sleep(_POLL_SECONDS)
    token = _held_lease.set(our_lease)
    reserved_seconds = 0.0
    try:
        with our_lease.renewed():
            yield bool(other_holder)
        reserved_seconds = then_for
    finally:
        _held_lease.reset(token)
        with contextlib.suppress(TfmillError):  # it runs out by itself
            our_lease.extend(reserved_seconds)


def _refuse_or_announce_wait(folder: Path, holder: str, wait: bool) -> None:
    if not wait:
        raise Held(f"{folder} is held by {holder}, so this run was not started.") from None
    events.listener().say(f"Waiting for {folder}, which is held by {holder}.")


def _describe_this_process() -> str:
    since = datetime.datetime.now().isoformat(" ", "seconds")
    return f"process {os.getpid()} on {socket.gethostname()} since {since}"
