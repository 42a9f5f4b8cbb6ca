"""The half of a layout that stores mono clips of one rate and length."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from tfmill.base import InputError, Unreadable
from tfmill.data.formats.base import SOUND, Data, Sample
from tfmill.io import example_proto
from tfmill.modalities import thumbnails
from tfmill.modalities.audio import audio_codec
from tfmill.modalities.audio.audio_codec import Waveform
from tfmill.modalities.thumbnails import Thumbnails
from tfmill.tasks.inputs.layout import Fields, Joined
from tfmill.tasks.layout import Encoded

_LONGEST = 10.0  # seconds, unless the recipe says otherwise
_MOST_FRAMES = 160  # of 10 ms; more are averaged


@dataclass(frozen=True)
class Sounded(Joined):
    LOSSES: ClassVar = audio_codec.LOSSES | {
        "lost_length": "clips are longer than data.seconds, and only their loudest stretch of that length is kept."
    }

    shape: tuple[int, int, int]  # of the spectrogram
    rate: int
    seconds: float
    input: str = SOUND

    @classmethod
    def plan_input(cls, samples: list[Sample], data: Data, remembered: Self | None) -> Fields:
        if idle := [key for key in ("image_size", "channels", "fit") if getattr(data, key)]:
            raise InputError(f"data.{idle[0]} is for images, and this data is sound.")
        if remembered:
            rate, seconds = remembered.rate, remembered.seconds
        else:
            usual, longest = np.quantile([len(sample.values) / sample.rate for sample in samples], [0.95, 1])
            rate = audio_codec.usual_rate([sample.rate for sample in samples])
            seconds = min(_LONGEST, max(1, math.ceil(4 * min(longest, 1.25 * usual))) / 4)
        rate, seconds = data.sample_rate or rate, data.seconds or seconds
        frames = audio_codec.frames(round(seconds * rate), rate)
        return {"shape": (frames // _step(frames), audio_codec.BANDS, 1), "rate": rate, "seconds": seconds}

    @property
    def length(self) -> int:
        return round(self.seconds * self.rate)

    @property
    def step(self) -> int:
        """How many frames are averaged into one."""
        return _step(audio_codec.frames(self.length, self.rate))

    def encode_input(self, sample: Sample) -> Encoded:
        if not len(sample.values):
            raise Unreadable("it holds no samples")
        waveform, peak = audio_codec.resample(sample.values, sample.rate, self.rate), float(np.abs(sample.values).max())
        source = {"seconds": len(waveform) / self.rate, "source_rate": sample.rate, "peak": peak}
        lost = {"lost_peaks": int(peak > audio_codec.OVERSHOOT), "lost_length": int(len(waveform) > 1.05 * self.length)}
        return Encoded(
            {"audio": audio_codec.to_pcm(audio_codec.fit(waveform, self.length)), "sample_rate": self.rate},
            {**source, "format": sample.format, **lost},
        )

    def waveform(self, record: bytes) -> Waveform:
        return audio_codec.from_pcm(example_proto.parse(record)["audio"][0])

    def record_bytes(self, sample: Sample) -> int:
        return 2 * self.length

    def thumbnails(self, records: list[bytes]) -> Thumbnails:
        """Without the padding, in which all short clips are alike."""
        each = map(self.waveform, records)
        return thumbnails.of_sounds(np.trim_zeros(one) if one.any() else one for one in each)

    def describe_input(self) -> str:
        return f"{self.seconds:g} s of mono sound at {self.rate:,} Hz"

    def settings(self) -> dict[str, object]:
        return {"data.sample_rate": self.rate, "data.seconds": self.seconds}


def _step(frames: int) -> int:
    return math.ceil(frames / _MOST_FRAMES)
