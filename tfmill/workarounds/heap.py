"""Keeps the garbage collector off the millions of objects that TFX's libraries hold for good, and the heap small."""

import contextlib
import ctypes
import gc
from collections.abc import Iterator

_is_one_command = False


@contextlib.contextmanager
def freezing_imports() -> Iterator[None]:
    """Pauses the garbage collector for heavy imports, and then freezes all objects so that it skips them.

    Collecting would take a third of the imports' time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
        gc.freeze()  # or each later full collection goes through them all, which takes a second
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def unfreezing_afterwards() -> Iterator[None]:
    """Undoes `freezing_imports` once the block is over, since the caller's own garbage was frozen too."""
    try:
        yield
    finally:
        gc.unfreeze()


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """Raises the collector's threshold. At its usual 700, it walks TFX's million objects over and over."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, *thresholds[1:])
    try:
        yield
    finally:
        if not _is_one_command:
            gc.set_threshold(*thresholds)


def expect_exit() -> None:
    """Lets `collecting_rarely` last until the process ends. Collecting after it would take 0.2 s for nothing."""
    global _is_one_command
    _is_one_command = True


def trim() -> None:
    """Gives freed memory back to the system. glibc keeps it for the thread that had it, which may never ask again."""
    ctypes.CDLL(None).malloc_trim(0)
