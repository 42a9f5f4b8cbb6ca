"""Decodes audio files to mono floats. `audio_ops` holds the same rule as TensorFlow operations."""

import io
import math
import struct
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfmill.base import Unreadable, limits, threads
from tfmill.io import files

Waveform = NDArray[np.float32]
SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".sph", ".m4a")
BANDS = 40  # of a spectrogram
OVERSHOOT = 1.05  # of full scale, up to which codecs and resampling go
LOUDEST = 8.0  # of full scale. Effects leave some headroom in floats; beyond it, they are integers that nobody scaled
TOO_LOUD = "samples must be floats in -1..1; divide 16-bit integers by 32768"
LOSSES = {"lost_peaks": "clips exceed full scale, and are clipped to it."}
_ROUNDING = 0.05  # seconds by which a manifest may be off
_PADDING = 1.0  # seconds that cutting may have added to a clip
_AT_ONCE = 2**25  # samples of all channels; compressed silence can hold billions
_UNKNOWN_LENGTH = 0x7FFF0000  # and above: what programs write when they stream to a pipe


class Clip(NamedTuple):
    waveform: Waveform
    rate: int
    format: str


def is_named_like_one(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def read(file: str) -> Clip:
    return decode(files.read_item(file))


def read_part(file: str, start: float, seconds: float | None) -> Clip:
    """Reads only that stretch, so the recording may have any length. Without `seconds`, it goes to the end."""
    try:
        with files.reading(file) as stream:
            return _decode(stream, start, seconds)
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from error


def decode(data: bytes) -> Clip:
    if not data:
        raise Unreadable("the file is empty")
    if _is_cut_wav(data):
        raise Unreadable("the file is cut short")
    return _decode(io.BytesIO(data), 0, None)


def _decode(stream: IO[bytes], start: float, seconds: float | None) -> Clip:
    import soundfile

    try:
        with soundfile.SoundFile(stream) as sound:
            if sound.samplerate not in (rates := limits.SAMPLE_RATES):
                raise Unreadable(f"its header says {sound.samplerate:,} Hz, outside {rates[0]:,} to {rates[-1]:,}")
            frames = _seek(sound, start, seconds)
            if frames > limits.CLIP_SECONDS * sound.samplerate:
                raise Unreadable(f"it is longer than the limit of {limits.CLIP_SECONDS} seconds; cut it into sentences")
            threads.DECODED.claim(frames * sound.channels)
            step = _AT_ONCE // sound.channels
            counts = [step] * (frames // step) + [frames % step]
            waveform = np.concatenate([sound.read(count, dtype="float32", always_2d=True).mean(1) for count in counts])
            if not np.isfinite(waveform).all():
                raise Unreadable("it holds NaN or infinity")
            if np.abs(waveform).max(initial=0) > LOUDEST:
                raise Unreadable(TOO_LOUD)
            return Clip(waveform, sound.samplerate, sound.format)
    except soundfile.LibsndfileError as error:
        raise Unreadable(f"not readable as WAV, FLAC, Ogg, MP3 or AIFF: {error.error_string}") from error


def _seek(sound: Any, start: float, seconds: float | None) -> int:
    """Goes to the stretch, and returns its length in frames."""
    length = sound.frames / sound.samplerate
    fits = (not start or start < length) and start + (seconds or 0) <= length + _ROUNDING
    if seconds is not None and abs(seconds - length) <= (_ROUNDING if fits or not start else _PADDING):
        return int(sound.frames)  # it was cut already, and the times are those of its original
    if not fits:
        raise Unreadable(f"the recording has {length:.2f} s, and its row goes on to {start + (seconds or 0):.2f} s")
    if first := round(start * sound.samplerate):
        sound.seek(first)
    return int(sound.frames - first if seconds is None else round(seconds * sound.samplerate))


def resample(waveform: Waveform, rate: int, wanted: int) -> Waveform:
    if rate == wanted or not len(waveform):
        return waveform
    from scipy import signal

    common = math.gcd(rate, wanted)
    return np.asarray(signal.resample_poly(waveform, wanted // common, rate // common), np.float32)


def usual_rate(rates: list[int]) -> int:
    """At which to store files of these rates."""
    return 8000 if np.median(rates) < 11_000 else 16_000


def fit(waveform: Waveform, length: int) -> Waveform:
    """A shorter clip in the middle of silence, or a longer one's loudest stretch."""
    lacking = max(length - len(waveform), 0)
    padded = np.pad(waveform, (lacking // 2, lacking - lacking // 2))
    energy = np.cumsum(np.pad(padded.astype(np.float64) ** 2, (1, 0)))
    return np.asarray(padded[np.argmax(energy[length:] - energy[:-length]) :][:length])


def window(rate: int) -> int:
    return rate * 25 // 1000


def hop(rate: int) -> int:
    return rate // 100


def frames(samples: Any, rate: int) -> Any:
    """How many whole windows fit. Also takes a tensor."""
    return (samples - window(rate)) // hop(rate) + 1


def from_pcm(raw: bytes) -> Waveform:
    return np.asarray(np.frombuffer(raw, "<i2") / np.float32(32768))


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
