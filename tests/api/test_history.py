import json
import shutil
from pathlib import Path

import pytest

import tfmill
from tests import making
from tests.making import class_folders, put, snapshot
from tfmill import InputError

LINEAR = {"train.model": "linear", "gate.tolerance": 1}


@pytest.mark.slow
def test_an_experiment_touches_nothing_and_can_be_compared_and_then_pushed(rerun, cli):
    rerun(name="base")
    before = snapshot("work/serving")
    trial = rerun(LINEAR, push=False, name="trial")
    assert (trial["status"], trial["model"], snapshot("work/serving")) == ("passed", None, before)
    listed = cli("runs", "--workdir", "work", "--json").json
    assert [(run["name"], run["status"], run["version"]) for run in listed] == [
        ("base", "pushed", 1),
        ("trial", "passed", None),
    ]
    assert "trial" in cli("runs", "--workdir", "work").out
    compared = cli("runs", "base", "2", "--workdir", "work", "--json").json
    assert compared["settings"] == {"train.model": [None, "linear"], "gate.tolerance": [None, 1]}
    assert compared["metrics"]["accuracy"][1] == trial["metrics"]["accuracy"]
    final = rerun(LINEAR)
    assert (final["status"], "Trainer" in making.cached(final)) == ("pushed", True)


def test_a_rollback_is_the_next_version_stays_and_is_the_new_baseline(rerun, cli):
    first, _ = rerun(), rerun(LINEAR)
    assert cli("rollback", "work", "--json").json["restored"] == 1
    assert cli("runs", "work").out.split()[-3:] == ["rolled", "back", "3"]
    assert (making.weights("work/serving/3") == making.weights("work/serving/1")).all()
    again = rerun(LINEAR)
    assert (again["status"], Path(again["model"]).name, again["metrics"]) == ("unchanged", "3", first["metrics"])
    with pytest.raises(InputError, match="no earlier version to go back to"):
        tfmill.rollback("work")
    assert "version 3's" in rerun(LINEAR | {"train.seed": 1})["checks"][1]["text"]


def test_the_card_says_where_a_version_came_from(pushed):
    card = making.card(pushed.summary["model"])
    assert (card["format"], card["data"]["fingerprint"]) == (1, pushed.summary["fingerprint"])
    assert (card["recipe"]["train.epochs"], card["metrics"]) == (3, pushed.summary["metrics"])
    assert sorted(card["signatures"]) == ["bulk_inferrer", "examples", "serving_default", "tensor"]
    assert card["libraries"]["tensorflow"].startswith("2.21")


def test_evaluate_scores_any_data_by_class_name(pushed, cli):
    assert cli("evaluate", pushed.workdir, pushed.data, "--json").json["metrics"] == pushed.summary["metrics"]
    other = class_folders("other", ["stripes", "ring"], [("", 10)], seed=3, size=(36, 24), noise=5)
    result = tfmill.evaluate(pushed.summary["model"], other)
    assert (result["split"], result["details"]["recall.stripes"], result["metrics"]["accuracy"]) == ("all", 1, 0.5)
    assert tfmill.evaluate(pushed.workdir, other / "stripes")["metrics"]["accuracy"] == 1
    assert "does not know ring" in result["warnings"][0]
    assert "trained on 120 of these 120" in tfmill.evaluate(pushed.workdir, pushed.data, split="train")["warnings"][0]


def test_a_format_from_the_future_asks_for_an_upgrade(pushed):
    shutil.copytree(pushed.summary["model"], "1")
    put("1/assets.extra/model_card.json", '{"format": 2}')
    with pytest.raises(InputError, match="Upgrade tfmill"):
        tfmill.predict("1", [put("a.png", making.noise(0))])


def test_a_damaged_card_is_named_with_its_fault(pushed):
    shutil.copytree(pushed.summary["model"], "1")
    put("1/assets.extra/model_card.json", json.dumps(making.card("1") | {"classes": 5}))
    with pytest.raises(InputError, match=r"model_card.json is damaged \(classes"):
        tfmill.predict("1", [put("a.png", making.noise(0))])


def test_a_rollback_keeps_what_others_added_to_a_card(rerun):
    rerun(), rerun(LINEAR)
    put(
        "work/serving/1/assets.extra/model_card.json",
        json.dumps(card := making.card("work/serving/1") | {"owner": "qa"}),
    )
    new = making.card(tfmill.rollback("work")["model"])
    assert new == card | {key: new[key] for key in ("pushed", "restores", "rolled_back_from", "seal")}
    assert new["seal"]["hashes"] == card["seal"]["hashes"]
