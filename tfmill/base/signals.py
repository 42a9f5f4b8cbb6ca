"""SIGTERM, which is how schedulers stop a run."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def unwinding() -> Iterator[None]:
    """SIGTERM unwinds the block as Ctrl-C does, and only then ends the process. A program's own handler stays."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    received = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        signal.signal(number, signal.SIG_DFL)  # a second one does not wait
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            signal.raise_signal(signal.SIGTERM)
