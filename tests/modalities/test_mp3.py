"""MP3 files are read whole, whatever their first frame says."""

import io

import numpy as np
import pytest
import soundfile

from tfmill.base import Unreadable, limits
from tfmill.modalities.audio import audio_codec, mp3_frames

ID3_TAG = b"ID3\3\0\0\0\0\1\0" + b"\xff\xfb\x90\0" * 32
ID3V1_TAG = b"TAG".ljust(128, b"\0")


def mp3(rate=16_000, channels=1, mode="VARIABLE", noise_first=True):
    """Four seconds: noise, which takes many bits, and a faint tone of 1 kHz that gets louder in its last second."""
    times = np.arange(7 * rate // 2) / rate
    tone = np.where(times < 2.5, 0.01, 0.5) * np.sin(2000 * np.pi * times)
    parts = [np.random.default_rng(0).normal(0, 0.2, rate // 2), tone]
    waveform = np.concatenate(parts if noise_first else [np.zeros(rate // 2), np.tile(parts[0], 7)])
    stream = io.BytesIO()
    samples = np.stack([waveform] * channels, 1)
    soundfile.write(stream, samples, rate, format="MP3", bitrate_mode=mode, compression_level=0.3)
    return stream.getvalue()


def without_xing(data):
    return data[data.index(data[:2], 150) :]


def seconds(data):
    clip = audio_codec.decode(data)
    return len(clip.waveform) / clip.rate


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (16_000, 2), (44_100, 1), (48_000, 2)])
def test_a_variable_bit_rate_without_a_xing_frame_is_read_whole(rate, channels):
    data = mp3(rate, channels)
    whole = audio_codec.decode(data).waveform
    read = audio_codec.decode(without_xing(data)).waveform
    encoder_delay = 576
    np.testing.assert_allclose(read[encoder_delay : encoder_delay + len(whole)], whole, atol=1e-4)


def test_tags_and_the_ends_of_blocks_hide_no_frame(monkeypatch):
    data = without_xing(mp3())
    expected = seconds(data)
    monkeypatch.setattr(mp3_frames, "_BLOCK_BYTES", 100)
    assert seconds(ID3_TAG + data + ID3V1_TAG) == expected


def test_files_that_were_joined_are_read_whole():
    assert seconds(mp3() + ID3_TAG + mp3()) == pytest.approx(8, abs=0.3)


@pytest.mark.parametrize("data", [mp3(), mp3(mode="CONSTANT"), without_xing(mp3(mode="CONSTANT"))], ids=range(3))
def test_a_file_whose_length_is_clear_goes_to_the_decoder_as_it_is(data):
    stream = io.BytesIO(data)
    assert mp3_frames.with_true_length(stream) is stream


def test_a_late_segment_is_whole_from_its_first_sample(tmp_path):
    file = tmp_path / "radio.mp3"
    file.write_bytes(without_xing(mp3()))
    segment = audio_codec.read_part(str(file), 3.25, 0.5).waveform
    assert len(segment) == 8000
    np.testing.assert_allclose(segment, audio_codec.read(str(file)).waveform[52_000:60_000], atol=1e-4)


def test_the_limit_is_on_the_true_length(monkeypatch):
    monkeypatch.setattr(limits, "CLIP_SECONDS", 5)
    assert seconds(without_xing(mp3(noise_first=False))) == pytest.approx(4, abs=0.1)  # it seems far longer
    monkeypatch.setattr(limits, "CLIP_SECONDS", 3)
    with pytest.raises(Unreadable, match="limit of 3 seconds"):
        audio_codec.decode(without_xing(mp3()))
