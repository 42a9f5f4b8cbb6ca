"""SIGTERM, which is how schedulers stop a run."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def unwind_on_sigterm() -> Iterator[None]:
    """Makes SIGTERM unwind the block as Ctrl-C does, so that its clean-up runs, and only then end the process.

    It does nothing outside the main thread, or if the program has a handler of its own.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    was_received = False

    def interrupt(number: int, frame: object) -> None:
        nonlocal was_received
        was_received = True
        signal.signal(number, signal.SIG_DFL)  # a second signal ends the process at once
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if was_received:
            signal.raise_signal(signal.SIGTERM)
