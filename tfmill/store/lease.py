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


class _Terms(Stored):
    """The content of a lease's object."""

    FORMAT: ClassVar = 1

    run: str
    holder: str
    expires: float
    format: int


class Lease:
    """A run's claim on a folder in a bucket. `lock.holding` is the way to use it.

    Args:
        folder: The folder to claim.
        run: Who claims it. A run may take over its own lease, as each step on a cluster does.
        holder: What to tell people who wait for the folder.
    """

    def __init__(self, folder: Path, run: str, holder: str) -> None:
        self._folder = folder
        self._leases = folder / ".lease"
        self._run = run
        self._holder = holder
        self._number = 0

    def take(self) -> str | None:
        """Tries to take the lease. Returns who has the folder, or None once it is ours."""
        while True:
            with contextlib.suppress(FileNotFoundError):  # another run took a lease, and cleared the old one
                last = self._last_number()
                terms = self._terms_in_force(last)
                if terms and terms.run != self._run:
                    return terms.holder
                if self._claim(last + 1):
                    return None

    def is_in_force(self) -> bool:
        """Returns whether any run has the folder."""
        try:
            return self._terms_in_force(self._last_number()) is not None
        except FileNotFoundError:  # another run has just taken a lease
            return True

    @contextlib.contextmanager
    def renewed(self) -> Iterator[None]:
        """Keeps the lease from running out during the block."""
        is_over = threading.Event()

        def renew() -> None:
            while not is_over.wait(SECONDS / _RENEWALS):
                with contextlib.suppress(TfmillError):  # `lock.confirm` tells the run, before it does harm
                    self.extend(SECONDS)

        thread = threading.Thread(target=renew, daemon=True)
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()

    def extend(self, seconds: float) -> None:
        """Lets the lease run for that long from now. Zero ends it.

        Raises:
            Lost: If another run has taken the folder.
        """
        self._file(self._number).write_bytes(self._encode(seconds))
        if self._last_number() != self._number:
            problem = f"This run's lease on {self._folder} ran out, and another run has taken it."
            raise Lost(problem, "Was this machine paused, or cut off from the bucket? Run again.")

    def _claim(self, number: int) -> bool:
        """Creates that lease, and clears the earlier ones. Returns False if another run was quicker."""
        self._number = number
        if not self._create():
            return False
        numbers = self._numbers()
        if max(numbers, default=0) != number:
            return False
        for earlier in numbers - {number}:
            self._file(earlier).unlink()
        return True

    def _create(self) -> bool:
        url = str(self._file(self._number))
        content = self._encode(SECONDS)
        store = buckets.Store(url)
        try:
            store.write(url, content, "create")
        except buckets.BucketError:
            if not store.status(url):
                raise
            return store.read(url) == content  # a retried request is refused for its own first attempt
        return True

    def _encode(self, seconds: float) -> bytes:
        expires = time.time() + seconds if seconds else 0
        terms = _Terms(run=self._run, holder=self._holder, expires=expires, format=_Terms.FORMAT)
        return terms.model_dump_json().encode()

    def _terms_in_force(self, number: int) -> _Terms | None:
        if not number:
            return None
        terms = _Terms.model_validate_json(self._file(number).read_bytes())
        return terms if terms.expires > time.time() else None

    def _last_number(self) -> int:
        return max(self._numbers(), default=0)

    def _numbers(self) -> set[int]:
        return {int(file.name) for file in self._leases.iterdir() if file.name.isdecimal()}

    def _file(self, number: int) -> Path:
        return self._leases / str(number)
