"""Kaldi's data folders and Sphinx's lists."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.making import put, sound
from tfmill import InputError
from tfmill.config.settings import Data
from tfmill.data.formats import detect, fetch
from tfmill.data.formats.corpora import kaldi_commands


def planned(path="data", **settings):
    data = Data(path, **settings)
    return detect.plan(fetch.tree(data, Path("scratch").absolute()), data, Path("scratch"))


def transcripts(path="data", **settings):
    return {item.source: (item.split, item.label) for item in planned(path, **settings)[1].items}


def clips(*names, root="data", shape=(8000,)):
    for name in names:
        put(f"{root}/{name}", sound(np.zeros(shape)))


def kaldi(folder, recordings, **lists):
    for name, content in {"wav.scp": recordings, **lists}.items():
        put(f"data/{folder}/{name}", content)


def test_kaldi_gives_splits_and_speakers_with_the_paths_of_another_machine():
    clips("audio/x/1.wav", "audio/y/1.wav", "audio/y/2.wav", "audio/z/1.wav")
    recordings = "x1 /old/audio/x/1.wav\r\ny1\tsox /old/audio/y/1.wav -t wav - |\r\n\r\ny2 /old/audio/y/2.wav\r\n"
    kaldi("lists/train", recordings, text="\ufeffy2 two\nx1 one  [noise] <unk> a\ny1 sí\n", utt2spk="x1 x\ny1 y\ny2 y")
    kaldi("lists/dev", "z1 C:\\old\\audio\\z\\1.wav", text="z1 three", utt2spk="z1 z", spk2utt="z z1")
    plan, scan = planned()
    assert (plan.task, plan.source, plan.grouped_by, plan.left_out) == ("transcription", "kaldi", "speaker", [])
    assert [(item.source, item.split, item.label, item.group) for item in scan.items] == [
        ("audio/y/2.wav", "train", "two", "y"),
        ("audio/x/1.wav", "train", "one a", "x"),
        ("audio/y/1.wav", "train", "sí", "y"),
        ("audio/z/1.wav", "eval", "three", "z"),
    ]


def test_segments_cut_recordings_and_what_is_missing_is_skipped():
    clips("call.wav")
    segments = "a r 0.25 0.5\nb r 0.5 -1\nc gone 0 1\nd r 0 0.1\nf r 0.1 0.2\n"
    kaldi("", "r call.wav", text="a one\nb two\nc three\ne five\nf [noise]", segments=segments)
    plan, scan = planned()
    assert [(item.offset, item.length, item.label) for item in scan.items] == [
        (250000, 250000, "one"),
        (500000, 0, "two"),
    ]
    assert len(scan.skipped) == 3
    assert [entry["reason"] for entry in plan.left_out] == ["1 utterance has only noise, and no words"]
    put("data/segments", "a r 0.5 0.25")
    with pytest.raises(InputError, match="segments, line 1 gives no stretch of time"):
        planned()


def test_subsets_copies_and_a_test_set_without_transcripts_are_left_out():
    clips("a.wav", "b.wav", "c.wav", "d.wav")
    kaldi("train", "a a.wav\nb b.wav", text="a one\nb two")
    for copy in ("train/split2/1", "train_1k", "train_dev", "local/train"):
        kaldi(copy, "a a.wav", text="a one")
    kaldi("train_sp", "sp0.9-a sox a.wav -t wav - speed 0.9 |", text="sp0.9-a one")
    kaldi("dev", "c c.wav", text="c three")
    kaldi("test", "d d.wav")
    assert transcripts() == {"a.wav": ("train", "one"), "b.wav": ("train", "two"), "c.wav": ("eval", "three")}


@pytest.mark.parametrize("path", ["data", "data/train", "data/train/wav.scp"])
def test_audio_may_lie_beyond_the_lists_and_a_change_in_it_is_noticed(path):
    clips("a.wav", "b.wav", root="corpus")
    kaldi("train", f"a {Path('corpus/a.wav').absolute()}\nb corpus/b.wav", text="a one\nb two")
    assert [label for _, label in transcripts(path).values()] == ["one", "two"]
    before = fetch.fingerprint(Data(path))
    clips("b.wav", root="corpus", shape=(900,))
    assert fetch.fingerprint(Data(path)) != before


def test_lists_in_an_archive_reach_no_other_files():
    clips("a.wav", root="corpus")
    kaldi("train", f"a {Path('corpus/a.wav').absolute()}", text="a one")
    assert transcripts(shutil.make_archive("packed", "zip", "data")) == {}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("my clips/a.wav", ("my clips/a.wav", 0)),
        ("flac -c -d -s a.flac |", ("a.flac", 0)),
        ("/kaldi/sph2pipe_v2.5/sph2pipe -f wav -p -c 2 a.sph |", ("a.sph", 2)),
        ("sox 'a b.mp3' -t wav -r 16k -b 16 -e signed -c 1 -|", ("a b.mp3", 0)),
        ("sox -t flac a.flac -t wav - remix 1 |", ("a.flac", 1)),
        ("ffmpeg -i a.mp3 -f wav -ar 16000 -ab 16 -ac 1 - |", ("a.mp3", 0)),
        ("sox a.wav -t wav - speed 1.1 |", None),
        ("sox -r 8000 a.wav -t wav - |", None),
        ("sox a.wav b.wav -t wav - |", None),
        ("sph2pipe -f wav -t 1:2 a.sph |", None),
        ("flac -cd --skip=100 a.flac |", None),
        ("ffmpeg -ss 3 -i a.mp3 -f wav - |", None),
        ("cat a.wav | wav-reverberate - - |", None),
        ("audio.ark:1024", None),
        ("|", None),
    ],
)
def test_a_command_counts_only_if_it_gives_the_files_own_audio(entry, expected):
    assert kaldi_commands.parse(entry) == expected


def test_a_command_is_never_run_and_one_side_of_a_call_is_not_mixed_with_the_other():
    clips("a.wav", shape=(800, 2))
    kaldi("", "a touch ran; cat a.wav |", text="a one")
    with pytest.raises(InputError, match=r"wav\.scp, line 1 is no audio file"):
        planned()
    assert not list(Path().rglob("ran"))
    kaldi("", "a sox a.wav -t wav - remix 2 |")
    with pytest.raises(InputError, match="picks one of the 2 channels"):
        planned()


def sphinx(split, file_ids, transcription):
    put(f"data/etc/db_{split}.fileids", file_ids)
    put(f"data/etc/db_{split}.transcription", transcription)


@pytest.mark.parametrize("path", ["data", "data/etc"])
def test_sphinx_gives_words_without_markers_and_speakers_as_groups(path):
    clips("wav/ann/1.wav", "wav/ann/2.wav", "wav/bob/1.wav", "wav/cy/1.wav")
    sphinx(
        "train", "ann/1\r\nann\\2\r\n\r\nbob/1", "<s> READ(2) ++UM++ IT </s> (1)\n<s>GO</s>(2)\nUH <sil> NO (bob/1)\n"
    )
    sphinx("test", "cy/1 10 59 cy-1\n", "YES (CY-1)\n")
    put("data/etc/db.filler", "<s> SIL\nUH +UH+\n")
    plan, scan = planned(path)
    assert (plan.source, plan.left_out) == ("sphinx", [])
    assert [(item.split, item.label, item.group, item.offset, item.length) for item in scan.items] == [
        ("eval", "YES", "cy", 100000, 500000),
        ("train", "READ IT", "ann", 0, 0),
        ("train", "GO", "ann", 0, 0),
        ("train", "NO", "bob", 0, 0),
    ]


def test_lines_out_of_step_are_paired_by_id_or_refused():
    clips("wav/a.wav", "wav/b.wav", "wav/c.wav")
    sphinx("train", "a\nb\nc", "THREE (c)\nONE (a)")
    assert transcripts() == {"wav/a.wav": ("", "ONE"), "wav/c.wav": ("", "THREE")}
    sphinx("train", "a\nb", "ONE (a)\nTWO (b")
    with pytest.raises(InputError, match="line 2 does not end in its recording's name"):
        planned()
    sphinx("train", "a\nb\nc", "ONE\nTHREE")
    with pytest.raises(InputError, match="3 and 2 lines, which are out of step"):
        planned()


def test_a_missing_recording_is_not_replaced_by_another_speakers():
    clips("wav/ann/1.wav", "wav/ann/2.wav", "wav/bob/2.wav")
    sphinx("train", "ann/1\nbob/1\nbob/2\ncy/2", "A (1)\nB (1)\nC (2)\nD (2)")
    assert transcripts() == {"wav/ann/1.wav": ("", "A"), "wav/bob/2.wav": ("", "C")}


def test_transcripts_in_a_code_page_need_its_name():
    clips("wav/a.wav")
    sphinx("train", "a", "да (a)".encode("cp1251"))
    with pytest.raises(InputError, match=r"data\.encoding"):
        planned()
    assert transcripts(encoding="cp1251") == {"wav/a.wav": ("", "да")}


def test_a_missing_speakers_folder_of_another_machine_is_not_replaced_either():
    clips("audio/ann/1.wav", "audio/ann/2.wav")
    kaldi("", "a /old/ann/1.wav\nb /old/bob/2.wav", text="a one\nb two")
    assert transcripts() == {"audio/ann/1.wav": ("", "one")}
