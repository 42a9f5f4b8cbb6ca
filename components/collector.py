"""Keeps Python's cycle collector from walking TFX's million objects over and over."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def relaxed() -> Iterator[None]:
    """It still runs, after 200,000 new objects in place of 700."""
    before = gc.get_threshold()
    gc.set_threshold(200_000, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
