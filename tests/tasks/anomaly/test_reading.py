"""Which data is for anomaly detection, and what its records hold."""

from pathlib import Path

import numpy as np
import pytest

import tfmill
from tests import making_defects
from tests.data.formats.helpers import surveyed
from tests.making import converted, encoded, noise, put, scene, table
from tests.making_defects import parts
from tfmill import InputError
from tfmill.base.questions import Ambiguous
from tfmill.store.records import Records
from tfmill.tasks.anomaly import target


def kinds_by_split(data="data", **settings):
    summary, by_split = converted(data, **settings)
    assert summary["task"] == "anomaly"
    return {split: sorted({record["class_name"] for record in records}) for split, records in by_split.items()}


def test_one_class_in_training_and_others_in_the_test_split_need_no_setting():
    parts("data/train/cap", 6), parts("data/test/cap", 3), parts("data/test/hole", 3, "hole")
    assert kinds_by_split() == {"train": ["good"], "eval": ["good", "hole"]}
    assert "cap is taken for good" in surveyed().plan.labels_from


@pytest.mark.parametrize("settings", [{}, {"task": "anomaly"}])
def test_so_do_tables(settings):
    parts("data/a", 9), parts("data/b", 3, "hole")
    table("train.csv", "image,label", [(f"a/{number}.png", "0") for number in range(6)])
    table("test.csv", "image,label", [(f"{folder}/{at}.png", label) for folder, at, label in ("a60", "a70", "b01")])
    assert kinds_by_split(**settings) == {"train": ["good"], "eval": ["1", "good"]}


def test_a_test_split_without_the_training_class_is_still_a_mistake():
    parts("data/train/cat", 6), parts("data/test/dog", 3)
    with pytest.raises(InputError, match="dog is not in the training split"):
        surveyed()


@pytest.mark.parametrize("folder", ["data", "data/good", "data/images", "data/line-4"])
def test_a_bare_folder_is_all_good(folder):
    parts(folder, 30)
    assert kinds_by_split(task="anomaly") == {"train": ["good"], "eval": ["good"]}


@pytest.mark.parametrize("split", ["", "train/"])
def test_a_known_defect_is_never_trained_on(split):
    parts(f"data/{split}OK", 30), parts(f"data/{split}hole", 10, "hole")
    if split:
        parts("data/test/OK", 5)
    assert kinds_by_split(task="anomaly") == {"train": ["good"], "eval": ["good", "hole"]}


def test_folders_that_do_not_say_which_is_good_are_asked_about():
    parts("data/monday", 20), parts("data/tuesday", 20)
    with pytest.raises(Ambiguous, match="Which of monday, tuesday") as question:
        surveyed(task="anomaly")
    assert [reading.settings for reading in question.value.readings][:2] == [
        {"data.format": "good"},
        {"data.rename.monday": "good"},
    ]
    assert kinds_by_split(format="good")["eval"] == ["good"]
    summary, _ = converted("data", "renamed", task="anomaly", rename={"monday": "good"})
    assert (summary["classes"], summary["warnings"]) == (["good", "tuesday"], [])


def test_under_a_fixed_camera_only_a_copy_is_a_leak():
    def bottle(seed):
        pixels = scene(0, (128, 128)) // 2 + 60
        top, left = np.random.default_rng(seed).integers(8, 110, 2)
        pixels[top : top + 8, left : left + 8] += 60
        return pixels

    for seed in range(8):
        put(f"data/{'train' if seed < 4 else 'test'}/good/{seed}.png", bottle(seed))
    put("data/test/dent/same.png", bottle(1) + np.uint8(1))
    put("data/test/good/copy.jpg", encoded(np.uint8(bottle(0) * 0.9), "JPEG", quality=70))
    leaks = tfmill.check("data", settings={"health.labels": False})["leaks"]
    assert [leak["eval"] for leak in leaks] == ["test/good/copy.jpg"]


def test_a_later_span_may_bring_the_first_defects_and_masks():
    parts("data/span-1/train/good", 6), parts("data/span-1/test/good", 3)
    making_defects.inspected("data/span-2", good=4)
    assert kinds_by_split(task="anomaly", settle_seconds=0) == {"train": ["good"], "eval": ["glare", "good", "hole"]}


def test_too_few_good_images_are_refused():
    parts("data/train/good", 1), parts("data/test/good", 3), parts("data/test/hole", 3, "hole")
    with pytest.raises(InputError, match="needs 3 different good images"):
        tfmill.run("data", workdir="work", settings=making_defects.QUICK)
    assert not tfmill.check("data", settings=making_defects.QUICK)["suspect_labels"]


@pytest.mark.parametrize("defects", [0, 10])
def test_of_few_parts_under_a_fixed_camera_enough_are_held_out_and_none_is_warned_of(defects):
    for seed in range(24 + defects):
        put(
            f"data/{'good' if seed < 24 else 'dent'}/{seed}.png",
            scene(0, (64, 64)) // 2 + noise(seed, (64, 64, 3)) // 64,
        )
    summary, by_split = converted("data", task="anomaly")
    assert [record["class_name"] for record in by_split["eval"]].count("good") in (8, 9)
    assert summary["warnings"] == []


def test_a_held_out_split_that_could_prove_nothing_is_refused_before_training():
    parts("data/train/good", 9), parts("data/test/good", 2), parts("data/test/hole", 6, "hole")
    with pytest.raises(InputError, match="2 good images and 6 defects, on which no model"):
        tfmill.run("data", workdir="work", settings=making_defects.QUICK)


def square(level, background=0):
    mask = np.full((64, 64, *np.shape(level)), background, np.uint8)
    mask[8:24, 16:32] = level
    return mask


@pytest.mark.parametrize(
    "mask", [square(255), square(1), square(255, 40), square((128, 0, 0)), encoded(square(255), "JPEG", quality=70)]
)
def test_a_mask_marks_the_same_pixels_however_it_was_saved(mask):
    data = making_defects.inspected(good=4)
    put(data / "ground_truth/hole/0_mask.png", mask)
    (data / "ground_truth/hole/1_mask.png").unlink()
    converted(data)
    examples = Records.open(Path("out")).everything
    masks = dict(zip(examples.column("source"), map(target.defect_mask, examples.read()), strict=True))
    assert np.array_equal(masks["test/hole/0.png"], square(1))
    assert masks["test/hole/1.png"] is masks["test/good/0.png"] is None


@pytest.mark.parametrize(
    ("size", "stored"),
    [
        ((450, 450), (448, 448)),
        ((3000, 3000), (512, 512)),
        ((64, 64), (128, 128)),
        ((1260, 500), (816, 320)),
        ((256, 4096), (256, 4096)),  # a long, thin part keeps its width, in tiles
    ],
)
def test_the_stored_size(size, stored):
    assert target.stored_size(list(size)) == stored
