"""Records of speech, as tfmill writes them: 16-bit samples, their rate and a transcript."""

from collections.abc import Sequence

import numpy as np

from tfmill.core.base import Unreadable, files, limits, text
from tfmill.core.formats import example_proto
from tfmill.core.formats.example_proto import Features
from tfmill.core.sources.base import Item, Sample

KEYS = ("audio", "sample_rate", "transcript")


def are_in(probes: Sequence[Features]) -> bool:
    return bool(probes) and all(key in probes[0] for key in KEYS)


def transcript(features: Features) -> str:
    (said, *_) = features.get("transcript") or [b""]
    return text.clean(said.decode(errors="replace")).strip() if isinstance(said, bytes) else ""


def read(item: Item, slices: files.Slices) -> Sample:
    features = example_proto.parse(slices.read(item.file, item.offset, item.length))
    raw, rate = ((features.get(key) or [None])[0] for key in KEYS[:2])
    if not isinstance(raw, bytes) or len(raw) % 2 or raw.startswith((b"RIFF", b"fLaC", b"OggS", b"ID3")):
        raise Unreadable("its audio is not raw 16-bit samples")
    if not isinstance(rate, int) or rate not in limits.SAMPLE_RATES:
        raise Unreadable(f"its sample_rate is {rate!r}")
    if len(raw) // 2 > limits.CLIP_SECONDS * rate:
        raise Unreadable(f"it is longer than the limit of {limits.CLIP_SECONDS} seconds; cut it into sentences")
    if not item.label:
        raise Unreadable("the transcript is empty or missing")
    return Sample(np.frombuffer(raw, "<i2") / np.float32(32768), "raw", rate=rate)
