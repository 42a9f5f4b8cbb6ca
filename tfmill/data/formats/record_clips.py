"""Records of sound, as tfmill writes them: 16-bit samples, their rate, and a transcript or a label."""

from collections.abc import Sequence

from tfmill.base import Unreadable, limits, text
from tfmill.data.formats import record_features
from tfmill.data.formats.base import Item, Sample
from tfmill.io import example_proto, files
from tfmill.io.example_proto import Features
from tfmill.modalities.audio import audio_codec

KEYS = ("audio", "sample_rate")
TASKS = {"class_name": "classification", **record_features.OWN, "transcript": "transcription"}


def label_key(probes: Sequence[Features]) -> str | None:
    """The feature that holds the labels, if these are such records."""
    are_clips = probes and all(key in probes[0] for key in KEYS)
    keys = list(TASKS) if are_clips and "label" in probes[0] else ["transcript"] * bool(are_clips)
    return next((key for key in keys if key in probes[0]), None)


def label(features: Features, key: str) -> str:
    (said, *_) = features.get(key) or [b""]
    return text.clean(said.decode(errors="replace")).strip() if isinstance(said, bytes) else ""


def read(item: Item, slices: files.Slices) -> Sample:
    features = example_proto.parse(slices.read(item.file, item.offset, item.length))
    raw, rate = ((features.get(key) or [None])[0] for key in KEYS)
    if not isinstance(raw, bytes) or len(raw) % 2 or raw.startswith((b"RIFF", b"fLaC", b"OggS", b"ID3")):
        raise Unreadable("its audio is not raw 16-bit samples")
    if not isinstance(rate, int) or rate not in limits.SAMPLE_RATES:
        raise Unreadable(f"its sample_rate is {rate!r}")
    if len(raw) // 2 > limits.CLIP_SECONDS * rate:
        raise Unreadable(f"it is longer than the limit of {limits.CLIP_SECONDS} seconds; cut it into sentences")
    if not item.label:
        raise Unreadable("the transcript is empty or missing")
    return Sample(audio_codec.from_pcm(raw), "raw", rate=rate)
