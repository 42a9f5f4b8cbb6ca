"""Ends the process without tearing the libraries down.

With TensorFlow 2.21 and Beam loaded, the interpreter's own teardown takes over a second, prints noise, and can crash
a run that has already finished.
"""

import atexit
import os
from typing import NoReturn


def discard_stderr() -> None:
    """Sends file descriptor 2 to the null device, which also silences what C++ code logs."""
    with open(os.devnull, "w") as null_device:
        os.dup2(null_device.fileno(), 2)


def forget_exit_handlers() -> None:
    """Drops the exit handlers so far. In a forked child they are the parent's, and would remove its files."""
    atexit._clear()


def exit_without_teardown(status: int) -> NoReturn:
    """Runs the exit handlers, which remove temporary files, and ends the process at once."""
    discard_stderr()
    atexit._run_exitfuncs()  # os._exit skips them, and Python has no public way to run them
    os._exit(status)
