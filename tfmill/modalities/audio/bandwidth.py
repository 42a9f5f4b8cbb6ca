"""Which frequencies audio uses, and the sample rate that keeps them."""

import math
from collections.abc import Sequence

import numpy as np

from tfmill.modalities.audio import audio_codec
from tfmill.modalities.sample import Sample

_RATES = (16_000, 24_000, 32_000, 48_000, 64_000, 96_000, 128_000, 192_000, 256_000, 384_000)
_FAINTEST = 1e-4  # a tone's amplitude, of full scale: -80 dB. It is absolute, as a faint call may lie beside loud noise
_FRAME = 1024  # samples
_FRAMES_AT_ONCE = 2048
_COMMON = 0.9  # the quantile of the files' rates that is never passed, lest a few odd files make all records larger


def rate_for(samples: Sequence[Sample]) -> int:
    """Returns the lowest usual sample rate that keeps all the sound of these clips, and is no lower than speech's."""
    rates = [sample.rate for sample in samples]
    highest_rate = min(int(np.quantile(rates, _COMMON, method="higher")), _RATES[-1])
    rate = audio_codec.usual_rate(rates)
    for sample in samples:
        if rate < min(sample.rate, highest_rate):
            needed = 2 * highest_frequency(sample)
            if needed > rate:
                enough = next((usual for usual in _RATES if usual >= needed), highest_rate)
                rate = min(enough, sample.rate, highest_rate)
    return rate


def is_cut_off(sample: Sample, rate: int) -> bool:
    """Returns whether a clip has sound that this sample rate cannot hold."""
    return sample.rate > rate and 2 * highest_frequency(sample) > rate


def highest_frequency(sample: Sample) -> float:
    """Returns the highest frequency in Hz at which a clip has sound at any moment, however short; 0 for silence."""
    from scipy import fft, signal

    if sample.values.strides == (0,):  # the stand-in for a clip that was too large to keep, which may use any
        return sample.rate / 2
    window = signal.get_window("blackmanharris", _FRAME).astype(np.float32)  # its side lobes are below -90 dB
    padded = np.pad(sample.values, (0, max(0, _FRAME - len(sample.values))))
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FRAME)[:: _FRAME // 2]
    parts = np.array_split(frames, math.ceil(len(frames) / _FRAMES_AT_ONCE))
    peaks = np.max([np.abs(fft.rfft(part * window)).max(0) for part in parts], 0)
    used_bins = np.flatnonzero(2 * peaks / window.sum() > _FAINTEST)
    return float(used_bins.max(initial=0) * sample.rate / _FRAME)
