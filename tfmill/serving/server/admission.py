"""The server's limits, and its refusals. docs/server.md states them."""

import contextlib
from collections.abc import Callable, Iterator

BODY_BYTES = 32 * 2**20
INSTANCES = 256  # or files, in one request
OPEN_REQUESTS, OPEN_BYTES = 256, 256 * 2**20  # from their first line until their answer
PICTURES_BYTES, NUMBERS_BYTES = 256 * 2**20, 48 * 2**20  # in an answer; numbers are much slower to write
FLOAT_BYTES, INTEGER_BYTES = 21, 5  # that one takes in JSON, with its comma
BODY_LISTS = 2_500_000  # and objects, in JSON; each takes 70 bytes of memory for its 3 in the body
FORM_LINES = 16 * INSTANCES  # around a form's files
BODY_SECONDS = 60  # to send a body, and again to take the answer
IDLE_SECONDS = 30  # for which a connection may be without a request whose headers are whole


class Rejected(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def check_instances(count: int) -> None:
    if count > INSTANCES:
        raise Rejected(f"A request may hold at most {INSTANCES} instances or files. Send them in several.", 413)


def check_body(size: int) -> None:
    if size > BODY_BYTES:
        raise Rejected(f"The body is over the limit of {BODY_BYTES >> 20} MiB.", 413)


def check_answer(numbers: int = 0, pictures: int = 0) -> None:
    """By the bytes that each of them would take in it."""
    if numbers > NUMBERS_BYTES:
        problem = f"The answer's numbers would take {numbers >> 20:,} MiB, and the limit is {NUMBERS_BYTES >> 20}."
        raise Rejected(f"{problem} Send less at once. For a mask or an image, use serving_default or an upload.", 413)
    if pictures > PICTURES_BYTES:
        raise Rejected(f"The answer is over {PICTURES_BYTES >> 20} MiB. Send less at once.", 413)


class Queue:
    """Counts the open requests. For the event loop's thread alone."""

    def __init__(self) -> None:
        self.requests = self._bytes = 0

    @contextlib.contextmanager
    def place(self) -> Iterator[Callable[[bytes], bytes]]:
        """Yields a function to pass each piece of the body through, as a header may not tell its size."""
        own = 0

        def counted(piece: bytes) -> bytes:
            nonlocal own
            own, self._bytes = own + len(piece), self._bytes + len(piece)
            check_body(own)
            if self._bytes > OPEN_BYTES:
                raise Rejected(f"The queue is full: {OPEN_BYTES >> 20} MiB of requests are waiting. Try again.", 503)
            return piece

        if self.requests >= OPEN_REQUESTS:
            raise Rejected(f"The queue is full: {OPEN_REQUESTS} requests are waiting. Try again.", 503)
        self.requests += 1
        try:
            yield counted
        finally:
            self.requests, self._bytes = self.requests - 1, self._bytes - own

    @contextlib.contextmanager
    def sending(self, size: int) -> Iterator[None]:
        """An answer takes room until its client has taken it."""
        self._bytes += size
        try:
            yield
        finally:
            self._bytes -= size
