"""Reads audio records as tfmill writes them: 16-bit samples, their sample rate, and a transcript or a label."""

from collections.abc import Sequence

from tfmill.base import Unreadable, limits, text
from tfmill.data.formats import record_features
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Item, Sample
from tfmill.io import example_proto, files
from tfmill.io.example_proto import Features
from tfmill.modalities.audio import audio_codec

AUDIO_KEYS = ("audio", "sample_rate")
ANNOTATION_BY_KEY = {"class_name": Annotation.CLASS, **record_features.ANNOTATION_BY_KEY, "transcript": Annotation.TEXT}
_AUDIO_FILE_MAGIC = (b"RIFF", b"fLaC", b"OggS", b"ID3")


def label_key(probes: Sequence[Features]) -> str | None:
    """Returns the feature that holds the labels, or None if the first record is not such an audio record."""
    if not probes or not all(key in probes[0] for key in AUDIO_KEYS):
        return None
    keys = list(ANNOTATION_BY_KEY) if "label" in probes[0] else ["transcript"]
    return next((key for key in keys if key in probes[0]), None)


def label_of(features: Features, key: str) -> str:
    """Returns a record's label or transcript, or "" if the feature holds no text."""
    value = _first_value(features, key)
    return text.normalize_name(value.decode(errors="replace")).strip() if isinstance(value, bytes) else ""


def read(item: Item, slices: files.Slices) -> Sample:
    """Decodes the audio of the record at the item's offset."""
    features = example_proto.parse(slices.read(item.file, item.offset, item.length))
    pcm = _first_value(features, "audio")
    sample_rate = _first_value(features, "sample_rate")
    if not isinstance(pcm, bytes) or len(pcm) % 2 or pcm.startswith(_AUDIO_FILE_MAGIC):
        raise Unreadable("its audio is not raw 16-bit samples")
    if not isinstance(sample_rate, int) or sample_rate not in limits.SAMPLE_RATES:
        raise Unreadable(f"its sample_rate is {sample_rate!r}")
    if len(pcm) // 2 > limits.CLIP_SECONDS * sample_rate:
        raise Unreadable(f"it is longer than the limit of {limits.CLIP_SECONDS} seconds; cut it into sentences")
    if not item.label:
        raise Unreadable("the transcript is empty or missing")
    return Sample(audio_codec.from_pcm(pcm), "raw", rate=sample_rate)


def _first_value(features: Features, key: str) -> object:
    return next(iter(features.get(key) or ()), None)
