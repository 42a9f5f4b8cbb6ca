"""Audio for classes, tags and numbers keeps the frequencies that it uses."""

import numpy as np
import pytest
import tensorflow as tf

from tests.making import converted, put, sound
from tfmill.config.settings import Data
from tfmill.modalities.audio import audio_ops, audio_preprocessing, bandwidth
from tfmill.modalities.audio.audio_spec import AudioSpec, VariableAudioSpec
from tfmill.modalities.constants import Constants
from tfmill.modalities.sample import Sample


def call(hertz, rate, seconds=0.5):
    """A faint call of 5 ms, over a hum that is 50 dB louder."""
    times = np.arange(round(seconds * rate)) / rate
    envelope = np.exp(-(((times - 0.3) / 0.0025) ** 2))
    waveform = 0.5 * np.sin(2 * np.pi * 100 * times) + 0.0015 * envelope * np.sin(2 * np.pi * hertz * times)
    return Sample(waveform.astype(np.float32), "WAV", rate=rate)


@pytest.mark.parametrize(
    ("hertz", "rate", "stored"),
    [
        (3000, 8000, 8000),
        (3000, 48_000, 16_000),
        (10_000, 22_050, 22_050),
        (14_000, 48_000, 32_000),
        (20_000, 44_100, 44_100),
        (45_000, 192_000, 96_000),
        (80_000, 192_000, 192_000),
        (110_000, 250_000, 250_000),
        (220_000, 500_000, 384_000),
    ],
)
def test_one_faint_call_among_the_clips_sets_the_rate(hertz, rate, stored):
    assert bandwidth.rate_for([call(1000, rate), call(hertz, rate), call(1000, rate)]) == stored


def test_one_odd_file_does_not_raise_the_rate_and_its_loss_is_said():
    for number in range(20):
        put(f"data/{number % 2}/{number}.wav", sound(call(1000 + number, 16_000).values, 16_000))
    put("data/0/hum.wav", sound(call(2000, 48_000).values, 48_000))
    put("data/1/bat.wav", sound(call(45_000, 192_000).values, 192_000))
    summary, records = converted("data")
    assert {record["sample_rate"] for record in records["train"]} == {16_000}
    assert "1 clip has sound above half the stored sample rate" in str(summary)


def test_speech_keeps_its_rate_and_says_what_that_holds():
    spec = VariableAudioSpec.plan([call(14_000, 48_000)], Data(), None)
    assert spec.describe() == "mono at 16,000 Hz, which holds no sound above 8,000 Hz"


def test_the_spectrogram_tells_bats_apart_that_differ_by_three_kilohertz():
    spec = AudioSpec.plan([call(80_000, 192_000, seconds=5)], Data(), None)
    assert (spec.rate, spec.seconds, spec.shape) == (192_000, 1.5, (149, 64, 1))
    waveforms = np.stack([call(hertz, 192_000, seconds=1.5).values for hertz in (42_000, 45_000, 48_000)])
    spectrograms = audio_preprocessing.spectrograms(tf.constant(waveforms), spec, Constants()).numpy()
    peak_bands = spectrograms[:, :, 20:, 0].max(1).argmax(1)
    assert (np.diff(peak_bands) > 0).all()


@pytest.mark.parametrize(("rate", "samples"), [(16_000, 4000), (22_050, 5512), (22_050, 551 + 220), (32_000, 2399)])
def test_the_portable_spectrogram_is_the_ffts_at_any_rate_and_length(rate, samples):
    waveforms = tf.constant(np.random.default_rng(0).uniform(-1, 1, (2, samples)), tf.float32)
    expected = audio_ops.log_mel(waveforms, rate)
    np.testing.assert_allclose(audio_ops.portable_log_mel(waveforms, rate), expected, atol=1e-2)
