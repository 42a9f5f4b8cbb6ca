"""Recordings of any length, which are read a block at a time and cut into segments, so that memory stays flat."""

import io
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tfmill.modalities.audio import audio_codec
from tfmill.modalities.audio.audio_codec import Clip, Waveform


class Segment(NamedTuple):
    """A part of a recording, with its start and end in seconds."""

    waveform: Waveform
    start: float
    end: float

    @classmethod
    def at(cls, first_sample: int, waveform: Waveform, rate: int) -> "Segment":
        return cls(waveform, first_sample / rate, (first_sample + len(waveform)) / rate)


def read(source: str | bytes) -> Iterator[Clip]:
    """Yields the blocks of a file, given by its name or its bytes."""
    with io.BytesIO(source) if isinstance(source, bytes) else audio_codec.open_file(source) as stream:
        yield from audio_codec.decode_blocks(stream)


def blocks_of(clip: Clip) -> Iterator[Clip]:
    """Yields the same blocks as `read` would, of a recording that is in memory."""
    length = audio_codec.BLOCK_SECONDS * clip.rate
    for start in range(0, len(clip.waveform), length):
        yield clip._replace(waveform=clip.waveform[start : start + length])


def resampled(blocks: Iterable[Clip], wanted: int) -> Iterator[Waveform]:
    """Gives the same samples as resampling the whole would, since the filter sees a second of each neighbour."""
    before = np.zeros(0, np.float32)
    for block, following in itertools.pairwise(itertools.chain(blocks, [None])):
        assert block
        waveform, rate, _ = block
        after = following.waveform[:rate] if following else before[:0]
        converted = audio_codec.resample(np.concatenate([before, waveform, after]), rate, wanted)
        start = len(before) * wanted // rate
        yield converted[start : start + len(waveform) * wanted // rate if following else None].clip(-1, 1)
        before = waveform[-rate:]


def windows(blocks: Iterable[Waveform], length: int, rate: int) -> Iterator[Segment]:
    """Yields windows of `length` samples that overlap by an eighth. The last ends with the recording."""
    step = audio_codec.window_step(length)
    held = np.zeros(0, np.float32)
    offset = 0  # of what is held
    start = 0  # of the next window
    for block in blocks:
        held = np.concatenate([held, block])
        while start + length < offset + len(held):
            yield Segment.at(start, held[start - offset :][:length], rate)
            start += step
        offset += max(0, len(held) - length)
        held = held[-length:]
    yield Segment.at(offset, held, rate)
