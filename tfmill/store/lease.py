"""One writer at a time in a bucket, where nothing frees a lock whose process has died. So a lease runs out.

Leases are numbered objects, and the highest is in force. Taking one means creating the next number, which the server
grants only once. That needs no conditional delete or overwrite, which not every store has.
"""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from tfmill.base import TfmillError
from tfmill.io import buckets
from tfmill.store.stored import Stored

SECONDS = 90.0  # from its last renewal; the machines' clocks must agree to within a minute
_RENEWALS = 6  # in that time


class Lost(TfmillError):
    """The lease ran out, and another run has the folder."""


class Terms(Stored):
    FORMAT: ClassVar = 1

    run: str
    holder: str  # for people
    expires: float


class Lease:
    def __init__(self, folder: Path, run: str, holder: str) -> None:
        self._folder, self._home = folder, folder / ".lease"
        self._terms, self._number = Terms(run=run, holder=holder, expires=0), 0

    def take(self) -> str | None:
        """Returns who has the folder, or None once it is ours."""
        while True:
            with contextlib.suppress(FileNotFoundError):  # another run took a lease, and cleared the old one
                last = max(self._numbers())
                terms = self._read(last) if last else None
                if terms and terms.expires > time.time() and terms.run != self._terms.run:
                    return terms.holder
                self._number = last + 1
                if self._create() and max(numbers := self._numbers()) == self._number:
                    for old in numbers - {0, self._number}:
                        self._file(old).unlink()
                    return None

    @contextlib.contextmanager
    def renewed(self) -> Iterator[None]:
        is_over = threading.Event()

        def renew() -> None:
            while not is_over.wait(SECONDS / _RENEWALS):
                with contextlib.suppress(TfmillError):  # `confirm` tells the run, before it does harm
                    self.extend(SECONDS)

        (thread := threading.Thread(target=renew, daemon=True)).start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()

    def extend(self, seconds: float) -> None:
        self._file(self._number).write_bytes(self._content(seconds))
        if max(self._numbers()) != self._number:
            problem = f"This run's lease on {self._folder} ran out, and another run has taken it."
            raise Lost(problem, "Was this machine paused, or cut off from the bucket? Run again.")

    def _create(self) -> bool:
        url, content = str(self._file(self._number)), self._content(SECONDS)
        store = buckets.Store(url)
        try:
            store.write(url, content, "create")
        except buckets.BucketError:
            if not store.status(url):
                raise
            return store.read(url) == content  # a retried request is refused for its own first attempt
        return True

    def _content(self, seconds: float) -> bytes:
        expires = time.time() + seconds if seconds else 0
        return self._terms.replace(expires=expires, format=Terms.FORMAT).model_dump_json().encode()

    def _read(self, number: int) -> Terms:
        return Terms.model_validate_json(self._file(number).read_bytes())

    def _numbers(self) -> set[int]:
        return {int(file.name) for file in self._home.iterdir() if file.name.isdecimal()} | {0}

    def _file(self, number: int) -> Path:
        return self._home / str(number)

    def is_in_force(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return (last := max(self._numbers())) > 0 and self._read(last).expires > time.time()
        return True
