"""Admission control: the server's limits, and its refusals. docs/server.md states them."""

import contextlib
from collections.abc import Callable, Iterator

_MIB = 2**20

# One request.
MAX_BODY_BYTES = 32 * _MIB
MAX_INSTANCES = 256  # or files
MAX_JSON_CONTAINERS = 2_500_000  # lists and objects; each takes 70 bytes of memory for its 3 in the body
MAX_FORM_LINES = 16 * MAX_INSTANCES  # around a form's files

# One response.
MAX_IMAGE_BYTES = 256 * _MIB
MAX_NUMBER_BYTES = 48 * _MIB  # lower, as numbers are much slower to write
FLOAT_BYTES = 21  # that one number takes in JSON, with its comma
INTEGER_BYTES = 5
DETECTION_BYTES = 80

# All requests together, from their first line until their response.
MAX_OPEN_REQUESTS = 256
MAX_OPEN_BYTES = 256 * _MIB

TRANSFER_SECONDS = 60  # to send a body, and again to receive the response
IDLE_SECONDS = 30  # for which a connection may be without a request whose headers are complete


class Rejected(Exception):
    """Ends a request with this HTTP status, and with the message as its `error`."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def check_instances(count: int) -> None:
    if count > MAX_INSTANCES:
        raise Rejected(f"A request may hold at most {MAX_INSTANCES} instances or files. Send them in several.", 413)


def check_body(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Rejected(f"The body is over the limit of {MAX_BODY_BYTES // _MIB} MiB.", 413)


def check_response(number_bytes: int = 0, image_bytes: int = 0) -> None:
    """Refuses a response by the bytes that its numbers and its encoded images would take."""
    if number_bytes > MAX_NUMBER_BYTES:
        raise Rejected(
            f"The response's numbers would take {number_bytes // _MIB:,} MiB, and the limit is "
            f"{MAX_NUMBER_BYTES // _MIB}. Send less at once. For a mask or an image, use serving_default or an upload.",
            413,
        )
    if image_bytes > MAX_IMAGE_BYTES:
        raise Rejected(f"The response is over {MAX_IMAGE_BYTES // _MIB} MiB. Send less at once.", 413)


class OpenRequests:
    """Counts the requests that have no response yet, and the bytes in memory. For the event loop's thread only."""

    def __init__(self) -> None:
        self.count = 0
        self._bytes = 0

    @contextlib.contextmanager
    def admit(self) -> Iterator[Callable[[bytes], bytes]]:
        """Counts one request for the length of the block.

        Yields:
            A function to pass each chunk of the body through, as the headers may not tell its size.

        Raises:
            Rejected: Too many requests or bytes are waiting, or this body is too large.
        """
        body_bytes = 0

        def count_chunk(chunk: bytes) -> bytes:
            nonlocal body_bytes
            body_bytes += len(chunk)
            self._bytes += len(chunk)
            check_body(body_bytes)
            if self._bytes > MAX_OPEN_BYTES:
                raise _queue_full(f"{MAX_OPEN_BYTES // _MIB} MiB of requests")
            return chunk

        if self.count >= MAX_OPEN_REQUESTS:
            raise _queue_full(f"{MAX_OPEN_REQUESTS} requests")
        self.count += 1
        try:
            yield count_chunk
        finally:
            self.count -= 1
            self._bytes -= body_bytes

    @contextlib.contextmanager
    def sending(self, size: int) -> Iterator[None]:
        """Counts a response's bytes, which stay in memory until the client has received them."""
        self._bytes += size
        try:
            yield
        finally:
            self._bytes -= size


def _queue_full(waiting: str) -> Rejected:
    return Rejected(f"The queue is full: {waiting} are waiting. Try again.", 503)
