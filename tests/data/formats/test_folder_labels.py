"""Folders that are no classes."""

import pytest

from tests import making
from tests.making import photos, put
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import splits


@pytest.mark.parametrize(
    "names",
    [
        "an4_clstk an4test_clstk",
        "trainmic testmic",
        "data data_val data_test",
        "train_mic eval_far",
        "test-clean test-other",
    ],
)
def test_folders_that_differ_by_a_word_for_a_split_may_be_splits(names):
    assert splits.may_all_be_splits(names.split())


@pytest.mark.parametrize(
    "names",
    ["car train", "valid invalid", "freight_train toy_train", "tube test_tube flask", "1 2", "cam1 cam2", "oval round"],
)
def test_other_folders_are_classes(names):
    assert not splits.may_all_be_splits(names.split())


def test_folders_that_may_be_splits_are_asked_about_and_each_answer_works():
    photos(f"{top}/{'ab'[at % 2]}/{top}{at}.png" for top in ("mic4", "mic4test") for at in range(6))
    with pytest.raises(Ambiguous, match="may be splits") as asked:
        making.read()
    as_classes, as_splits = (
        making.read(**{key.removeprefix("data."): value for key, value in reading.settings.items()})
        for reading in asked.value.readings
    )
    assert as_classes[0]["classes"] == ["mic4", "mic4test"]
    assert as_splits[0]["classes"] == ["a", "b"]
    assert {source.partition("/")[0] for source, split in as_splits[2].items() if split == "eval"} == {"mic4test"}


def test_background_noise_is_a_class_only_on_request():
    for at, folder in enumerate(["yes", "no", "_background_noise_"] * 3):
        put(f"data/{folder}/{at}.wav", making.sound(making.spoken("a<z", seed=at)))
    summary = making.read()[0]
    assert summary["classes"] == ["no", "yes"]
    assert making.left_out(summary) == {"_background_noise_/": 3}
    assert making.read(rename={"_background_noise_": "noise"})[0]["classes"] == ["no", "noise", "yes"]
