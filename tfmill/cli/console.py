"""The terminal: progress goes to stderr, the result to stdout, and the libraries' logs to a file."""

import contextlib
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from tfmill.base import events, text
from tfmill.io import files

_STDOUT = 1
_STDERR = 2
_MIN_COLUMN_WIDTH = 8
_BAR_FORMAT = "{desc}: {percentage:3.0f}% |{bar}| {n:,}/{total:,} [{elapsed}<{remaining}]"
_BAR_FORMAT_WITHOUT_TOTAL = "{desc}..."


class Console(events.Listener, contextlib.AbstractContextManager["Console"]):
    """Shows a command's events, and keeps all other output away from its result.

    Within the `with` block, whatever users' code prints goes to stderr, and the libraries' logs go to a file unless
    `verbose` is set. It redirects file descriptors, since many of the logs come from C++.

    Attributes:
        log: The file that holds the libraries' logs, once a run has named one.
    """

    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self._columns: list[str] = []
        self._progress_bars: list[Any] = []
        self.log: Path | None = None

    def __enter__(self) -> "Console":
        self._stdout = _duplicate(_STDOUT)
        self._stderr = _duplicate(_STDERR)
        self._early_logs: IO[bytes] = tempfile.TemporaryFile()
        self._saved_sys_stdout = sys.stdout
        sys.stdout = self._stderr
        os.dup2(_STDERR, _STDOUT)
        if not self._verbose:
            os.dup2(self._early_logs.fileno(), _STDERR)
        return self

    def __exit__(self, *error: object) -> None:
        sys.stdout = self._saved_sys_stdout
        _restore(_STDOUT, sys.stdout, self._stdout)
        _restore(_STDERR, sys.stderr, self._stderr)
        self._early_logs.close()

    def loading(self, log: Path) -> None:
        """Appends the libraries' logs to the file `log` from now on, beginning with those so far."""
        if self._verbose or files.is_remote(log):
            return
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as stream:
            self._early_logs.seek(0)
            shutil.copyfileobj(self._early_logs, stream)
            stream.flush()
            os.dup2(stream.fileno(), _STDERR)
        self.log = log

    def print_result(self, lines: list[str]) -> None:
        """Prints lines on stdout, with their control characters escaped."""
        self._stdout.write("".join(f"{text.printable(line)}\n" for line in lines))

    def print_raw(self, content: str) -> None:
        self._stdout.write(content + "\n")

    def say(self, message: str) -> None:
        for bar in self._progress_bars:
            bar.clear()
        self._stderr.write(text.printable(message) + "\n")

    def warn(self, message: str) -> None:
        self.say(f"Warning   {message}")

    def row(self, cells: Mapping[str, str]) -> None:
        """Prints a row of a table, such as an epoch's figures, after a new header if the columns have changed."""
        if list(cells) != self._columns:
            self._columns = list(cells)
            self.say("  ".join(name.rjust(_MIN_COLUMN_WIDTH) for name in cells))
        self.say("  ".join(cell.rjust(max(_MIN_COLUMN_WIDTH, len(name))) for name, cell in cells.items()))

    @contextlib.contextmanager
    def progress(self, label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], object]]:
        """Shows a progress bar if stderr is a terminal, and yields the function that advances it."""
        from tqdm import tqdm

        tqdm.monitor_interval = 0  # with `miniters` set it is not needed, and its thread would rule out a fork
        bar_format = _BAR_FORMAT if total else _BAR_FORMAT_WITHOUT_TOTAL
        bar = tqdm(
            desc=label,
            total=total,
            initial=done,
            file=self._stderr,
            disable=None,
            leave=False,
            miniters=1,
            bar_format=bar_format,
        )

        def advance(amount: int) -> None:
            bar.update(min(amount, total - bar.n) if total else amount)

        self._progress_bars.append(bar)
        try:
            yield advance
        finally:
            self._progress_bars.pop().close()


def _duplicate(descriptor: int) -> io.TextIOWrapper:
    return open(os.dup(descriptor), "w", buffering=1, errors="backslashreplace")


def _restore(descriptor: int, redirected: IO[str], original: IO[str]) -> None:
    with contextlib.suppress(OSError):
        redirected.flush()
    os.dup2(original.fileno(), descriptor)
    with contextlib.suppress(OSError):
        original.close()
