"""Decodes sound files to mono floats. `audio_ops` holds the same rule as TensorFlow operations."""

import io
import math
import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfmill.core.base import Unreadable, files, limits

Waveform = NDArray[np.float32]
SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".sph", ".m4a")
_UNKNOWN_LENGTH = 0x7FFF0000  # and above: what programs write when they stream to a pipe


class Clip(NamedTuple):
    waveform: Waveform
    rate: int
    format: str


def is_named_like_one(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def read(file: str) -> Clip:
    return decode(files.read_item(file))


def decode(data: bytes) -> Clip:
    import soundfile

    if not data:
        raise Unreadable("the file is empty")
    if _is_cut_wav(data):
        raise Unreadable("the file is cut short")
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as sound:
            if sound.frames > limits.CLIP_SECONDS * sound.samplerate:
                raise Unreadable(f"it is longer than the limit of {limits.CLIP_SECONDS} seconds; cut it into sentences")
            waveform = sound.read(dtype="float32", always_2d=True).mean(1)
            if not np.isfinite(waveform).all():
                raise Unreadable("it holds NaN or infinity")
            return Clip(waveform, sound.samplerate, sound.format)
    except soundfile.LibsndfileError as error:
        raise Unreadable(f"not readable as WAV, FLAC, Ogg, MP3 or AIFF: {error.error_string}") from error


def resample(waveform: Waveform, rate: int, wanted: int) -> Waveform:
    if rate == wanted or not len(waveform):
        return waveform
    from scipy import signal

    common = math.gcd(rate, wanted)
    return np.asarray(signal.resample_poly(waveform, wanted // common, rate // common), np.float32)


def to_pcm(waveform: Waveform) -> bytes:
    return np.rint(waveform * 32768).clip(-32768, 32767).astype("<i2").tobytes()


def encode_wav(waveform: Waveform, rate: int) -> bytes:
    import soundfile

    soundfile.write(stream := io.BytesIO(), np.frombuffer(to_pcm(waveform), "<i2"), rate, format="WAV")
    return stream.getvalue()


def _is_cut_wav(data: bytes) -> bool:
    """libsndfile reads what there is, and half a clip with a whole transcript would teach nonsense."""
    position = 12
    while data[:4] == b"RIFF" and position + 8 <= len(data):
        kind, size = struct.unpack_from("<4sI", data, position)
        if kind == b"data":
            return bool(len(data) - position < size < _UNKNOWN_LENGTH)
        position += 8 + size + size % 2
    return False
