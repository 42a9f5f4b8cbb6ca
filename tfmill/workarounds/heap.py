"""Keeps the garbage collector off the millions of objects that TFX's libraries hold for good, and the heap small."""

import contextlib
import ctypes
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """For heavy imports, in which collecting would take a third of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
        gc.freeze()  # or each later full collection goes through them all, which takes a second
    finally:
        if was_on:
            gc.enable()


@contextlib.contextmanager
def thawing() -> Iterator[None]:
    """Ends what `loading` began, once the block is over: the caller's own garbage was frozen too."""
    try:
        yield
    finally:
        gc.unfreeze()


def trim() -> None:
    """Gives freed memory back to the system. glibc keeps it for the thread that had it, which may never ask again."""
    ctypes.CDLL(None).malloc_trim(0)
