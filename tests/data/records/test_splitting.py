import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import tfmill
from tests import making
from tests.making import LINEAR, class_folders, encoded, photo, put, shot
from tfmill import tasks
from tfmill.config.settings import Train
from tfmill.data.quality.duplicates import grouping
from tfmill.data.records import moving
from tfmill.store.records import Records
from tfmill.training import validation_split


def write_shots(numbers, shots=range(4), root="data"):
    for subject in numbers:
        for number in shots:
            put(f"{root}/{'ab'[subject % 2]}/{subject}_{number}.png", shot(photo(subject, 48), 100 * subject + number))


def splits_by_object(splits):
    by_object = {}
    for source, split in splits.items():
        by_object.setdefault(Path(source).name.partition("_")[0], set()).add(split)
    return by_object


def splits_of(summary):
    everything = Records.open(Path(summary["steps"]["ExampleGen"]["folder"])).everything
    return dict(zip(everything.column("source"), everything.column("split"), strict=True))


@pytest.mark.parametrize("shots", [4, 14])
def test_shots_of_one_object_stay_in_one_split_with_no_setting(shots):
    write_shots(range(30), range(shots))
    summary, labels, splits = making.read()
    assert (
        len(labels) == 30 * shots == sum(len(batch[1]) for s in ("train", "eval") for batch in tfmill.dataset("out", s))
    )
    assert {len(of_object) for of_object in splits_by_object(splits).values()} == {1}
    assert 2 * shots <= summary["examples"]["eval"] <= 12 * shots
    records = Records.open(Path("out"))
    assert sorted(map(str, Path("out").glob("*/*.tfrecord"))) == sorted(records.everything.shards)
    assert all(map(bytes.__contains__, records.everything.read(), map(str.encode, records.everything.column("source"))))


def test_the_search_for_near_duplicates_can_be_switched_off():
    write_shots(range(30))
    tfmill.convert("data", "out", settings={"health.near_copies": False})
    splits = {record["source"]: split for split, records in making.records("out").items() for record in records}
    assert sum(len(of_object) == 2 for of_object in splits_by_object(splits).values()) > 10


def test_shots_stay_together_across_spans_and_follow_a_spans_own_split():
    write_shots(range(20), [0], "data/span-1/train")
    write_shots(range(20, 30), [0], "data/span-1/test")
    write_shots(range(40), [1], "data/span-2")
    write_shots(range(40), [2], "data/span-3")
    splits = splits_by_object(making.read(settle_seconds=0)[2])
    assert [splits[str(subject)] for subject in range(30)] == [{"train"}] * 20 + [{"eval"}] * 10
    assert {len(of_object) for of_object in splits.values()} == {1}


def test_a_class_of_few_objects_is_in_both_splits():
    write_shots(range(4), range(10))
    _, labels, splits = making.read()
    assert {(labels[source], split) for source, split in splits.items()} == {
        (a, b) for a in "ab" for b in ("train", "eval")
    }


def test_images_that_all_look_the_same_are_still_split_and_the_warning_says_so():
    for number in range(80):
        put(f"data/{number % 2}/{number}.png", photo(number % 2) // 2 + making.noise(number, (32, 32, 3)) // 64)
    summary, _, _ = making.read()
    assert 5 < summary["examples"]["eval"] < 30
    assert "80 images are so alike that they cannot be kept on one side" in summary["warnings"][-1]


@pytest.mark.slow
def test_examples_keep_their_split_as_shots_arrive_and_files_are_saved_again():
    for subject in range(120):
        pixels = making.tinted(subject, 48)
        for number in range(3):
            put(
                f"{'later' if number else 'data'}/{'ab'[subject % 2]}/{subject}_{number}.png",
                shot(pixels, subject + number),
            )
    first = tfmill.run("data", workdir="work", settings=LINEAR)
    assert first["status"] == "pushed"
    shutil.copytree("later", "data", dirs_exist_ok=True)
    for file in Path("data").glob("*/*_0.png"):
        put(file.with_suffix(".jpg"), encoded(Image.open(file), "JPEG", quality=80))
        file.unlink()
    second = tfmill.run("data", workdir="work", settings=LINEAR)
    assert splits_by_object(splits_of(second)) == splits_by_object(splits_of(first))
    assert (second["status"], second["examples"]["eval"]) == ("pushed", 3 * first["examples"]["eval"])


@pytest.mark.slow
def test_a_model_that_trained_on_a_shot_of_everything_is_not_scored_on_the_other_shots():
    for subject in range(60):
        pixels = photo(subject) // 2 + np.array([120, 0, 0] if subject % 2 else [0, 0, 120], np.uint8)
        for number in range(6):
            put(f"data/{subject % 2}/{subject}_{number}.png", shot(pixels, 6 * subject + number))
    assert tfmill.run("data", workdir="work", settings=LINEAR | {"health.near_copies": False})["status"] == "pushed"
    summary = tfmill.run("data", workdir="work", settings=LINEAR)
    assert {len(of_object) for of_object in splits_by_object(splits_of(summary)).values()} == {1}
    assert "no held-out example is new to both" in making.failed(summary)["baseline"]


@pytest.mark.parametrize("settings", [{"group_by": r"-(\d)\d*\.", "eval_share": 0.5}, {"eval_share": 0.9}, {}])
def test_callbacks_never_watch_the_gates_split(settings):
    class_folders("data", counts=[("", 60)])
    making.converted("data", **settings)
    records = Records.open(Path("out"))
    train, validation = validation_split.split(
        records, tasks.restore(records.description), Train(callbacks=("early_stopping",))
    )
    assert sorted([*train.column("source"), *validation.column("source")]) == sorted(
        records.split("train").column("source")
    )
    assert len(train) >= len(validation) > 0 and set(train.column("class_name")) == set(making.CLASSES)


@pytest.mark.parametrize("root", ["data", "data/span-1"])
def test_the_split_does_not_depend_on_how_the_images_are_stored(root):
    write_shots(range(20), range(3), root)
    splits = making.read(settle_seconds=0)[2]
    assert {len(of_object) for of_object in splits_by_object(splits).values()} == {1}
    assert making.read(image_size=8, channels=1, settle_seconds=0)[2] == splits
    assert making.read(image_size=[16, 48], fit="crop", settle_seconds=0)[2] == splits


def test_the_split_does_not_depend_on_the_bands_or_the_range_that_a_model_uses():
    Path("data/a").mkdir(parents=True)
    Path("data/b").mkdir()
    for subject in range(16):
        for number in range(2):
            colour = shot(photo(subject, 48), 100 * subject + number).astype(np.uint16) * 16
            file = f"data/{'ab'[subject % 2]}/{subject}_{number}.tif"
            tifffile.imwrite(file, np.dstack([colour, colour]), photometric="minisblack", planarconfig="contig")
    splits = making.read()[2]
    assert {len(of_object) for of_object in splits_by_object(splits).values()} == {1}
    assert making.read(bands=[3, 2, 1], value_range=[0, 9000])[2] == splits


def test_near_duplicates_across_an_earlier_split_are_not_joined():
    write_shots(range(20), range(2))
    making.read()
    records = Records.open(Path("out"))
    sides = np.array([1 + source.endswith("_1.png") for source in records.everything.column("source")])
    examples = replace(records.everything, table=moving.with_columns(records.everything.table, fold=np.arange(40) / 40))
    arguments = (examples, np.ones(40, bool), np.zeros(40, int), tasks.restore(records.description).spec)
    assert len(set(grouping.find(*arguments).ids)) == 20
    assert len(set(grouping.find(*arguments, sides).ids)) == 40
