import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from tests.making import put, sound
from tfmill.base import TooLong, Unreadable, limits
from tfmill.modalities.audio import audio_codec, audio_saliency, pauses, recordings
from tfmill.modalities.audio.audio_spec import AudioSpec, VariableAudioSpec


def noise(samples):
    return np.random.default_rng(0).normal(0, 0.1, samples).astype(np.float32)


@pytest.mark.parametrize(("rate", "format"), [(11_025, "WAV"), (8000, "FLAC"), (44_100, "OGG"), (22_050, "MP3")])
def test_a_file_read_in_blocks_gives_the_samples_of_the_whole(rate, format, monkeypatch):
    monkeypatch.setattr(audio_codec, "BLOCK_SECONDS", 2)
    file = str(put("long", sound(noise(round(4.3 * rate)), rate, None, format)))
    modality = VariableAudioSpec.MODALITY(VariableAudioSpec(8000))
    blocks = list(modality.blocks_of(file))
    assert len(blocks) == 3
    np.testing.assert_allclose(np.concatenate(blocks), modality.waveform_of(file), atol=1e-5)


@pytest.mark.parametrize("format", ["WAV", "AIFF", "OGG", "MP3", "FLAC"])
def test_a_file_that_is_cut_short_is_refused(format):
    content = sound(noise(40_000), 16_000, None, format)
    assert len(audio_codec.decode(content).waveform) == 40_000
    with pytest.raises(Unreadable, match="lost sync" if format == "FLAC" else "cut short"):
        audio_codec.decode(content[: len(content) * 3 // 5])


@given(st.integers(0, 200), st.integers(1, 50))
def test_windows_cover_a_recording_however_it_arrives(samples, block):
    values = np.arange(samples, dtype=np.float32)
    found = list(recordings.windows((values[at : at + block] for at in range(0, samples, block)), 16, 1))
    assert [segment.start for segment in found] == [*range(0, samples - 16, 14), max(0, samples - 16)]
    assert all(segment.waveform.tolist() == list(range(int(segment.start), int(segment.end))) for segment in found)
    assert found[-1].end == samples


def test_speech_is_cut_at_its_pauses():
    waveform = noise(60_000) + 0.3  # with an offset, as from a poor microphone
    for second in (5, 17, 29):
        waveform[second * 1000 - 150 : second * 1000 + 150] = 0.3
    found = list(pauses.windows(np.array_split(waveform, 7), 1000))
    assert [segment.start for segment in found[:3]] == pytest.approx([0, 17, 29], abs=0.03)
    np.testing.assert_array_equal(np.concatenate([segment.waveform for segment in found]), waveform)


def test_an_hour_is_read_with_flat_memory_and_more_than_the_limit_is_refused(monkeypatch):
    with soundfile.SoundFile("hour.wav", "w", 2000, 1) as file:
        for _ in range(60):
            file.write(noise(120_000))
    modality = VariableAudioSpec.MODALITY(VariableAudioSpec(2000))
    next(modality.segments("hour.wav"))  # which imports what it needs
    tracemalloc.start()
    with pytest.raises(TooLong):
        modality.waveform_of("hour.wav")
    end = max(segment.end for segment in modality.segments("hour.wav"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (end, peak < 4e6) == (3600, True)  # the samples take 29 MB
    monkeypatch.setattr(limits, "RECORDING_SECONDS", 3599)
    with pytest.raises(Unreadable, match="limit of"):
        next(modality.segments("hour.wav"))


def test_the_saliency_map_finds_a_calls_window_moment_and_pitch():
    spec = AudioSpec((98, 40, 1), 8000, 1.0, whole=True)
    times = np.arange(8000) / 8000
    call = np.sin(2 * np.pi * 3000 * times)
    clip = noise(22_000) / 10
    clip[-1500:-500] += 0.3 * call[:1000]

    def model(signature, feed):
        heard = 1 - np.exp(-np.abs(np.fft.rfft(feed["waveform"]))[:, 2990:3010].sum(1) / 1000)
        return {"probabilities": np.stack([1 - heard, heard], 1)}

    found = audio_saliency.of_clip(model, clip, 1, spec)
    glow = found.heat_map[..., 0].astype(int) - found.heat_map[..., 2]
    row, column = np.array(np.unravel_index(glow.argmax(), glow.shape)) / glow.shape
    assert (found.span, row < 0.3, column > 0.7) == ((1.75, 2.75), True, True)
