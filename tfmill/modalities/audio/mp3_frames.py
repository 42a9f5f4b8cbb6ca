"""Gives an MP3 file of variable bit rate the Xing frame that states its length.

Without one, libsndfile estimates the length from the first frame's bit rate, and reads no further than that.
"""

import io
import re
import struct
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from tfmill.base import Unreadable
from tfmill.modalities.audio import truncation

# Of Layer III, in kbit/s, by the header's index. The first is the free format, which states no size.
_MPEG1_BIT_RATES = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG2_BIT_RATES = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_MPEG1 = 3  # the header's code for the version
_SAMPLE_RATES = {_MPEG1: (44_100, 48_000, 32_000), 2: (22_050, 24_000, 16_000), 0: (11_025, 12_000, 8000)}
_SYNC = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")  # of Layer III in each version, with or without a checksum
_HEADER_BYTES = 4
_ID3_HEADER_BYTES = 10
_LARGEST_FRAME = 1441
_BLOCK_BYTES = 2**20
_HAS_FRAME_COUNT = 1  # a flag of the Xing frame
_FEWEST_OF_STATED = 0.98  # of the frames, that a whole file has; a few may be damaged


class _Frame(NamedTuple):
    """What the first three bytes of a frame's header say."""

    size: int
    bit_rate: int
    sample_rate: int


def _frames_by_header() -> dict[bytes, _Frame]:
    frames = {}
    for version, sample_rates in _SAMPLE_RATES.items():
        bit_rates = _MPEG1_BIT_RATES if version == _MPEG1 else _MPEG2_BIT_RATES
        samples = 1152 if version == _MPEG1 else 576
        for third_byte in range(256):
            bit_rate_index = third_byte >> 4
            sample_rate_index = third_byte >> 2 & 3
            if not 0 < bit_rate_index < len(bit_rates) or sample_rate_index == len(sample_rates):
                continue
            bit_rate = 1000 * bit_rates[bit_rate_index]
            sample_rate = sample_rates[sample_rate_index]
            padding = third_byte >> 1 & 1
            frame = _Frame(samples // 8 * bit_rate // sample_rate + padding, bit_rate, sample_rate)
            for has_no_checksum in (0, 1):
                frames[bytes([0xFF, 0xE2 | version << 3 | has_no_checksum, third_byte])] = frame
    return frames


_FRAMES = _frames_by_header()


def with_true_length(stream: IO[bytes]) -> IO[bytes]:
    """Returns an MP3 file, from its start, in a form of which libsndfile reads all.

    That is the file itself if its Xing frame counts all frames, or if it has none and one bit rate. Files that were
    joined end to end have a Xing frame that counts too few. The stream is read once, a block at a time.

    Raises:
        Unreadable: The Xing frame counts far more frames than there are.
    """
    frames = _walk(stream, _end_of_id3_tags(stream))
    start, first = next(frames, (0, None))
    count = 1
    is_variable = False
    for _, frame in frames:
        count += 1
        is_variable |= first is not None and frame.bit_rate != first.bit_rate
    stream.seek(start)
    content = stream.read(first.size) if first else b""
    stream.seek(0)
    if not first:
        return stream

    stated_count = _stated_count(content)
    if stated_count is not None:
        start += first.size
        count -= 1
        if count + 1 < _FEWEST_OF_STATED * stated_count:  # some encoders count the Xing frame too
            raise Unreadable(truncation.CUT_SHORT)
    is_right = not is_variable if stated_count is None else stated_count >= count
    if is_right:
        return stream
    return io.BufferedReader(_WithPrefix(_xing_frame(content, count), stream, start))


def _end_of_id3_tags(stream: IO[bytes]) -> int:
    """A tag may hold a picture, whose bytes can look like frames."""
    position = stream.seek(0)
    while (header := stream.read(_ID3_HEADER_BYTES)).startswith(b"ID3"):
        size = sum((byte & 0x7F) << 7 * power for power, byte in enumerate(reversed(header[6:])))
        position = stream.seek(position + _ID3_HEADER_BYTES + size)
    return position


def _walk(stream: IO[bytes], position: int) -> Iterator[tuple[int, _Frame]]:
    """Yields each frame with its position. After anything else, a frame counts only if a like one follows it."""
    is_in_step = False
    while True:
        stream.seek(position)
        block = stream.read(_BLOCK_BYTES + _LARGEST_FRAME + _HEADER_BYTES)
        if not block:
            return
        end = min(len(block), _BLOCK_BYTES)
        offset = 0
        while offset < end:
            frame = _FRAMES.get(block[offset : offset + 3])
            if frame and not is_in_step:
                following = _FRAMES.get(block[offset + frame.size : offset + frame.size + 3])
                is_in_step = following is not None and following.sample_rate == frame.sample_rate
            if frame and is_in_step:
                yield position + offset, frame
                offset += frame.size
            else:
                is_in_step = False
                sync = _SYNC.search(block, offset + 1)
                offset = min(sync.start(), end) if sync else end
        position += offset


def _tag_offset(frame: bytes) -> int:
    """A Xing frame's tag follows the header and the side information."""
    is_mono = frame[3] >> 6 == 3
    if frame[1] >> 3 & 3 == _MPEG1:
        return _HEADER_BYTES + (17 if is_mono else 32)
    return _HEADER_BYTES + (9 if is_mono else 17)


def _stated_count(frame: bytes) -> int | None:
    """How many frames follow a Xing frame, by its own word; 0 if it does not say. None for a frame of audio."""
    tag, flags, count = struct.unpack_from(">4sII", frame.ljust(_LARGEST_FRAME, b"\0"), _tag_offset(frame))
    if tag not in (b"Xing", b"Info"):
        return None
    return count if flags & _HAS_FRAME_COUNT else 0


def _xing_frame(like: bytes, count: int) -> bytes:
    """It has the version, sample rate and channels of another frame, no checksum, and a bit rate with room for it."""
    header = bytes([0xFF, like[1] | 1, 0x90 | like[2] & 0x0C, like[3]])
    content = header.ljust(_tag_offset(header), b"\0") + struct.pack(">4sII", b"Xing", _HAS_FRAME_COUNT, count)
    return content.ljust(_FRAMES[header[:3]].size, b"\0")


class _WithPrefix(io.RawIOBase):
    """Some bytes, and then a stream from `start` on."""

    def __init__(self, prefix: bytes, stream: IO[bytes], start: int) -> None:
        self._prefix = prefix
        self._stream = stream
        self._shift = start - len(prefix)
        self._size = stream.seek(0, io.SEEK_END) - self._shift
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        self._position = max(0, origin + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        content = self._prefix[self._position : self._position + len(buffer)]
        if not content:
            self._stream.seek(self._position + self._shift)
            content = self._stream.read(len(buffer))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
