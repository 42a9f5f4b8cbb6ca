"""Variants of clips with silence in them. A recognizer that has heard only tightly cut clips writes words into a pause.

A variant is one more row for its clip's record. Its content hash is its own, and seeds its pauses and its noise.
"""

import dataclasses
import enum

import numpy as np
import pyarrow as pa

from tfmill.modalities.audio.audio_codec import Waveform
from tfmill.modalities.audio.audio_spec import VariableAudioSpec
from tfmill.store.records import Examples

_COLUMN = "variant"
_PAUSE_SECONDS = (0.1, 2.5)
_NOISE_DECIBELS = (-60, -15)  # against the clip's own level
_DIGITAL_SHARE = 0.25  # of the variants, whose silence is all zeros


class Variant(enum.IntEnum):
    """Its value is how often the clip is heard."""

    SILENCE = 0
    ORIGINAL = 1
    REPEATED = 2  # with a pause before, between and after


def digests_of(digests: np.ndarray, variant: Variant) -> np.ndarray:
    """They sort in another order than the clips' own."""
    return np.asarray(digests * np.int64(2 * (variant - Variant.ORIGINAL) * 0x9E3779B97F4A7C1 + 1))


def as_variant(examples: Examples, variant: Variant) -> Examples:
    digests, seconds = digests_of(examples.column("digest"), variant), examples.column("seconds")
    if variant != Variant.ORIGINAL:
        seconds = variant * seconds + [_pauses(_random(digest)).sum() for digest in digests.tolist()]
    changed = examples.with_column("digest", digests).with_column("seconds", seconds)
    return dataclasses.replace(
        changed, table=changed.table.append_column(_COLUMN, pa.repeat(variant.value, len(digests)))
    )


def waveforms(examples: Examples, spec: VariableAudioSpec) -> list[Waveform]:
    """Of examples that may be variants."""
    clips = list(map(spec.values, examples.read()))
    if _COLUMN not in examples.table.column_names:
        return clips
    rows = zip(clips, examples.column(_COLUMN).tolist(), examples.column("digest").tolist(), strict=True)
    return [_varied(clip, Variant(variant), _random(digest), spec.rate) for clip, variant, digest in rows]


def _varied(clip: Waveform, variant: Variant, random: np.random.Generator, rate: int) -> Waveform:
    if variant == Variant.ORIGINAL:
        return clip
    before, between, after = (np.zeros(round(seconds * rate)) for seconds in _pauses(random))
    waveform = np.concatenate([before, clip, between, clip, after] if variant else [before, between, after])
    if random.random() >= _DIGITAL_SHARE:
        waveform += _noise(len(waveform), random) * clip.std() * 10 ** (random.uniform(*_NOISE_DECIBELS) / 20)
    return np.asarray(waveform.clip(-1, 1), np.float32)


def _noise(length: int, random: np.random.Generator) -> np.ndarray:
    """From white to brown, with a deviation of 1."""
    spectrum = np.fft.rfft(random.standard_normal(length))
    noise = np.fft.irfft(spectrum * np.linspace(0.01, 1, len(spectrum)) ** -random.random(), length)
    return np.asarray(noise / noise.std())


def _pauses(random: np.random.Generator) -> np.ndarray:
    return random.uniform(*_PAUSE_SECONDS, 3)


def _random(digest: int) -> np.random.Generator:
    return np.random.default_rng(abs(digest))
