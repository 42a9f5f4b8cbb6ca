"""Decodes audio files to mono floats. `audio_ops` holds the same rules as TensorFlow operations."""

import contextlib
import io
import math
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfmill.base import TooLong, Unreadable, limits, threads
from tfmill.io import files
from tfmill.modalities.audio import mp3_frames, truncation

Waveform = NDArray[np.float32]  # mono samples, with full scale at -1 and 1
SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".sph", ".m4a")
BANDS = 40  # of a log-mel spectrogram
OVERSHOOT = 1.05  # of full scale, up to which codecs and resampling go
LOUDEST = 8.0  # of full scale. Effects leave some headroom in floats; beyond it, they are integers that nobody scaled
TOO_LOUD = "samples must be floats in -1..1; divide 16-bit integers by 32768"
LOSSES = {"lost_peaks": "clips exceed full scale, and are clipped to it."}  # what storing audio can drop
BLOCK_SECONDS = 30  # of a long recording, that are decoded at a time
_ROUNDING_SECONDS = 0.05  # by which a manifest may be off
_PADDING_SECONDS = 1.0  # that cutting may have added to a clip
_MP3_LEAD_IN_SECONDS = 2  # a frame keeps bits in those before it, so the first ones after a seek decode as silence
_AT_ONCE = 2**25  # samples of all channels in one read; compressed silence can hold billions


class Clip(NamedTuple):
    """A decoded audio file, or a segment of one."""

    waveform: Waveform
    rate: int  # samples a second
    format: str  # libsndfile's name, such as WAV


def has_audio_suffix(name: str) -> bool:
    """Returns whether a file's name ends like that of an audio file."""
    return name.lower().endswith(SUFFIXES)


@contextlib.contextmanager
def open_file(file: str) -> Iterator[IO[bytes]]:
    """Opens a local file or an object in a bucket, and raises `Unreadable` if that or a read fails."""
    try:
        with files.open_binary(file) as stream:
            yield stream
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from error


def read(file: str) -> Clip:
    """Reads a whole audio file, as `decode` does. One that is too long is refused by its header."""
    with open_file(file) as stream:
        return _decode_whole(stream)


def read_part(file: str, start: float, seconds: float | None) -> Clip:
    """Reads one segment and nothing else, so the recording may have any length.

    Args:
        file: A local path, or an object in a bucket.
        start: Where the segment begins, in seconds.
        seconds: Its duration. With None, it goes to the end.

    Raises:
        Unreadable: The file cannot be read, or ends before the segment does.
    """
    with open_file(file) as stream:
        return _decode(stream, start, seconds)


def decode(data: bytes) -> Clip:
    """Decodes the bytes of an audio file, and averages its channels.

    Raises:
        Unreadable: The file is empty, damaged, in an unknown format or past a limit.
    """
    return _decode_whole(io.BytesIO(data))


def decode_blocks(stream: IO[bytes]) -> Iterator[Clip]:
    """Does the same for a recording that may last hours, and yields `BLOCK_SECONDS` of it at a time."""
    truncation.check_is_whole(stream)
    with _decoder(stream) as audio:
        if audio.frames > limits.RECORDING_SECONDS * audio.samplerate:
            raise Unreadable(f"it is longer than the limit of {limits.RECORDING_SECONDS // 3600} hours")
        while len(waveform := _read_mono(audio, BLOCK_SECONDS * audio.samplerate)):
            yield Clip(waveform, audio.samplerate, audio.format)


def check_length(samples: int, rate: int) -> None:
    """Raises `TooLong` for more than one clip may last."""
    if samples > limits.CLIP_SECONDS * rate:
        raise TooLong(f"it is longer than the limit of {limits.CLIP_SECONDS} seconds; cut it into sentences")


def _decode_whole(stream: IO[bytes]) -> Clip:
    truncation.check_is_whole(stream)
    return _decode(stream, 0, None)


def _decode(stream: IO[bytes], start: float, seconds: float | None) -> Clip:
    with _decoder(stream) as audio:
        first_sample, length = _find_segment(audio, start, seconds)
        check_length(length, audio.samplerate)
        lead_in = min(first_sample, _MP3_LEAD_IN_SECONDS * audio.samplerate) if audio.format == "MP3" else 0
        if first_sample > lead_in:
            audio.seek(first_sample - lead_in)
        return Clip(_read_mono(audio, lead_in + length)[lead_in:], audio.samplerate, audio.format)


@contextlib.contextmanager
def _decoder(stream: IO[bytes]) -> Iterator[Any]:
    import soundfile

    try:
        with _open(stream) as audio:
            rates = limits.SAMPLE_RATES
            if audio.samplerate not in rates:
                raise Unreadable(f"its header says {audio.samplerate:,} Hz, outside {rates[0]:,} to {rates[-1]:,}")
            yield audio
    except soundfile.LibsndfileError as error:
        raise Unreadable(f"not readable as WAV, FLAC, Ogg, MP3 or AIFF: {error.error_string}") from error


def _open(stream: IO[bytes]) -> Any:
    import soundfile

    class Sequential(soundfile.SoundFile):
        def seekable(self) -> bool:
            """Or soundfile seeks after each read, and an MP3 decoder loses the bits that earlier frames hold."""
            return False

    audio = soundfile.SoundFile(stream)
    if audio.format != "MP3":
        return audio
    audio.close()
    return Sequential(mp3_frames.with_true_length(stream))


