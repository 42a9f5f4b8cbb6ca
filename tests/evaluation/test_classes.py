"""What the gate does as classes come, go and change."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfmill
from tests.making import CLASSES, LINEAR, class_folders, encoded, failed, put, shape, tinted
from tfmill.tasks.classification import class_faults
from tfmill.tasks.metrics import RivalScores


def run(**settings):
    return tfmill.run("data", workdir="work", settings=LINEAR | settings)


@pytest.mark.slow
def test_a_new_class_that_swallows_an_old_one_is_refused(serving):
    random = np.random.default_rng(1)
    for number in range(250):
        put(f"data/{'train' if number % 5 else 'test'}/specks/{number}.png", shape("dots", random))
    summary = run()
    assert summary["status"] == "refused"
    assert "the recall of dots is" in failed(summary)["collapse"] and "for specks" in failed(summary)["collapse"]
    assert not any("no worse" in check["text"] for check in summary["checks"])


@pytest.mark.slow
def test_a_copied_folder_is_refused_and_its_removal_costs_nothing():
    class_folders("data", counts=[("", 40)])
    shutil.copytree("data/dots", "data/dots - Copy")
    assert "40 of the 40 examples of dots - Copy are also in dots" in failed(run())["copied_class"]
    shutil.rmtree("data/dots - Copy")
    summary = run()
    assert (summary["status"], summary["classes"]) == ("pushed", list(CLASSES))


@pytest.mark.slow
def test_a_dropped_class_leaves_the_model_and_the_others_are_still_compared(serving):
    summary = run(**{"data.drop": ["dots", "wasp"]})
    assert (summary["status"], summary["classes"]) == ("pushed", ["bars", "stripes"])
    assert "than version 1's 1.00 on 24 shared examples" in summary["checks"][-1]["text"]
    assert summary["left_out"] == [{"path": "dots/", "files": 52, "reason": "its class is named in data.drop"}]
    assert sum("names wasp, which is no class" in warning for warning in summary["warnings"]) == 1


@pytest.mark.slow
def test_a_renamed_class_keeps_its_id_and_is_still_compared(serving):
    Path("data/train/bars").rename("data/train/columns")
    Path("data/test/bars").rename("data/test/columns")
    assert "data.rename" in failed(run())["lost_classes"]
    summary = run(**{"data.rename.bars": "columns"})
    assert (summary["status"], summary["classes"]) == ("pushed", ["columns", "dots", "stripes"])
    assert "than version 1's 1.00 on 36 shared examples" in summary["checks"][-1]["text"]
    old = tfmill.evaluate("work/serving/1", "data", settings={"data.rename.bars": "columns"})
    assert (old["metrics"]["accuracy"], old["warnings"]) == (1, [])


def test_classes_are_joined_by_one_name_and_a_chain_of_names_is_refused():
    class_folders("data", counts=[("", 5)])
    assert tfmill.convert("data", "out", settings={"data.rename.dots": "bars"})["classes"] == ["bars", "stripes"]
    with pytest.raises(tfmill.InputError, match="gives the name b, which is itself renamed"):
        tfmill.load_recipe("data", settings={"data.rename": {"a": "b", "b": "c"}})


def test_a_value_may_be_given_its_own_name_unless_it_is_dropped_too():
    class_folders("data", counts=[("", 1)])
    assert tfmill.load_recipe("data", settings={"data.rename.7": 7}).data.class_name("7") == "7"
    with pytest.raises(tfmill.InputError, match="gives the name 7"):
        tfmill.load_recipe("data", settings={"data.rename.7": 7, "data.drop": 7})


@pytest.mark.slow
def test_a_class_that_was_never_scored_is_named_beside_the_verdict(serving, cli):
    class_folders("data", ["ring"], [("train", 40)])
    out = cli("run", "data", "--workdir", "work", "--set", "train.model=linear").out.splitlines()
    pushed_line = next(number for number, line in enumerate(out) if line.startswith("Pushed"))
    assert (
        "Caveat    Never scored: ring, of which no example is held out. Add eval examples."
        in out[pushed_line - 2 : pushed_line]
    )


def from_confusion_matrix(*rows):
    """Per-example scores, from how often each class got each prediction."""
    counts = np.array(rows)
    labels, predicted = np.indices(counts.shape)
    return {"label": labels.repeat(counts.ravel()), "predicted": predicted.repeat(counts.ravel())}


@pytest.mark.parametrize(
    ("now", "known", "collapses"),
    [
        ([(8, 22), (0, 300)], "ab", True),
        ([(20, 10), (0, 300)], "ab", False),
        ([(18, 12), (170, 130)], "a", True),
        ([(18, 12), (30, 270)], "a", False),
    ],
    ids=["halved", "a-third-lost", "to-a-twin", "to-a-new-class-that-is-told-apart"],
)
def test_what_counts_as_a_collapse(now, known, collapses):
    before = from_confusion_matrix((30, 0), (0, 300) if "b" in known else (300, 0))
    assert (
        bool(
            list(class_faults.collapses(from_confusion_matrix(*now), RivalScores("version 1", before, known), "ab", 0))
        )
        is collapses
    )


def test_swapped_labels_are_told_from_a_model_that_is_lost():
    assert (
        class_faults.swapped(from_confusion_matrix((1, 9, 0), (8, 1, 1), (9, 0, 1)), "abc")
        == "takes most a for b, most b for a"
    )
    assert class_faults.swapped(from_confusion_matrix((0, 9, 1), (0, 10, 0), (0, 10, 0)), "abc") == ""


def save_again(folder, to, change=lambda image: image):
    for file in list(Path(folder).glob("*.png")):
        put(f"{to}/{file.stem}.jpg", encoded(change(Image.open(file)), "JPEG", quality=95, subsampling=0))


@pytest.mark.slow
def test_a_folder_that_was_saved_again_is_a_copy_unless_the_model_tells_it_apart():
    for thing in range(160):
        put(f"data/{'ab'[thing % 2]}/{thing}.png", tinted(thing))
    save_again("data/a", "data/a as JPEG")
    assert "examples of a as JPEG are also in a. Remove" in failed(run())["copied_class"]
    shutil.rmtree("data/a as JPEG")
    save_again("data/a", "data/dark a", lambda image: image.point(lambda level: level // 3))
    assert run()["status"] == "pushed"


def test_a_misspelt_class_in_the_recipe_and_twins_in_a_table_stop_the_run():
    class_folders("data", counts=[("", 5)])
    with pytest.raises(tfmill.InputError, match=r"data\.drop names dot, .* Did you mean dots"):
        tfmill.convert("data", "out", settings={"data.drop": "dot"})
    Path("data/bars").rename("data/Dots")
    with pytest.raises(tfmill.InputError, match=r"data\.rename\.Dots=dots"):
        tfmill.convert("data", "out")
    assert tfmill.convert("data", "out", settings={"data.rename.Dots": "dots"})["classes"] == ["dots", "stripes"]
