"""TFRecord framing. TensorFlow's own reader and writer hide the offsets that random access needs."""

import functools
import struct
from collections.abc import Iterable, Iterator
from typing import IO

import google_crc32c

HEADER = 12  # the length, and its checksum
FOOTER = 4  # the payload's checksum


class Damaged(Exception):
    pass


def _checksum(data: bytes) -> bytes:
    crc = int(google_crc32c.value(data))
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def frame(payload: bytes) -> bytes:
    return b"".join((_header(len(payload)), payload, _checksum(payload)))


@functools.lru_cache(maxsize=256)
def _header(size: int) -> bytes:
    return (length := struct.pack("<Q", size)) + _checksum(length)


def starts(head: bytes) -> bool:
    """Whether these bytes begin a record."""
    return len(head) >= HEADER and _checksum(head[:8]) == head[8:HEADER]


def records(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each payload with its offset."""
    offset = number = 0
    while header := stream.read(HEADER):
        if not starts(header):
            raise Damaged(f"record {number} has a damaged header")
        (length,) = struct.unpack("<Q", header[:8])
        payload, footer = stream.read(length), stream.read(FOOTER)
        if len(footer) < FOOTER:
            raise Damaged(f"record {number} is cut short: expected {length:,} bytes and a checksum")
        if footer != _checksum(payload):
            raise Damaged(f"record {number} does not match its checksum")
        yield offset + HEADER, payload
        offset += HEADER + length + FOOTER
        number += 1


def batched(payloads: Iterable[bytes], most_bytes: int) -> Iterator[list[bytes]]:
    """Each batch ends with the payload that fills it."""
    batch, size = [], 0
    for payload in payloads:
        batch.append(payload)
        if (size := size + len(payload)) >= most_bytes:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