def _find_segment(audio: Any, start: float, seconds: float | None) -> tuple[int, int]:
    """Returns the segment's first sample, and how many samples it has in each channel."""
    duration = audio.frames / audio.samplerate
    end = start + (seconds or 0)
    starts_inside = not start or start < duration
    fits = starts_inside and end <= duration + _ROUNDING_SECONDS
    tolerance = _ROUNDING_SECONDS if fits or not start else _PADDING_SECONDS
    if seconds is not None and abs(seconds - duration) <= tolerance:
        return 0, int(audio.frames)  # it was cut already, and the times are those of its original
    if not fits:
        raise Unreadable(f"the recording has {duration:.2f} s, and its row goes on to {end:.2f} s")
    first_sample = round(start * audio.samplerate)
    if seconds is None:
        return first_sample, int(audio.frames - first_sample)
    return first_sample, round(seconds * int(audio.samplerate))


def _read_mono(audio: Any, length: int) -> Waveform:
    threads.DECODING_BUDGET.claim(length * audio.channels)
    block_length = _AT_ONCE // audio.channels
    full_blocks, remainder = divmod(length, block_length)
    block_lengths = [block_length] * full_blocks + [remainder]
    blocks = [audio.read(count, dtype="float32", always_2d=True).mean(1) for count in block_lengths]
    waveform = np.concatenate(blocks)
    if not np.isfinite(waveform).all():
        raise Unreadable("it holds NaN or infinity")
    if np.abs(waveform).max(initial=0) > LOUDEST:
        raise Unreadable(TOO_LOUD)
    return waveform


def resample(waveform: Waveform, rate: int, wanted: int) -> Waveform:
    """Converts a waveform from the sample rate `rate` to `wanted`, by polyphase filtering.

    Raises:
        Unreadable: The result would be past the limit on samples.
    """
    if len(waveform) * wanted > limits.CLIP_SAMPLES * rate:
        raise TooLong(f"it is longer than the limit of {limits.CLIP_SAMPLES // wanted} seconds at {wanted:,} Hz")
    if rate == wanted or not len(waveform):
        return waveform
    from scipy import signal

    divisor = math.gcd(rate, wanted)
    return np.asarray(signal.resample_poly(waveform, wanted // divisor, rate // divisor), np.float32)


def usual_rate(rates: list[int]) -> int:
    """Returns the sample rate at which to store speech from files that have these rates."""
    return 8000 if np.median(rates) < 11_000 else 16_000


def pad(waveform: Waveform, length: int) -> Waveform:
    """Centres a clip in silence, if it has fewer than `length` samples."""
    missing = max(length - len(waveform), 0)
    return np.pad(waveform, (missing // 2, missing - missing // 2))


def window_step(length: int) -> int:
    """Returns how far apart windows of `length` start, if they overlap by an eighth."""
    return length - length // 8


def window_count(samples: Any, length: int) -> Any:
    """Returns how many windows of `length` cover a padded clip. It takes a tensor too."""
    step = window_step(length)
    return 1 + (samples - length + step - 1) // step


def window_starts(samples: int, length: int) -> NDArray[np.int64]:
    """Returns where those windows start. They are evenly spaced, from the first sample to the last."""
    count = window_count(samples, length)
    return np.asarray(np.arange(count) * (samples - length) // max(count - 1, 1))


def split(waveform: Waveform, length: int) -> Waveform:
    """Cuts a clip into windows of `length` samples."""
    padded = pad(waveform, length)
    return np.stack([padded[start : start + length] for start in window_starts(len(padded), length)])


def fit(waveform: Waveform, length: int) -> Waveform:
    """Brings a clip to `length` samples: centres a shorter one in silence, and crops a longer to its loudest part."""
    padded = pad(waveform, length)
    cumulative_energy = np.cumsum(np.pad(padded.astype(np.float64) ** 2, (1, 0)))
    start = np.argmax(cumulative_energy[length:] - cumulative_energy[:-length])
    return np.asarray(padded[start : start + length])


def window(rate: int) -> int:
    """Returns the window length of a spectrogram in samples: 25 ms."""
    return rate * 25 // 1000


def hop(rate: int) -> int:
    """Returns the hop length of a spectrogram in samples: 10 ms."""
    return rate // 100


def frames(samples: Any, rate: int) -> Any:
    """Returns how many frames the spectrogram of so many samples has. `samples` may be a tensor."""
    return (samples - window(rate)) // hop(rate) + 1


def from_pcm(raw: bytes) -> Waveform:
    """Decodes 16-bit little-endian PCM, as records hold it."""
    return np.asarray(np.frombuffer(raw, "<i2") / np.float32(32768))


def to_pcm(waveform: Waveform) -> bytes:
    """Encodes 16-bit little-endian PCM, clipped to full scale."""
    return np.rint(waveform * 32768).clip(-32768, 32767).astype("<i2").tobytes()


def encode_wav(waveform: Waveform, rate: int) -> bytes:
    """Returns the bytes of a 16-bit mono WAV file."""
    import soundfile

    stream = io.BytesIO()
    soundfile.write(stream, np.frombuffer(to_pcm(waveform), "<i2"), rate, format="WAV")
    return stream.getvalue()
