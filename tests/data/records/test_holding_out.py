import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfmill
from tests import making
from tests.making import LINEAR, class_folders, encoded, photo, put, shot
from tfmill import tasks
from tfmill.config.settings import Train
from tfmill.store.records import Records
from tfmill.training import job


def things(numbers, shots=range(4), root="data"):
    for thing in numbers:
        for number in shots:
            put(f"{root}/{'ab'[thing % 2]}/{thing}_{number}.png", shot(photo(thing, 48), 100 * thing + number))


def by_thing(sides):
    found = {}
    for source, side in sides.items():
        found.setdefault(Path(source).name.partition("_")[0], set()).add(side)
    return found


def sides_of(summary):
    everything = Records.open(Path(summary["steps"]["ExampleGen"]["folder"])).everything
    return dict(zip(everything.column("source"), everything.column("split"), strict=True))


@pytest.mark.parametrize("shots", [4, 14])
def test_shots_of_one_thing_stay_on_one_side_with_no_setting(shots):
    things(range(30), range(shots))
    summary, labels, sides = making.read()
    assert (
        len(labels) == 30 * shots == sum(len(batch[1]) for s in ("train", "eval") for batch in tfmill.dataset("out", s))
    )
    assert {len(own) for own in by_thing(sides).values()} == {1}
    assert 2 * shots <= summary["examples"]["eval"] <= 12 * shots
    records = Records.open(Path("out"))
    assert sorted(map(str, Path("out").glob("*/*.tfrecord"))) == sorted(records.everything.shards)
    assert all(map(bytes.__contains__, records.everything.read(), map(str.encode, records.everything.column("source"))))


def test_the_search_can_be_switched_off():
    things(range(30))
    tfmill.convert("data", "out", settings={"health.near_copies": False})
    sides = {one["source"]: split for split, own in making.records("out").items() for one in own}
    assert sum(len(own) == 2 for own in by_thing(sides).values()) > 10


def test_shots_stay_together_across_spans_and_follow_a_spans_own_split():
    things(range(20), [0], "data/span-1/train")
    things(range(20, 30), [0], "data/span-1/test")
    things(range(40), [1], "data/span-2")
    things(range(40), [2], "data/span-3")
    sides = by_thing(making.read(settle_seconds=0)[2])
    assert [sides[str(thing)] for thing in range(30)] == [{"train"}] * 20 + [{"eval"}] * 10
    assert {len(own) for own in sides.values()} == {1}


def test_a_class_of_few_things_keeps_both_sides():
    things(range(4), range(10))
    _, labels, sides = making.read()
    assert {(labels[source], side) for source, side in sides.items()} == {
        (a, b) for a in "ab" for b in ("train", "eval")
    }


def test_pictures_that_all_look_the_same_are_still_split_and_the_warning_says_so():
    for number in range(80):
        put(f"data/{number % 2}/{number}.png", photo(number % 2) // 2 + making.noise(number, (32, 32, 3)) // 64)
    summary, _, _ = making.read()
    assert 5 < summary["examples"]["eval"] < 30
    assert "80 images are so alike that they cannot be kept on one side" in summary["warnings"][-1]


@pytest.mark.slow
def test_examples_keep_their_side_as_shots_arrive_and_files_are_saved_again():
    for thing in range(120):
        pixels = making.tinted(thing, 48)
        for number in range(3):
            put(f"{'later' if number else 'data'}/{'ab'[thing % 2]}/{thing}_{number}.png", shot(pixels, thing + number))
    first = tfmill.run("data", workdir="work", settings=LINEAR)
    assert first["status"] == "pushed"
    shutil.copytree("later", "data", dirs_exist_ok=True)
    for file in Path("data").glob("*/*_0.png"):
        put(file.with_suffix(".jpg"), encoded(Image.open(file), "JPEG", quality=80))
        file.unlink()
    second = tfmill.run("data", workdir="work", settings=LINEAR)
    assert by_thing(sides_of(second)) == by_thing(sides_of(first))
    assert (second["status"], second["examples"]["eval"]) == ("pushed", 3 * first["examples"]["eval"])


@pytest.mark.slow
def test_a_model_that_trained_on_a_shot_of_everything_is_not_scored_on_the_other_shots():
    for thing in range(60):
        pixels = photo(thing) // 2 + np.array([120, 0, 0] if thing % 2 else [0, 0, 120], np.uint8)
        for number in range(6):
            put(f"data/{thing % 2}/{thing}_{number}.png", shot(pixels, 6 * thing + number))
    assert tfmill.run("data", workdir="work", settings=LINEAR | {"health.near_copies": False})["status"] == "pushed"
    summary = tfmill.run("data", workdir="work", settings=LINEAR)
    assert {len(own) for own in by_thing(sides_of(summary)).values()} == {1}
    assert "no held-out example is new to both" in making.failed(summary)["baseline"]


@pytest.mark.parametrize("settings", [{"group_by": r"-(\d)\d*\.", "eval_share": 0.5}, {"eval_share": 0.9}, {}])
def test_callbacks_never_watch_the_gates_split(settings):
    class_folders("data", counts=[("", 60)])
    making.converted("data", **settings)
    records = Records.open(Path("out"))
    train, validation = job.divide(records, *tasks.restore(records.description), Train(callbacks=("early_stopping",)))
    assert sorted([*train.column("source"), *validation.column("source")]) == sorted(
        records.split("train").column("source")
    )
    assert len(train) >= len(validation) > 0 and set(train.column("class_name")) == set(making.CLASSES)
