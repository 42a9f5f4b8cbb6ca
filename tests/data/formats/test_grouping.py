"""What the data says belongs together stays in one split, with no setting."""

from pathlib import Path
from types import SimpleNamespace

import pytest

import tfmill
from tests import making
from tests.making import numbered, photos, put, table
from tfmill.data.formats import grouping
from tfmill.data.quality.duplicates import trained_groups
from tfmill.store.records import Records
from tfmill.store.results import Evaluated


def splits_by(value_of, **settings):
    """For each value, the splits of the files that have it. A file's number is in its name."""
    found = {}
    for source, split in making.read(**settings)[2].items():
        found.setdefault(value_of(int(Path(source).stem)), set()).add(split)
    return found


def labelled(header, row, count=80):
    table("labels.csv", header, ((name, *row(at)) for at, name in enumerate(photos(numbered("img/{}.png", count)))))


@pytest.mark.parametrize(
    ("title", "is_a_group"),
    [
        *((title, True) for title in ("Patient ID", "anon_patient_id", "speakerName", "subject", "fsID", "client_id")),
        *((title, False) for title in ("Patient Age", "speaker_gender", "is_patient", "recording_date", "camera")),
    ],
)
def test_a_title_names_a_group_only_if_it_says_who_or_which(title, is_a_group):
    assert grouping.is_group_title(title) is is_a_group


def test_a_patient_stays_in_one_split_and_enough_are_held_out_to_judge_by():
    labelled("path,label,Patient ID", lambda at: ("ab"[at // 2 % 2], at // 2))
    splits = list(splits_by(lambda at: at // 2).values())
    assert 12 <= splits.count({"eval"}) <= 16
    assert {"train", "eval"} not in splits
    assert {"train", "eval"} in splits_by(lambda at: at // 2, group_by="none").values()


def test_one_of_a_few_speakers_is_held_out_whatever_their_hashes():
    for start in "ab":
        labelled("path,label,speaker", lambda at, start=start: ("ab"[at % 2], f"{start}{at // 10}"), 40)
        assert sorted(map(sorted, splits_by(lambda at: at // 10).values())) == [["eval"], *[["train"]] * 3]


def test_the_first_folds_are_held_out_unless_they_would_part_a_recording():
    labelled("path,label,fsID,fold", lambda at: ("ab"[at % 2], at // 4, at // 16 + 1))
    assert splits_by(lambda at: at // 16 + 1) == {1: {"eval"}, **{fold: {"train"} for fold in (2, 3, 4, 5)}}
    labelled("path,label,fsID,fold", lambda at: ("ab"[at % 2], at // 4, at % 5))
    assert {len(splits) for splits in splits_by(lambda at: at // 4).values()} == {1}


def test_a_table_beside_class_folders_gives_the_groups():
    names = photos(f"{'ab'[at % 2]}/{at}.png" for at in range(60))
    table("patients.csv", "file,patient_id", ((name, at // 6) for at, name in enumerate(names)))
    assert {len(splits) for splits in splits_by(lambda at: at // 6).values()} == {1}
    assert making.read()[0]["left_out"] == []


def test_the_segments_of_one_recording_stay_together():
    for talk in range(5):
        put(f"data/{talk}.wav", making.sound(making.spoken("a<z" * 8, seed=talk)))
    table("all.csv", "path,start,end,transcript", ((f"{at // 3}.wav", at % 3, at % 3 + 1, "a z") for at in range(15)))
    splits = {(source.partition("#")[0], split) for source, split in making.read()[2].items()}
    assert len(splits) == 5
    assert len({split for _, split in splits}) == 2


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("path,label,subject_id", lambda at: ("ab"[at % 2], at % 2)),
        ("path,label,speaker,split", lambda at: ("ab"[at % 2], at % 3, "train" if at < 30 else "test")),
    ],
    ids=["a class is one subject", "the data's own splits part every speaker"],
)
def test_where_no_group_can_be_held_out_the_run_stops_and_names_the_key(header, row):
    labelled(header, row, 40)
    tfmill.convert("data", "out")
    with pytest.raises(tfmill.InputError, match=r"data\.group_by=none"):
        Records.open(Path("out")).require_splits()
    tfmill.convert("data", "out", settings={"data.group_by": "none"})
    Records.open(Path("out")).require_splits()


def test_held_out_examples_of_a_trained_group_are_known():
    labelled("path,label,patient,split", lambda at: ("ab"[at % 2], at // 4, "train" if at < 30 else "test"), 40)
    tfmill.convert("data", "out")
    records = Records.open(Path("out"))
    held_out = records.split("eval")
    assert sorted(held_out.column("source")[records.in_trained_groups(held_out)]) == ["img/30.png", "img/31.png"]


@pytest.mark.parametrize("name", ["{kind}/{who:08x}_nohash_{at}.wav", "{kind}/1-{who}-A-{at}.wav"])
def test_clips_that_are_named_as_in_a_known_corpus_stay_with_their_speaker_or_recording(name):
    group_of = {name.format(kind="ab"[at % 2], who=at // 6, at=at): at // 6 for at in range(60)}
    for at, file in enumerate(group_of):
        put(f"data/{file}", making.sound(making.spoken("a<z", seed=at)))
    splits = {(group_of[source], split) for source, split in making.read()[2].items()}
    assert len(splits) == 10
    assert len({split for _, split in splits}) == 2


def test_new_examples_of_a_trained_patient_are_known_by_their_column(tmp_path):
    labelled("path,label,Patient ID,split", lambda at: ("ab"[at % 2], at // 4, "train" if at < 32 else "test"), 40)
    tfmill.convert("data", "old")
    trained_groups.write(Records.open(Path("old")), tmp_path)
    lists = {Evaluated.TRAINED_GROUPS: tmp_path / Evaluated.TRAINED_GROUPS}
    version = SimpleNamespace(provenance=SimpleNamespace(fingerprint_files=lists))
    labelled("path,label,patient_id,age", lambda at: ("ab"[at % 2], at + 6, 1), 40)  # each patient comes once
    tfmill.convert("data", "new")
    new = Records.open(Path("new")).everything
    assert sorted(new.column("source")[trained_groups.among(new, "", version)]) == ["img/0.png", "img/1.png"]
