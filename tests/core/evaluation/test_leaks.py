"""Held-out examples that repeat others count for no model."""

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
    assert (summary["metrics"]["accuracy"], summary["status"]) == (1, "refused")
    assert "every held-out example repeats a training example" in failed(summary)["trivial"]


@pytest.mark.slow
def test_many_shots_of_a_few_things_do_not_prove_a_model():
    for thing in range(20):
        for number in range(8):
            put(f"data/{thing % 2}/{thing}-{number}.png", shot(tinted(thing, 48), 10 * thing + number))
    summary = run()
    assert summary["metrics"]["accuracy"] == 1 and summary["scored_examples"] >= 16
    assert f"on {summary['scored_examples'] // 8} examples: too few to tell" in failed(summary)["trivial"]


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
