"""Records of a mono clip at one rate, with its transcript."""

import itertools
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from tfmill.base import Unreadable, some
from tfmill.data.formats.base import Data, Item, Sample, Scan
from tfmill.io import example_proto
from tfmill.modalities import thumbnails
from tfmill.modalities.audio import audio_codec
from tfmill.modalities.audio.audio_codec import Waveform
from tfmill.modalities.thumbnails import Thumbnails
from tfmill.store.records import Records
from tfmill.tasks.layout import Encoded, RecordSpec

STRIDE = 2  # spectrogram frames to each of the model's output frames


@dataclass(frozen=True)
class Clips(RecordSpec):
    LOSSES: ClassVar = audio_codec.LOSSES

    rate: int

    @classmethod
    def plan(cls, scan: Scan, samples: list[Sample], data: Data, remembered: Self | None) -> Self:
        found = audio_codec.usual_rate([sample.rate for sample in samples])
        return cls(data.sample_rate or (remembered.rate if remembered else found))

    def encode(self, item: Item, sample: Sample) -> Encoded:
        waveform = audio_codec.resample(sample.values, sample.rate, self.rate)
        seconds, frames = len(waveform) / self.rate, audio_codec.frames(len(waveform), self.rate)
        if frames < 1:
            raise Unreadable(f"its {seconds * 1000:.0f} ms are shorter than one 25 ms window")
        needed = len(item.label) + sum(a == b for a, b in itertools.pairwise(item.label))  # a blank parts doubles
        if (given := output_frames(frames)) < needed:
            raise Unreadable(f"its {seconds:.2f} s give {given} output frames, and its transcript needs {needed}")
        peak = float(np.abs(sample.values).max())
        return Encoded(
            {"audio": audio_codec.to_pcm(waveform), "sample_rate": self.rate, "transcript": item.label},
            {
                "transcript": item.label,
                "seconds": seconds,
                "source_rate": sample.rate,
                "format": sample.format,
                "peak": peak,
                "lost_peaks": int(peak > audio_codec.OVERSHOOT),
            },
        )

    def decode(self, record: bytes) -> tuple[Waveform, str]:
        features = example_proto.parse(record)
        return audio_codec.from_pcm(features["audio"][0]), features["transcript"][0].decode()

    def thumbnails(self, records: list[bytes]) -> Thumbnails:
        return thumbnails.of_sounds(self.decode(record)[0] for record in records)

    def describe(self) -> str:
        return f"speech, stored as mono at {self.rate:,} Hz"

    def settings(self) -> dict[str, object]:
        return {"data.sample_rate": self.rate}

    def review(self, records: Records) -> list[str]:
        train, scored = (set("".join(records.split(s).column("transcript"))) for s in ("train", records.gate_split))
        unseen = [repr(letter) for letter in sorted(scored - train)]
        text = f"No training transcript has {some(unseen, 10)}, so the model cannot write them. Add some that do."
        return [text] if unseen else []


def output_frames(frames: Any) -> Any:
    return (frames + STRIDE - 1) // STRIDE
