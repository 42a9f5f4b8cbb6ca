"""Manifests and text files as speech corpora ship them."""

import json
import struct

import numpy as np
import pytest
import tensorflow as tf

from tests.making import by_source, converted, left_out, numbered, put, read, sound, table
from tfmill import InputError
from tfmill.base import Unreadable
from tfmill.modalities.audio import audio_codec, audio_ops


def clips(pattern="clips/{}.wav", count=8):
    names = numbered(pattern, count)
    for at, name in enumerate(names):
        put(f"data/{name}", sound(np.random.default_rng(at).uniform(-0.3, 0.3, 8000)))
    return names


def test_of_overlapping_lists_the_splits_count():
    names = [name.removeprefix("clips/") for name in clips()]
    parts = {"train": names[:3], "dev": names[3:4], "test": names[4:5], "validated": names[:6], "other": names[6:]}
    for part, listed in parts.items():
        table(f"{part}.tsv", "client_id\tpath\tsentence", (("x", name, "go on") for name in listed), "\t")
    table("clip_durations.tsv", "clip\tduration[ms]", ((name, 1000) for name in names), "\t")
    summary, _ = converted("data")
    assert summary["examples"] == {"train": 3, "eval": 1, "test": 1}
    assert set(left_out(summary)) == {
        "validated.tsv",
        "other.tsv",
        "clip_durations.tsv",
        *numbered("clips/{}.wav", 8)[5:],
    }
    assert sum(converted("data/validated.tsv")[0]["examples"].values()) == 6


def test_a_quotation_may_run_over_several_rows_of_a_tsv():
    texts = ['"he said', "go", 'and stop"', "no"]
    names = clips(count=4)
    table("all.tsv", "path\tsentence", zip(names, texts, strict=True), "\t")
    assert read()[1] == dict(zip(names, texts, strict=True))


@pytest.mark.parametrize(
    "times",
    [
        lambda start: {"offset": start, "duration": 0.5},
        lambda start: {"start": start, "end": start + 0.5},
        lambda start: {"start_ms": start * 1000, "end_ms": start * 1000 + 500},
        lambda start: {"start_time": f"{start // 60}:{start % 60}", "end_time": f"{start // 60}:{start % 60}.5"},
    ],
)
def test_rows_may_give_segments_of_a_recording_that_is_over_the_limit(times):
    waveform = np.random.default_rng(0).integers(-9000, 9000, 8000 * 310, np.int16)
    put("data/talk.wav", sound(waveform))
    rows = [{"audio_filepath": "talk.wav", **times(start), "text": f"at {start}"} for start in (0, 7, 305, 400)]
    put("data/manifest.json", "\n".join(map(json.dumps, rows)))
    summary, found = converted("data", max_skipped=0.3)
    stored = {record["transcript"].decode(): record["audio"] for record in by_source(found).values()}
    assert stored == {f"at {start}": waveform[start * 8000 :][:4000].tobytes() for start in (0, 7, 305)}
    assert "the recording has 310.00 s" in summary["skipped"][0]["reason"]


def test_clips_that_were_cut_already_are_not_cut_again():
    table("all.csv", "path,start,end,text", ((name, 0.3, 1.3, "go on") for name in clips()))
    assert {len(record["audio"]) for record in by_source(converted("data")[1]).values()} == {16_000}
    table("all.csv", "path,start,end,text", [("clips/0.wav", 2, 1, "go on")])
    with pytest.raises(InputError, match="line 2 gives no stretch of time: start '2', end '1'"):
        converted("data")


@pytest.mark.parametrize(
    ("file", "content", "expected"),
    [
        ("wav/p1/{}.txt", "0 8000 go on\n", "go on"),
        ("wav/p1/{}.txt", "1 2 3\n", "1 2 3"),
        ("txt/p1/{}.txt", "go on", "go on"),
        ("wav/p1/{}.lab", "\u200ego\u200b o\u00adn", "go on"),
        ("wav/p1/{}.txt", "می\u200cروم", "می\u200cروم"),
    ],
)
def test_a_text_file_for_each_clip_gives_what_is_spoken(file, content, expected):
    clips("wav/p1/{}.wav")
    for name in numbered(file, 8):
        put(f"data/{name}", content)
    summary, found, _ = read()
    assert list(found.values()) == [expected] * 8
    assert summary["left_out"] == []


def test_a_manifest_may_name_the_text_files():
    for at in range(8):
        put(f"data/text/t{at}.txt", f"word {at}\n")
    names = clips()
    table("manifest.csv", "", zip(names, numbered("/old/text/t{}.txt", 8), strict=True))
    assert read()[1] == dict(zip(names, numbered("word {}", 8), strict=True))


def wav(samples, rate=8000, bits=16, block=2):
    header = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, rate * block % 2**32, block, bits)
    body = b"WAVE" + header + b"data" + struct.pack("<I", samples.nbytes) + samples.tobytes()
    return b"RIFF" + struct.pack("<I", len(body)) + body


def test_twelve_bit_audio_is_served_as_it_is_read():
    samples = np.arange(-2048, 2048, dtype="<i2") << 4
    np.testing.assert_array_equal(audio_codec.decode(wav(samples, bits=12)).waveform, samples / 32768)
    np.testing.assert_array_equal(audio_ops.decode_wav(tf.constant(wav(samples, bits=12)))[0], samples / 32768)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Send a PCM"):
        audio_ops.decode_wav(tf.constant(wav(samples, bits=24, block=4)))


@pytest.mark.parametrize("rate", [1, 2**31 - 1])
def test_an_absurd_sample_rate_is_a_reason_and_allocates_nothing(rate):
    data = wav(np.zeros(100, "<i2"), rate)
    with pytest.raises(Unreadable, match=f"header says {rate:,} Hz"):
        audio_codec.decode(data)
    with pytest.raises(tf.errors.InvalidArgumentError, match="sample rate must be"):
        audio_ops.resample(*audio_ops.decode_wav(tf.constant(data)), 8000)
