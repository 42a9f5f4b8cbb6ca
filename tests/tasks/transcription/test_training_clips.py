from collections import Counter

import numpy as np
import pytest

import tfmill
from tests import making
from tfmill.modalities.audio import silences
from tfmill.modalities.audio.audio_spec import VariableAudioSpec
from tfmill.store.records import Records
from tfmill.tasks.transcription import training_clips

SPEC = VariableAudioSpec(8000)


@pytest.fixture
def clips(tmp_path):
    tfmill.convert(making.speech("speech", (("train", 30), ("test", 4))), "records")
    return Records.open(tmp_path / "records").split("train")


def test_variants_have_the_transcripts_and_lengths_of_what_is_heard(clips):
    originals = dict(zip(clips.column("source"), clips.column("transcript"), strict=True))
    train = training_clips.with_silences(clips, " ", training_clips.FOR_AN_ADAPTER)
    waveforms = silences.waveforms(train, SPEC)
    assert train.column("seconds") == pytest.approx([len(waveform) / 8000 for waveform in waveforms], abs=1e-3)

    repeats = Counter()
    for source, text, waveform in zip(train.column("source"), train.column("transcript"), waveforms, strict=True):
        times = len(text.split()) // len(originals[source].split())
        assert text.strip() == " ".join([originals[source]] * times)
        assert (np.abs(waveform).max() > 0.3) == bool(times)
        repeats[times] += 1
    assert repeats == {0: 6, 1: 30, 2: 20}


def test_a_content_hash_stands_for_one_waveform(clips):
    train = training_clips.with_silences(clips, " ", training_clips.FOR_AN_ADAPTER)
    digests = train.column("digest")
    contents = [waveform.tobytes() for waveform in silences.waveforms(train, SPEC)]
    assert len(set(zip(digests, contents, strict=True))) == len(set(digests))
    assert silences.waveforms(train.take([7]), SPEC)[0].tobytes() == contents[7]
    assert np.isin(clips.column("digest"), digests).all()


@pytest.mark.parametrize(
    ("transcripts", "separator"),
    [(["go back", "next"], " "), (["one", "two", "one", "two"], " "), (["今天下雨", "明天见", "请坐"], "")],
)
def test_a_pause_parts_words_unless_the_script_has_no_spaces(clips, transcripts, separator):
    examples = clips.take(range(len(transcripts))).with_column("transcript", transcripts)
    assert training_clips.separator_for(examples) == separator
