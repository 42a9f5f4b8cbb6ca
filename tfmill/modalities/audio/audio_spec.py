"""How audio is stored: as mono 16-bit samples at one rate, for a network that hears windows of it or all at once."""

import abc
import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import xxhash

from tfmill.base import InputError, TooLong, Unreadable
from tfmill.base.registry import Lazy
from tfmill.config.settings import Data
from tfmill.io import example_proto
from tfmill.modalities import previews, thumbnails
from tfmill.modalities.audio import audio_codec, bandwidth
from tfmill.modalities.audio.audio_codec import Waveform
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, Facts, InputSpec, tally
from tfmill.store.records import Examples

SPEECH_WINDOW_SECONDS = 30  # the most that a speech model hears at once, and that Whisper can
_LONGEST_SECONDS = 10.0  # of a window as it is heard, unless the recipe says otherwise
_HIGHEST_ANALYSIS_RATE = 32_000
_SPEECH_RATE = 16_000
_WIDE_BANDS = 64  # of a spectrogram, at rates above speech's
_THUMBNAIL_SAMPLES = 2**22  # from a clip's start, as a thumbnail takes twenty times their memory
_MOST_FRAMES = 160  # of 10 ms; more are averaged
_SILENT = 0.001  # of full scale: -60 dB


class BaseAudioSpec(InputSpec, abc.ABC):
    """What holds for clips of any length."""

    FEATURE: ClassVar = "audio"
    NOUN: ClassVar = "clips"
    TAKES: ClassVar = "clip"
    FILE_INPUT: ClassVar = "audio_bytes"
    SAMPLE_FILE: ClassVar = "clip.wav"
    SAMPLES_SHOWN: ClassVar = 8  # a clip takes far more room in the report than an image
    MISTAKES_SHOWN: ClassVar = 8
    LOSS_WARNINGS: ClassVar = audio_codec.LOSSES

    rate: int  # samples a second

    @property
    @abc.abstractmethod
    def window_seconds(self) -> float:
        """The most that a network hears at once."""

    def values(self, record: bytes) -> Waveform:
        return audio_codec.from_pcm(example_proto.parse(record)["audio"][0])

    def decode_file(self, file: str) -> Waveform:
        return audio_codec.read(file).waveform

    def is_one_input(self, shape: tuple[int, ...]) -> bool | None:
        return None if len(shape) == 2 else len(shape) < 2  # two axes may be channels or clips

    def preview(self, record: bytes) -> previews.Preview:
        return previews.Preview(audio=previews.audio_url(self.values(record), self.rate))

    def facts(self, examples: Examples) -> Facts:
        seconds = examples.column("seconds")
        lengths = {
            "shortest": seconds.min(),
            "median": np.median(seconds),
            "longest": seconds.max(),
            "total": seconds.sum(),
        }
        return {
            "seconds": {name: round(float(value), 2) for name, value in lengths.items()},
            "rates": tally(examples.column("source_rate")),
            "formats": tally(examples.column("format")),
        }

    def blank_sources(self, examples: Examples) -> list[str]:
        return list(examples.column("source")[examples.column("peak") < _SILENT])

    def _encoded(self, sample: Sample, resampled: Waveform, stored: Waveform) -> Encoded:
        peak = float(np.abs(sample.values).max())
        return Encoded(
            {"audio": audio_codec.to_pcm(stored), "sample_rate": self.rate},
            {
                "seconds": len(resampled) / self.rate,
                "source_rate": sample.rate,
                "peak": peak,
                "format": sample.format,
                "lost_peaks": int(peak > audio_codec.OVERSHOOT),
            },
        )


