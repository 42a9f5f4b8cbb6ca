"""All of a clip is stored, learned from and served, in windows."""

import dataclasses
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfmill
from tests.making import by_source, converted, put, sound
from tfmill.base import Unreadable, limits
from tfmill.config.settings import Data
from tfmill.io import example_proto
from tfmill.modalities import windows
from tfmill.modalities.audio import audio_augmentation, audio_codec, audio_ops
from tfmill.modalities.audio.audio_modality import AudioModality
from tfmill.modalities.audio.audio_spec import AudioSpec
from tfmill.modalities.sample import Sample
from tfmill.modalities.windows import Windows
from tfmill.models import window_pooling
from tfmill.models.layers import NetworkWithHead

RATE = 8000
SPEC = AudioSpec((23, 40, 1), RATE, 0.25, whole=True)
CROPPING_SPEC = AudioSpec((23, 40, 1), RATE, 0.25)  # as a stored spec without `whole` is read


def clip(seconds, call_at=None, seed=0):
    """Loud noise for a quarter of a second, faint noise after it, and perhaps a quiet call of 60 ms."""
    waveform = np.random.default_rng(seed).normal(0, 0.005, round(seconds * RATE))
    waveform[:2000] *= 30
    if call_at is not None:
        start = round(call_at * RATE)
        waveform[start : start + 480] += 0.03 * np.sin(np.pi / 2 * np.arange(480))
    return waveform.astype(np.float32)


def record(waveform):
    return example_proto.serialize({"audio": audio_codec.to_pcm(waveform), "sample_rate": RATE})


def batch_of(rows, counts):
    return Windows.from_counts(tf.constant(rows, tf.float32), tf.constant(counts))


@pytest.mark.parametrize(("samples", "count"), [(1, 1), (2000, 1), (2001, 2), (3750, 2), (3751, 3), (20_000, 12)])
def test_windows_hold_every_sample_and_are_served_as_in_training(samples, count):
    waveform = np.arange(1, samples + 1, dtype=np.float32)
    cut = audio_codec.split(waveform, 2000)
    assert cut.shape == (count, 2000)
    assert set(waveform) <= set(cut.flat)
    assert (cut[:-1, -1] - cut[1:, 0] + 1 >= 250).all()
    np.testing.assert_array_equal(audio_ops.split(tf.constant(waveform), 2000), cut)


