"""TFRecord framing. TensorFlow's own reader and writer hide the offsets that random access needs.

A record is its payload's length in 8 bytes, a checksum of that length, the payload, and a checksum of the payload.
"""

import functools
import struct
from collections.abc import Iterable, Iterator
from typing import IO

import google_crc32c

_LENGTH = struct.Struct("<Q")
HEADER = 12  # bytes: the length, and its checksum
FOOTER = 4  # bytes: the payload's checksum


class Damaged(Exception):
    """A record is cut short or does not match its checksum. The message says which record."""


def _checksum(data: bytes) -> bytes:
    """Returns the masked CRC-32C that the format prescribes."""
    crc = int(google_crc32c.value(data))
    rotated = crc >> 15 | crc << 17
    return struct.pack("<I", (rotated + 0xA282EAD8) & 0xFFFFFFFF)


def frame(payload: bytes) -> bytes:
    """Returns the payload as one record of a TFRecord file."""
    return b"".join((_header(len(payload)), payload, _checksum(payload)))


@functools.lru_cache(maxsize=256)
def _header(size: int) -> bytes:
    length = _LENGTH.pack(size)
    return length + _checksum(length)


def starts_record(head: bytes) -> bool:
    """Whether these bytes begin with a record's header."""
    return len(head) >= HEADER and _checksum(head[: _LENGTH.size]) == head[_LENGTH.size : HEADER]


def records(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yields the offset and the bytes of each payload.

    Raises:
        Damaged: At the first record that is not whole.
    """
    offset = 0
    number = 0
    while header := stream.read(HEADER):
        if not starts_record(header):
            raise Damaged(f"record {number} has a damaged header")
        (length,) = _LENGTH.unpack_from(header)
        payload = stream.read(length)
        footer = stream.read(FOOTER)
        if len(footer) < FOOTER:
            raise Damaged(f"record {number} is cut short: expected {length:,} bytes and a checksum")
        if footer != _checksum(payload):
            raise Damaged(f"record {number} does not match its checksum")
        yield offset + HEADER, payload
        offset += HEADER + length + FOOTER
        number += 1


def batched(payloads: Iterable[bytes], most_bytes: int) -> Iterator[list[bytes]]:
    """Groups payloads into batches. Each ends with the payload that brings it to `most_bytes`."""
    batch = []
    size = 0
    for payload in payloads:
        batch.append(payload)
        size += len(payload)
        if size >= most_bytes:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
