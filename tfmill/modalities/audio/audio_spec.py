"""How audio is stored: as mono 16-bit samples at one rate, either at one length or at each clip's own."""

import abc
import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from tfmill.base import InputError, Unreadable
from tfmill.base.registry import Lazy
from tfmill.config.settings import Data
from tfmill.io import example_proto
from tfmill.modalities import previews, thumbnails
from tfmill.modalities.audio import audio_codec
from tfmill.modalities.audio.audio_codec import Waveform
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, Facts, InputSpec, tally
from tfmill.store.records import Examples

_LONGEST_SECONDS = 10.0  # unless the recipe says otherwise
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
    """Clips that are padded or cut to one length.

    Attributes:
        shape: Of a clip's log-mel spectrogram: frames, bands and 1.
        seconds: The length.
        input: Tells the stored spec from an image's, as some tasks take either.
    """

    MODALITY: ClassVar = Lazy("tfmill.modalities.audio.audio_modality:AudioModality")
    PREPROCESSING: ClassVar = Lazy("tfmill.modalities.audio.audio_preprocessing:AudioPreprocessing")
    LOSS_WARNINGS: ClassVar = audio_codec.LOSSES | {
        "lost_length": "clips are longer than data.seconds, and only their loudest stretch of that length is kept."
    }

    shape: tuple[int, int, int]
    rate: int
    seconds: float
    input: str = "sound"

    @classmethod
    def plan(cls, samples: list[Sample], data: Data, remembered: Self | None) -> Self:
        for key in ("image_size", "channels", "fit"):
            if getattr(data, key):
                raise InputError(f"data.{key} is for images, and this data is audio.")
        rate = data.sample_rate or (remembered.rate if remembered else _usual_rate(samples))
        seconds = data.seconds or (remembered.seconds if remembered else _usual_seconds(samples))
        frames = audio_codec.frames(round(seconds * rate), rate)
        return cls((frames // _frames_averaged(frames), audio_codec.BANDS, 1), rate, seconds)

    @property
    def length(self) -> int:
        """Of a clip, in samples."""
        return round(self.seconds * self.rate)

    @property
    def frames_averaged(self) -> int:
        """How many frames of the spectrogram are averaged into one."""
        return _frames_averaged(audio_codec.frames(self.length, self.rate))

    def encode(self, sample: Sample) -> Encoded:
        if not len(sample.values):
            raise Unreadable("it holds no samples")
        waveform = audio_codec.resample(sample.values, sample.rate, self.rate)
        encoded = self._encoded(sample, waveform, audio_codec.fit(waveform, self.length))
        encoded.index_row["lost_length"] = int(len(waveform) > 1.05 * self.length)
        return encoded

    def describe(self) -> str:
        return f"{self.seconds:g} s of mono audio at {self.rate:,} Hz"

    def thumbnails(self, records: list[bytes]) -> thumbnails.Thumbnails:
        """Without the padding, in which all short clips are alike."""
        waveforms = map(self.values, records)
        return thumbnails.of_audio(np.trim_zeros(waveform) if waveform.any() else waveform for waveform in waveforms)

    def settings(self) -> dict[str, object]:
        return {"data.sample_rate": self.rate, "data.seconds": self.seconds}

    def record_bytes(self, sample: Sample) -> int:
        return 2 * self.length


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
        return cls(data.sample_rate or (remembered.rate if remembered else _usual_rate(samples)))

    def encode(self, sample: Sample) -> Encoded:
        waveform = audio_codec.resample(sample.values, sample.rate, self.rate)
        if audio_codec.frames(len(waveform), self.rate) < 1:
            raise Unreadable(f"its {len(waveform) / self.rate * 1000:.0f} ms are shorter than one 25 ms window")
        return self._encoded(sample, waveform, waveform)

    def describe(self) -> str:
        return f"mono at {self.rate:,} Hz"

    def thumbnails(self, records: list[bytes]) -> thumbnails.Thumbnails:
        return thumbnails.of_audio(map(self.values, records))

    def settings(self) -> dict[str, object]:
        return {"data.sample_rate": self.rate}


def _usual_rate(samples: list[Sample]) -> int:
    return audio_codec.usual_rate([sample.rate for sample in samples])


def _usual_seconds(samples: list[Sample]) -> float:
    """A length in quarter seconds that holds nearly all the clips whole."""
    usual, longest = np.quantile([len(sample.values) / sample.rate for sample in samples], [0.95, 1])
    quarters = max(1, math.ceil(4 * min(longest, 1.25 * usual)))
    return min(_LONGEST_SECONDS, quarters / 4)


def _frames_averaged(frames: int) -> int:
    return math.ceil(frames / _MOST_FRAMES)
