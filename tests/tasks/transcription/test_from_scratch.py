from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfmill
from tests import making
from tests.making import by_source, converted, put, sound, spoken
from tfmill import InputError, tasks
from tfmill.base import Unreadable, limits
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.modalities.audio import audio_codec, audio_ops
from tfmill.modalities.audio.audio_spec import VariableAudioSpec
from tfmill.modalities.audio.variable_audio_modality import VariableAudioModality
from tfmill.modalities.constants import Constants
from tfmill.store import reuse
from tfmill.store.records import Records
from tfmill.store.results import Transformed
from tfmill.tasks.transcription import ctc, metrics, networks
from tfmill.tasks.transcription.target import output_frames


def tone(rate=8000, seconds=0.5):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


def transcripts(**settings):
    summary, found = converted("data", **settings)
    return summary, {source: record["transcript"].decode() for source, record in by_source(found).items()}


@pytest.mark.parametrize(
    ("subtype", "format"),
    [
        *((kind, "WAV") for kind in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        ("PCM_24", "WAVEX"),
        ("PCM_16", "FLAC"),
    ],
)
def test_every_encoding_gives_the_same_waveform(subtype, format):
    data = sound(tone(), 8000, subtype, format)
    np.testing.assert_allclose(audio_codec.decode(data).waveform, tone(), atol=1 / 128 if "8" in subtype else 1e-4)
    if format == "FLAC":
        with pytest.raises(tf.errors.InvalidArgumentError, match="Send a PCM or float WAV"):
            audio_ops.decode_wav(tf.constant(data))
    else:
        np.testing.assert_allclose(
            audio_ops.decode_wav(tf.constant(data))[0], audio_codec.decode(data).waveform, atol=1e-6
        )


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
def test_any_rate_and_one_sided_stereo_become_mono_at_the_right_pitch(rate):
    data = sound(np.stack([0 * tone(rate), tone(rate)], 1), rate)
    put("data/a.wav", data)
    put("data/a.txt", "a\n")
    stored = np.frombuffer(by_source(converted("data", sample_rate=16_000)[1])["a.wav"]["audio"], "<i2") / 32768
    np.testing.assert_allclose(stored[100:-100], tone(16_000)[100:-100] / 2, atol=2e-3)
    np.testing.assert_allclose(audio_ops.resample(*audio_ops.decode_wav(tf.constant(data)), 16_000), stored, atol=1e-3)


def test_clips_that_cannot_be_learned_are_named_before_training():
    clips = {"fine": (0.14, "hello"), "rushed": (0.11, "hello"), "mute": (1, ""), "click": (0.02, "a")}
    for name, (seconds, text) in clips.items():
        put(f"data/{name}.wav", sound(tone(seconds=seconds)))
        put(f"data/{name}.txt", text)
    put("data/cut.wav", sound(tone())[:3000])
    put("data/cut.txt", "a")
    summary, found = transcripts(max_skipped=1)
    reasons = {entry["path"]: entry["reason"] for entry in summary["skipped"]}
    assert found == {"fine.wav": "hello"}
    assert "5 output frames, and its transcript needs 6" in reasons["rushed.wav"]
    assert ["empty" in reasons["mute.wav"], "window" in reasons["click.wav"], "cut" in reasons["cut.wav"]] == [True] * 3


@pytest.mark.parametrize(
    ("name", "manifest"),
    [
        ("m.csv", 'path,transcript\na.wav,"oui, café"\nb.wav,"say ""no"""\n'),
        ("m.csv", '\ufeffRecordings\r\nText;File\r\noui, cafe\u0301;a.wav\r\n"say ""no""";b.wav\r\n'),
        ("m.tsv", 'client\tpath\tsentence\nx\ta.wav\toui,  café\ny\tb.wav\tsay "no"\n'),
        ("metadata.csv", 'a|oui, café\nb|say "no"\n'),
        ("clips/1-2.trans.txt", 'a oui, café\nb say "no"\n'),
    ],
    ids=["plain", "excel", "common-voice", "bars", "librispeech"],
)
def test_a_manifest_reads_the_same_however_it_was_saved(name, manifest):
    for clip in "ab":
        put(f"data/clips/{clip}.wav", sound(tone()))
    put(f"data/{name}", manifest)
    put("data/speakers.json", "{}")
    assert transcripts()[1] == {"clips/a.wav": "oui, café", "clips/b.wav": 'say "no"'}


def test_sound_without_transcripts_says_what_is_missing():
    put("data/a.wav", sound(tone()))
    put("data/b.wav", sound(tone()))
    with pytest.raises(InputError, match="no transcripts"):
        converted("data")


def test_a_clips_loss_is_the_same_alone_in_a_padded_batch_and_as_xla_needs_it():
    network = networks.SpectrogramNet(8, (1, 4), 4)
    network.set_weights([np.random.default_rng(0).normal(0, 0.3, weight.shape) for weight in network.weights])
    clips = np.random.default_rng(1).normal(size=(2, 4000)).astype(np.float32)

    def losses(waveforms, lengths, labels, dense=False):
        modality = VariableAudioModality(VariableAudioSpec(8000))
        values, frames = modality.spectrograms(waveforms, tf.constant(lengths), Constants(1.0, 2.0))
        return ctc.loss(network((values, frames)), output_frames(frames), tf.constant(labels), dense).numpy()

    together = losses(clips, [1730, 4000], [[0, 0, -1], [2, 1, 0]])
    assert together[0] == pytest.approx(losses(clips[:1, :1730], [1730], [[0, 0]])[0], rel=1e-5)
    assert together == pytest.approx(losses(clips, [1730, 4000], [[0, 0, -1], [2, 1, 0]], dense=True), rel=1e-4)


@given(st.lists(st.lists(st.integers(0, 4), min_size=4, max_size=4), min_size=1, max_size=4))
def test_dense_to_sparse_keeps_each_row_up_to_its_end_token(rows):
    sparse = tfmill.dense_to_sparse(rows, end_token=4)
    assert tf.RaggedTensor.from_sparse(sparse).to_list() == [row[: [*row, 4].index(4)] for row in rows]


def test_padded_batches_bucket_by_length_and_lose_nothing():
    lengths = tf.data.Dataset.from_tensor_slices([3, 50, 4, 60, 5])
    clips = lengths.map(lambda n: (tf.ones([n, 2]), tf.range(n % 4 + 1)))
    batches = list(tfmill.padded_batches(clips, 2, boundaries=[10]))
    assert [batch[1].numpy().tolist() for batch in batches] == [[3, 4], [50, 60], [5]]
    assert batches[0][0].numpy().sum((1, 2)).tolist() == [6, 8]
    assert tf.RaggedTensor.from_sparse(batches[0][2]).to_list() == [[0, 1, 2, 3], [0]]


def test_error_rates_count_edits_over_all_of_the_text():
    columns = metrics.compare(["the cat", ""], ["the cot sat", "on"])
    assert (metrics.error_rate("cer", columns), metrics.error_rate("wer", columns)) == (6 / 13, 3 / 4)


def test_a_transcriber_hears_files_of_any_rate_alone_and_in_a_batch(transcriber):
    assert (transcriber.summary["task"], transcriber.summary["status"]) == ("transcription", "pushed")
    assert transcriber.summary["metrics"]["cer"] < 0.1
    texts = ["aa z", "<", "za <z"]
    files = [
        sound(audio_codec.resample(spoken(text).astype("f4"), 8000, rate), rate)
        for text, rate in zip(texts, (8000, 44_100, 16_000), strict=True)
    ]
    with SavedModelSession(Path(transcriber.summary["model"])) as model:
        together = model("serving_default", {"audio_bytes": np.array(files, object)})["transcript"]
    alone = tfmill.predict(transcriber.workdir, [put(f"{at}.wav", file) for at, file in enumerate(files)])
    assert [text.decode() for text in together] == [answer["transcript"] for answer in alone] == texts


def test_transform_finds_the_alphabet_and_its_layer_equals_our_function(transcriber):
    import tensorflow_transform as tft

    folder = Path(transcriber.summary["steps"]["Transform"]["folder"])
    constants = Constants.from_dict(reuse.find(folder, Transformed).result.constants)
    data = Records.open(Path(transcriber.summary["steps"]["ExampleGen"]["folder"]))
    task = tasks.restore(data.description)
    (record,) = data.split("eval").read([0])
    transformed = tft.TFTransformOutput(str(folder)).transform_features_layer()(task.preprocessing.parse([record]))
    waveform = task.spec.input.values(record)
    text = data.split("eval").column("transcript")[0]
    ours, _ = task.modality.spectrograms(waveform[None], tf.constant([len(waveform)]), constants)
    assert constants.alphabet == " <az"
    assert transformed["label"][0].numpy().tolist() == [" <az".index(letter) for letter in text]
    np.testing.assert_allclose(transformed["spectrogram"][0], np.ravel(ours), atol=1e-4)


def test_a_long_recording_has_the_same_timed_words_in_the_graph_and_in_a_stream(transcriber, cli, monkeypatch):
    texts = [("az", "z<")[number % 2] for number in range(160)]
    words = [spoken(f"{text} ", seed=number) for number, text in enumerate(texts)]
    starts = np.cumsum([0, *map(len, words[:-1])]) / 8000
    recording = np.concatenate(words)
    file = put("long.wav", sound(recording))
    (whole,) = tfmill.predict(transcriber.workdir, [file], csv="whole.csv")
    assert [word["word"] for word in whole["words"]] == whole["transcript"].split()
    heard = [(word["word"], np.abs(starts - word["start"]).argmin()) for word in whole["words"]]
    assert (
        len({(text, nearest) for text, nearest in heard if text == texts[nearest]}) > 150
    )  # it has no pause to cut at
    assert Path("whole.csv").read_text().splitlines()[0] == "path,transcript,error"

    monkeypatch.setattr(limits, "CLIP_SECONDS", 60)
    assert tfmill.predict(transcriber.workdir, [file]) == [whole]
    rows = cli("predict", transcriber.workdir, file, "--times", "--json").json
    assert [{"word": row["transcript"], "start": row["start"], "end": row["end"]} for row in rows] == whole["words"]


def test_the_signatures_that_give_one_output_still_do(transcriber):
    with SavedModelSession(Path(transcriber.summary["model"])) as model:
        outputs = {name: list(signature["outputs"]) for name, signature in model.describe().items()}
        empty = model("timed", {"waveform": np.zeros((2, 100)), "lengths": [0, 100]})
    assert outputs.pop("timed") == ["transcript", "word_times"]
    assert list(outputs.values()) == [["transcript"]] * 4
    assert (empty["transcript"].tolist(), empty["word_times"].shape) == ([b"", b""], (2, 0, 2))


def test_integers_that_are_sent_as_floats_are_refused_at_every_door(transcriber):
    loud = np.float32(making.spoken("az") * 32768)[None]
    file = making.sound(loud[0], subtype="FLOAT")
    assert "divide 16-bit integers" in tfmill.predict(transcriber.workdir, [file])[0]["error"]
    with SavedModelSession(Path(transcriber.summary["model"])) as served:
        for request in (
            ("tensor", {"waveform": loud, "lengths": [loud.size]}),
            ("serving_default", {"audio_bytes": np.array([file], object)}),
        ):
            with pytest.raises(Unreadable, match="divide 16-bit integers"):
                served(*request)