@dataclass(frozen=True)
class AudioSpec(BaseAudioSpec):
    """Whole clips, which a network hears in windows of one length. A shorter clip is padded to one window.

    Attributes:
        shape: Of a window's log-mel spectrogram: frames, bands and 1.
        seconds: The length of a window.
        input: Tells the stored spec from an image's, as some tasks take either.
        whole: False in the specs that were stored before there were windows. Those keep only the loudest window of a
            clip, and have frames of 25 ms at any rate.
    """

    MODALITY: ClassVar = Lazy("tfmill.modalities.audio.audio_modality:AudioModality")
    PREPROCESSING: ClassVar = Lazy("tfmill.modalities.audio.audio_preprocessing:AudioPreprocessing")
    LOSS_WARNINGS: ClassVar = audio_codec.LOSSES | {
        "lost_length": "clips are longer than data.seconds, and only their loudest stretch of that length is kept, as "
        "for the served model. A new work folder uses all of a clip.",
        "lost_band": "clips have sound above half the stored sample rate, which is cut off. "
        "data.sample_rate can be raised up to 384000.",
    }

    shape: tuple[int, int, int]
    rate: int
    seconds: float
    input: str = "sound"
    whole: bool = False

    @classmethod
    def plan(cls, samples: list[Sample], data: Data, remembered: Self | None) -> Self:
        for key in ("image_size", "channels", "fit"):
            if getattr(data, key):
                raise InputError(f"data.{key} is for images, and this data is audio.")
        rate = data.sample_rate or (remembered.rate if remembered else bandwidth.rate_for(samples))
        seconds = data.seconds or (remembered.seconds if remembered else _usual_seconds(samples, rate))
        if remembered and (remembered.rate, remembered.seconds) == (rate, seconds):
            return remembered
        frames = audio_codec.frames(round(seconds * rate), min(rate, _HIGHEST_ANALYSIS_RATE))
        bands = _WIDE_BANDS if rate > _SPEECH_RATE else audio_codec.BANDS
        return cls((frames // _frames_averaged(frames), bands, 1), rate, seconds, whole=True)

    @property
    def window_seconds(self) -> float:
        return self.seconds

    @property
    def length(self) -> int:
        """Of a window, in samples."""
        return round(self.seconds * self.rate)

    @property
    def analysis_rate(self) -> int:
        """The rate that the spectrogram takes the samples to have.

        Faster audio is heard slowed down, as in a bat detector (time expansion). Its frames are then short enough for
        its calls, and the mel scale is stretched over its band.
        """
        return min(self.rate, _HIGHEST_ANALYSIS_RATE) if self.whole else self.rate

    @property
    def frames_averaged(self) -> int:
        """How many frames of the spectrogram are averaged into one."""
        return _frames_averaged(audio_codec.frames(self.length, self.analysis_rate))

    def fit(self, waveform: Waveform) -> Waveform:
        """A clip at the spec's rate, as a record holds it."""
        return audio_codec.pad(waveform, self.length) if self.whole else audio_codec.fit(waveform, self.length)

    def windows(self, record: bytes) -> Waveform:
        """The record's clip as windows x samples."""
        return audio_codec.split(self.values(record), self.length)

    def encode(self, sample: Sample) -> Encoded:
        if not len(sample.values):
            raise Unreadable("it holds no samples")
        waveform = audio_codec.resample(sample.values, sample.rate, self.rate)
        encoded = self._encoded(sample, waveform, self.fit(waveform))
        encoded.index_row["lost_length"] = int(not self.whole and len(waveform) > 1.05 * self.length)
        encoded.index_row["lost_band"] = int(bandwidth.is_cut_off(sample, self.rate))
        return encoded

    def mean_windows(self, examples: Examples) -> float:
        if not self.whole:
            return 1
        samples = np.rint(examples.column("seconds") * self.rate).clip(self.length)
        return float(audio_codec.window_count(samples, self.length).mean())

    def export_record(self, record: bytes) -> bytes:
        """One window, as good as at random."""
        windows = self.windows(record)
        window = windows[xxhash.xxh3_64_intdigest(record) % len(windows)]
        return example_proto.serialize({"audio": audio_codec.to_pcm(window), "sample_rate": self.rate})

    def export_values(self, batch: np.ndarray) -> np.ndarray:
        """The one window of each clip that has all its sound."""
        if batch.shape[1] <= self.length:
            return batch
        windows = np.stack([audio_codec.fit(waveform, self.length) for waveform in batch])
        if np.count_nonzero(np.abs(windows) >= _SILENT) < np.count_nonzero(np.abs(batch) >= _SILENT):
            problem = f"an exported file takes one window of {self.seconds:g} s, and this clip has more sound than that"
            raise Unreadable(f"{problem}; add --times, or predict with the pushed model")
        return windows

    def describe(self) -> str:
        if self.whole:
            return f"mono audio at {self.rate:,} Hz, in windows of {self.seconds:g} s"
        return f"{self.seconds:g} s of mono audio at {self.rate:,} Hz"

    def thumbnails(self, records: list[bytes]) -> thumbnails.Thumbnails:
        """Without the padding, in which all short clips are alike."""
        waveforms = (self.values(record)[:_THUMBNAIL_SAMPLES] for record in records)
        return thumbnails.of_audio(np.trim_zeros(waveform) if waveform.any() else waveform for waveform in waveforms)

    def settings(self) -> dict[str, object]:
        return {"data.sample_rate": self.rate, "data.seconds": self.seconds}

    def record_bytes(self, sample: Sample) -> int:
        samples = len(sample.values) * self.rate // sample.rate if self.whole else 0
        return 2 * max(samples, self.length)


@dataclass(frozen=True)
class VariableAudioSpec(BaseAudioSpec):
    """Clips that keep their own length."""

    MODALITY: ClassVar = Lazy("tfmill.modalities.audio.variable_audio_modality:VariableAudioModality")
    PREPROCESSING: ClassVar = Lazy("tfmill.modalities.audio.audio_preprocessing:VariableAudioPreprocessing")
    SAMPLES_SHOWN: ClassVar = 4
    MISTAKES_SHOWN: ClassVar = 10

    rate: int

    @classmethod
    def plan(cls, samples: list[Sample], data: Data, remembered: Self | None) -> Self:
        usual_rate = audio_codec.usual_rate([sample.rate for sample in samples])
        return cls(data.sample_rate or (remembered.rate if remembered else usual_rate))

    @property
    def window_seconds(self) -> float:
        return SPEECH_WINDOW_SECONDS

    def encode(self, sample: Sample) -> Encoded:
        waveform = audio_codec.resample(sample.values, sample.rate, self.rate)
        if audio_codec.frames(len(waveform), self.rate) < 1:
            raise Unreadable(f"its {len(waveform) / self.rate * 1000:.0f} ms are shorter than one 25 ms window")
        return self._encoded(sample, waveform, waveform)

    def export_record(self, record: bytes) -> bytes:
        """As much of its start as one window holds."""
        window = self.values(record)[: SPEECH_WINDOW_SECONDS * self.rate]
        return example_proto.serialize({"audio": audio_codec.to_pcm(window), "sample_rate": self.rate})

    def export_values(self, batch: np.ndarray) -> np.ndarray:
        if batch.shape[1] > SPEECH_WINDOW_SECONDS * self.rate:
            raise TooLong(f"an exported file takes at most {SPEECH_WINDOW_SECONDS} seconds")
        if batch.shape[1] < audio_codec.window(self.rate):
            raise Unreadable("it is shorter than one 25 ms window")
        return batch

    def describe(self) -> str:
        return f"mono at {self.rate:,} Hz, which holds no sound above {self.rate // 2:,} Hz"

    def thumbnails(self, records: list[bytes]) -> thumbnails.Thumbnails:
        return thumbnails.of_audio(map(self.values, records))

    def settings(self) -> dict[str, object]:
        return {"data.sample_rate": self.rate}


def _usual_seconds(samples: list[Sample], rate: int) -> float:
    """A length in quarter seconds that holds nearly all the clips in one window.

    It is at most about twice their mean, so that some long clips do not have all the others padded to their length.
    """
    lengths = np.array([len(sample.values) / sample.rate for sample in samples])
    seconds = min(lengths.max(), 1.25 * np.quantile(lengths, 0.95), 2 * lengths.mean())
    quarters = max(1, math.ceil(4 * seconds))
    most_quarters = math.floor(4 * _LONGEST_SECONDS * min(1, _HIGHEST_ANALYSIS_RATE / rate))
    return min(quarters, most_quarters) / 4


def _frames_averaged(frames: int) -> int:
    return math.ceil(frames / _MOST_FRAMES)
