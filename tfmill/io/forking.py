"""Calls a function in a forked process, so that it has a core of its own while this one holds the interpreter lock."""

import base64
import contextlib
import ctypes
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import IO, Generic, NoReturn, TypeVar

from tfmill.base import TfmillError, events
from tfmill.workarounds import fast_exit

T = TypeVar("T")
_PR_SET_PDEATHSIG = 1
_INTERRUPTS = {signal.SIGINT, signal.SIGTERM}


def has_one_thread() -> bool:
    """Returns whether the process has no other thread, not even a native library's, which a fork would lose."""
    try:
        return len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


class _ChildTraceback(Exception):
    """Where an error arose in the child. It is that error's cause in the parent."""


class Call(Generic[T]):
    """A function that is running in a child process."""

    def __init__(self, pid: int, pipe: IO[str], doing: str) -> None:
        self._pid: int | None = pid
        self._pipe = pipe
        self._doing = doing

    def result(self) -> T:
        """Passes the function's events on to the listener until it ends, and returns or raises what it did.

        Raises:
            TfmillError: If the child was killed.
        """
        message = events.relay(iter(self._pipe))
        status = self._wait()
        if not message:
            ending = f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"
            raise TfmillError(f"The process that was {self._doing} {ending}. It may have run out of memory.")
        content = pickle.loads(base64.b64decode(str(message["outcome"])))
        if "traceback" in message:
            raise content from _ChildTraceback(message["traceback"])
        value: T = content
        return value

    def stop(self) -> None:
        """Interrupts the function if it is still running, and waits for it to clean up."""
        if self._pid is None:
            return
        os.kill(self._pid, signal.SIGTERM)
        self._pipe.close()  # or the child might wait for room in it
        try:
            self._wait()
        except KeyboardInterrupt:  # a second Ctrl-C
            os.kill(self._pid, signal.SIGKILL)
            self._wait()
            raise

    def _wait(self) -> int:
        assert self._pid is not None
        status = 0
        with contextlib.suppress(ChildProcessError):  # a program that ignores SIGCHLD is told no status
            _, status = os.waitpid(self._pid, 0)
        self._pid = None
        return os.waitstatus_to_exitcode(status)


@contextlib.contextmanager
def calling(function: Callable[[], T], doing: str) -> Iterator[Call[T]]:
    """Starts `function` in a child process, which outlives neither the block nor this process.

    Args:
        function: Its result must pickle. Nothing else that it changes in memory reaches the caller.
        doing: What it does, for an error message, such as "converting the data".
    """
    parent_pid = os.getpid()
    read_end, write_end = os.pipe()
    _flush_output()
    with contextlib.ExitStack() as stack:
        # An interrupt waits until each process is ready for it, or the child would unwind its parent's stack.
        blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
        try:
            pid = os.fork()
            if pid == 0:
                os.close(read_end)
                _run_child(function, write_end, parent_pid)
            os.close(write_end)
            call: Call[T] = Call(pid, stack.enter_context(open(read_end)), doing)
            stack.callback(call.stop)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)
        yield call


def _run_child(function: Callable[[], object], write_end: int, parent_pid: int) -> NoReturn:
    try:
        fast_exit.forget_exit_handlers()
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() == parent_pid:
            with open(write_end, "w", buffering=1) as pipe:
                forwarder = events.Forwarder(pipe)
                with events.listening(forwarder):
                    outcome = _outcome_of(function)
                _flush_output()
                forwarder.send(outcome)
    finally:
        fast_exit.exit_without_teardown(0)


def _outcome_of(function: Callable[[], object]) -> dict[str, str]:
    def interrupt_once(number: int, frame: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler may signal both processes
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    signal.signal(signal.SIGTERM, interrupt_once)
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTS)
        return {"outcome": _pickled(function())}
    except BaseException as error:
        return {"outcome": _pickled(_picklable(error)), "traceback": "".join(traceback.format_exception(error))}
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _picklable(error: BaseException) -> BaseException:
    """The error itself, or if pickling would lose or change it, one of a plainer class with its message."""
    with contextlib.suppress(Exception):
        if str(pickle.loads(pickle.dumps(error))) == str(error):
            return error
    if isinstance(error, TfmillError):
        plain_class = next(kind for kind in type(error).__mro__ if kind.__module__ == TfmillError.__module__)
        plain_error: TfmillError = plain_class(*map(str, error.args))
        return plain_error
    return RuntimeError(f"{type(error).__name__}: {error}")


def _pickled(value: object) -> str:
    return base64.b64encode(pickle.dumps(value)).decode()


def _flush_output() -> None:
    for stream in filter(None, [sys.stdout, sys.stderr]):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
