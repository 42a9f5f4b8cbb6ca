"""The terminal: progress on stderr, the result on stdout, and the libraries' noise in a file."""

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


class Console(events.Listener, contextlib.AbstractContextManager["Console"]):
    """Works on file descriptors, as much of the noise comes from C++. What users' code prints goes to stderr."""

    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self._columns: list[str] = []
        self._bars: list[Any] = []
        self.log: Path | None = None

    def __enter__(self) -> "Console":
        self._out, self._err = _duplicate(1), _duplicate(2)
        self._noise: IO[bytes] = tempfile.TemporaryFile()
        self._stdout, sys.stdout = sys.stdout, self._err
        os.dup2(2, 1)
        if not self._verbose:
            os.dup2(self._noise.fileno(), 2)
        return self

    def __exit__(self, *error: object) -> None:
        sys.stdout = self._stdout
        for stream, original, number in ((sys.stdout, self._out, 1), (sys.stderr, self._err, 2)):
            with contextlib.suppress(OSError):
                stream.flush()
            os.dup2(original.fileno(), number)
            with contextlib.suppress(OSError):
                original.close()
        self._noise.close()

    def loading(self, log: Path) -> None:
        if self._verbose or files.is_remote(log):
            return
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as stream:
            self._noise.seek(0)
            shutil.copyfileobj(self._noise, stream)
            stream.flush()
            os.dup2(stream.fileno(), 2)
        self.log = log

    def result(self, lines: list[str]) -> None:
        self._out.write("".join(f"{text.printable(line)}\n" for line in lines))

    def raw(self, content: str) -> None:
        self._out.write(content + "\n")

    def say(self, message: str) -> None:
        for bar in self._bars:
            bar.clear()
        self._err.write(text.printable(message) + "\n")

    def warn(self, message: str) -> None:
        self.say(f"Warning   {message}")

    def row(self, cells: Mapping[str, str]) -> None:
        if list(cells) != self._columns:
            self._columns = list(cells)
            self.say("  ".join(f"{name:>8}" for name in cells))
        self.say("  ".join(f"{cell:>{max(8, len(name))}}" for name, cell in cells.items()))

    @contextlib.contextmanager
    def progress(self, label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], object]]:
        from tqdm import tqdm

        layout = "{desc}: {percentage:3.0f}% |{bar}| {n:,}/{total:,} [{elapsed}<{remaining}]" if total else "{desc}..."
        bar = tqdm(desc=label, total=total, initial=done, file=self._err, disable=None, leave=False, bar_format=layout)
        self._bars.append(bar)
        try:
            yield lambda amount: bar.update(min(amount, total - bar.n) if total else amount)
        finally:
            self._bars.pop().close()


def _duplicate(number: int) -> io.TextIOWrapper:
    return open(os.dup(number), "w", buffering=1, errors="backslashreplace")
