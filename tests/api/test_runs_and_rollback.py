import json
import shutil
from pathlib import Path

import pytest

import tfmill
from tests import making
from tests.making import put, snapshot
from tfmill import InputError

LINEAR = {"train.model": "linear", "gate.tolerance": 1}


@pytest.mark.slow
def test_a_run_without_a_push_leaves_serving_alone_and_can_be_compared_and_then_pushed(rerun, cli):
    rerun(name="base")
    before = snapshot("work/serving")
    trial = rerun(LINEAR, push=False, name="trial")
    assert (trial["status"], trial["model"]) == ("passed", None)
    assert snapshot("work/serving") == before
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
    assert final["status"] == "pushed"
    assert "Trainer" in making.cached(final)


def test_a_rollback_is_the_next_version_stays_and_is_the_new_baseline(rerun, cli):
    first = rerun()
    rerun(LINEAR)
    assert cli("rollback", "work", "--json").json["restored"] == 1
    assert cli("runs", "work").out.split()[-3:] == ["rolled", "back", "3"]
    assert (making.weights("work/serving/3") == making.weights("work/serving/1")).all()
    again = rerun(LINEAR)
    assert (again["status"], Path(again["model"]).name, again["metrics"]) == ("unchanged", "3", first["metrics"])
    with pytest.raises(InputError, match="no earlier version to go back to"):
        tfmill.rollback("work")
    assert "version 3's" in rerun(LINEAR | {"train.seed": 1})["checks"][1]["text"]


def test_a_rollback_keeps_what_others_added_to_a_card(serving):
    shutil.copytree("work/serving/1", "work/serving/2")
    put("work/serving/2/assets.extra/model_card.json", json.dumps(making.card("work/serving/2") | {"key": "other"}))
    card = making.card("work/serving/1") | {"owner": "qa"}
    put("work/serving/1/assets.extra/model_card.json", json.dumps(card))
    new = making.card(tfmill.rollback("work")["model"])
    assert new == card | {key: new[key] for key in ("pushed", "restores", "rolled_back_from", "seal")}
    assert new["seal"]["hashes"] == card["seal"]["hashes"]