def test_a_record_holds_a_whole_clip_and_a_long_one_pads_no_other():
    for number, seconds in enumerate([0.1, 0.25, 0.25, 30]):
        put(f"data/{number % 2}/{number}.wav", sound(clip(seconds, seed=number)))
    summary, records = converted("data", seconds=0.25)
    lengths = {source: len(one["audio"]) // 2 for source, one in by_source(records).items()}
    assert lengths == {"0/0.wav": 2000, "1/1.wav": 2000, "0/2.wav": 2000, "1/3.wav": 240_000}
    assert "loudest" not in str(summary)
    parsed = AudioModality(SPEC).parse([record(clip(0.25)), record(clip(30))])
    assert np.bincount(parsed.owners).tolist() == [1, 137]
    widths = {batch.shape[1] for split in records for batch, _ in tfmill.dataset("out", split, batch_size=1)}
    assert widths == {2000, 240_000}


@pytest.mark.parametrize(
    ("lengths", "window"), [([5] * 20, 5), ([20] * 20, 10), ([1] * 39 + [30], 1.25), ([1] * 18 + [12] * 2, 4.25)]
)
def test_the_window_suits_most_clips(lengths, window):
    samples = [Sample(np.zeros(seconds * RATE, np.float32), "WAV", rate=RATE) for seconds in lengths]
    assert AudioSpec.plan(samples, Data(), None).seconds == window


def test_a_spec_from_before_windows_keeps_the_loudest_part_until_its_settings_change():
    sample = Sample(clip(1), "WAV", rate=RATE)
    assert AudioSpec.plan([sample], Data(seconds=0.25), CROPPING_SPEC) == CROPPING_SPEC
    assert AudioSpec.plan([sample], Data(seconds=0.5), CROPPING_SPEC).whole
    encoded = CROPPING_SPEC.encode(sample)
    assert encoded.features["audio"] == audio_codec.to_pcm(audio_codec.fit(sample.values, 2000))
    assert encoded.index_row["lost_length"] == 1
    served = AudioModality(CROPPING_SPEC).signature_inputs()["tensor"].to_values(tf.constant(sample.values[None]))
    np.testing.assert_array_equal(served.values, audio_codec.fit(sample.values, 2000)[None])


def test_a_shift_loses_no_sample():
    waveforms = np.tile(np.arange(80, dtype=np.float32), (3, 1))
    shifted = audio_augmentation.shift(tf.constant(waveforms), tf.constant([[0, 0], [0, 0.5], [0, 0.99]]))
    np.testing.assert_array_equal(shifted, [np.roll(waveforms[0], by) for by in (10, 0, -10)])


def test_one_window_decides_however_many_others_there_are():
    head = keras.layers.Dense(1, use_bias=False, kernel_initializer=keras.initializers.Constant([[2], [-1]]))
    network = NetworkWithHead(keras.layers.Identity(), head, 2)
    inputs = batch_of([[0, 1]] * 500 + [[1, 0]] + [[0, 1]] * 3, [501, 3])
    for training in (False, True):
        logits = window_pooling.run(network, inputs, window_pooling.peaks, training).logits
        assert logits.numpy().tolist() == [[1], [-1]]


def test_peaks_and_means_are_those_of_the_whole_clip():
    pooled = window_pooling.peaks_and_means(batch_of([[1, 1], [3, 3], [5, 5]], [2, 1]))
    assert pooled.numpy().tolist() == [[3, 2], [5, 5]]


def test_mixup_pairs_every_window_of_both_clips():
    first, second = windows.aligned([batch_of([1, 2, 3, 4], [3, 1]), batch_of([5, 6, 7], [1, 2])], few_shapes=False)
    assert first.values.numpy().tolist() == [1, 2, 3, 4, 4]
    assert second.values.numpy().tolist() == [5, 5, 5, 6, 7]
    assert first.owners.numpy().tolist() == second.owners.numpy().tolist() == [0, 0, 0, 1, 1]


def test_a_compiled_step_gets_few_shapes():
    batches = [batch_of(np.arange(total), [total - 1, 1]) for total in range(33, 65)]
    assert {len(windows.aligned([batch], few_shapes=True)[0].values) for batch in batches} == {40, 48, 56, 64}


def test_an_exported_file_gets_a_longer_clip_only_if_the_rest_is_silent():
    alone = np.pad(clip(0.2), 5000)
    assert np.trim_zeros(SPEC.export_values(alone[None])[0]).tolist() == clip(0.2).tolist()
    with pytest.raises(Unreadable, match=r"takes one window of 0\.25 s"):
        SPEC.export_values(clip(1, call_at=0.9)[None])


def test_a_clip_is_refused_before_it_is_resampled_to_too_many_samples(monkeypatch):
    monkeypatch.setattr(limits, "CLIP_SAMPLES", 192_000)
    with pytest.raises(Unreadable, match="limit of 1 seconds at 192,000 Hz"):
        dataclasses.replace(SPEC, rate=192_000).encode(Sample(clip(2), "WAV", rate=RATE))
    with pytest.raises(tf.errors.InvalidArgumentError, match="limit of 1 seconds"):
        audio_ops.resample(tf.constant(clip(2)), tf.constant(RATE), 192_000)


@pytest.mark.slow
def test_a_quiet_call_is_learned_and_found_in_a_clip_longer_than_any_in_training():
    random = np.random.default_rng(0)
    for number in range(120):
        seconds = random.uniform(0.5, 0.9)
        call_at = random.uniform(0.3, seconds - 0.07) if number % 2 else None
        put(f"data/{('none', 'call')[number % 2]}/{number}.wav", sound(clip(seconds, call_at, number)))
    settings = {"data.seconds": 0.25, "train.preset": "quick", "train.epochs": 10, "export.formats": "tflite"}
    summary = tfmill.run("data", workdir="work", settings=settings | {"train.model": "fast"})
    assert (summary["status"], summary["metrics"]["accuracy"]) == ("pushed", 1)

    files = [put(f"new/{call_at}.wav", sound(clip(20, call_at, 1000))) for call_at in (None, 7.3, 19.9)]
    assert [one["label"] for one in tfmill.predict("work", files)] == ["none", "call", "call"]
    served = tf.saved_model.load(summary["model"])
    outputs = served.signatures["serving_default"](tf.constant([file.read_bytes() for file in files]))
    assert outputs["label"].numpy().tolist() == [b"none", b"call", b"call"]
    (exported,) = tfmill.predict(Path(summary["model"], "assets.extra/model.tflite"), files[1])
    assert "takes one window" in exported["error"]
