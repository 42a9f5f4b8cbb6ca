"""Held-out examples that repeat others count for no model."""

import shutil
from pathlib import Path

import pytest

import tfmill
from tests.making import LINEAR, failed, photo, put, shot, tinted


def run(**settings):
    return tfmill.run("data", workdir="work", settings=LINEAR | settings)


@pytest.mark.slow
def test_a_model_is_refused_if_every_held_out_example_is_a_leak():
    for thing in range(30):
        put(f"data/train/{thing % 2}/{thing}.png", tinted(thing))
        put(f"data/test/{thing % 2}/{thing}.png", shot(tinted(thing), thing))
    summary = run()
    assert (summary["metrics"], summary["with_leaks"]["accuracy"], summary["status"]) == ({}, 1, "refused")
    assert "Not counted: 30 held-out examples" in Path(summary["report"]).read_text()
    assert "every held-out example repeats a training example" in failed(summary)["trivial"]


@pytest.mark.slow
def test_removing_the_originals_of_leaks_does_not_hand_the_serving_model_an_advantage():
    for thing in range(100):
        put(f"data/{'train' if thing < 70 else 'test'}/{thing % 2}/{thing}.png", tinted(thing))
    for thing in range(100, 120):  # nothing but memory gives their class
        put(f"data/train/{thing % 2}/odd{thing}.png", photo(thing))
        put(f"data/test/{thing % 2}/odd{thing}.png", shot(photo(thing), thing))
    assert run()["without_leaks"]["scored_examples"] == 30
    for file in list(Path("data/train").glob("*/odd*")):
        file.unlink()
    summary = run()
    assert summary["status"] == "pushed"
    assert "than version 1's 1.00 on 30 shared examples" in summary["checks"][-1]["text"]


def test_evaluate_counts_no_training_example_unless_it_is_asked_for_their_score(pushed):
    shutil.copytree(pushed.data, "data")
    for file in sorted(Path("data/train/dots").iterdir())[:10]:
        shutil.copy(file, f"data/test/bars/again-{file.name}")
    shutil.copytree(pushed.summary["model"], "elsewhere")
    for model in (pushed.workdir, "elsewhere"):
        scores = tfmill.evaluate(model, "data")
        assert (scores["examples"], scores["metrics"]) == (36, pytest.approx(pushed.summary["metrics"]))
    assert tfmill.evaluate(pushed.workdir, "data", split="train")["examples"] == 120
    with pytest.raises(tfmill.InputError, match="--split train"):
        tfmill.evaluate(pushed.workdir, pushed.data / "train")
