"""Processes that lend their cores to work that holds Python's lock.

Not `multiprocessing`: a fork is unsafe once TensorFlow has threads, and a spawn runs the user's script again. These end
when their input does, so none outlives a run that was killed.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from tfmill.core.base.errors import TfmillError

T = TypeVar("T")


class Helpers(contextlib.AbstractContextManager["Helpers"]):
    def __init__(self, count: int) -> None:
        self._all = [
            subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )
            for _ in range(count)
        ]
        self._idle = queue.SimpleQueue[Any]()
        for process in self._all:
            self._idle.put(process)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Runs the function in the next idle process. Any thread may call."""
        request, process = pickle.dumps((function, arguments)), self._idle.get()
        try:
            process.stdin.write(request)
            process.stdin.flush()
            result: T | Exception = pickle.load(process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise TfmillError(
                f"A process that was reading the data ended with status {process.wait()}. Did memory run out?"
            ) from None
        finally:
            self._idle.put(process)
        if isinstance(result, Exception):
            raise result
        return result

    def __exit__(self, *error: object) -> None:
        for process in self._all:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()


def _serve() -> None:
    with contextlib.suppress(EOFError, BrokenPipeError), open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # what a library prints must not get among the answers
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                result = function(*arguments)
            except Exception as error:
                result = error
            answers.write(pickle.dumps(result))
            answers.flush()


if __name__ == "__main__":
    _serve()
