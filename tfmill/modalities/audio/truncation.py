"""Finds audio files that are cut short.

libsndfile reads what there is of most, and half a clip with a whole transcript would teach nonsense.
"""

import io
import struct
from typing import IO

from tfmill.base import Unreadable

CUT_SHORT = "the file is cut short"
_UNKNOWN_LENGTH = 0x7F000000  # and above: what programs write when they stream to a pipe
_OGG_PAGE = b"OggS\0"
_OGG_HEADER_BYTES = 27  # the last of which counts the segments, whose sizes follow
_LARGEST_OGG_PAGE = 65_307


def check_is_whole(stream: IO[bytes]) -> None:
    """Raises `Unreadable` for an empty file, or a WAV, AIFF or Ogg file that lacks its end."""
    size = stream.seek(0, io.SEEK_END)
    if not size:
        raise Unreadable("the file is empty")
    stream.seek(0)
    is_cut = _TESTS.get(stream.read(4))
    if is_cut and is_cut(stream, size):
        raise Unreadable(CUT_SHORT)
    stream.seek(0)


def _wav_is_cut(stream: IO[bytes], size: int) -> bool:
    return _chunk_is_cut(stream, size, "<4sI", b"data")


def _aiff_is_cut(stream: IO[bytes], size: int) -> bool:
    return _chunk_is_cut(stream, size, ">4sI", b"SSND")


def _chunk_is_cut(stream: IO[bytes], size: int, header: str, wanted: bytes) -> bool:
    position = 12
    while position + 8 <= size:
        stream.seek(position)
        name, chunk_size = struct.unpack(header, stream.read(8))
        if name == wanted:
            return bool(size - position < chunk_size < _UNKNOWN_LENGTH)
        position += 8 + chunk_size + chunk_size % 2
    return False


def _ogg_is_cut(stream: IO[bytes], size: int) -> bool:
    """Whether it ends inside a page. A whole recording of a live stream may lack the flag of the last page."""
    stream.seek(max(0, size - _LARGEST_OGG_PAGE))
    _, found, rest = stream.read().rpartition(_OGG_PAGE)
    page = found + rest
    if len(page) < _OGG_HEADER_BYTES:
        return True
    body = _OGG_HEADER_BYTES + page[_OGG_HEADER_BYTES - 1]
    return bool(found) and len(page) < body + sum(page[_OGG_HEADER_BYTES:body])


_TESTS = {b"RIFF": _wav_is_cut, b"FORM": _aiff_is_cut, b"OggS": _ogg_is_cut}
