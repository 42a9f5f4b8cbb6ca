import json
import shutil

import pytest

import tfmill
from tests import making
from tests.making import put
from tfmill import InputError


def test_the_card_says_where_a_version_came_from(pushed):
    card = making.card(pushed.summary["model"])
    assert (card["format"], card["data"]["fingerprint"]) == (1, pushed.summary["fingerprint"])
    assert (card["recipe"]["train.epochs"], card["metrics"]) == (3, pushed.summary["metrics"])
    assert sorted(card["signatures"]) == ["bulk_inferrer", "examples", "serving_default", "tensor"]
    assert card["libraries"]["tensorflow"].startswith("2.21")


def test_a_card_in_a_newer_format_asks_for_an_upgrade(pushed):
    shutil.copytree(pushed.summary["model"], "1")
    put("1/assets.extra/model_card.json", '{"format": 2}')
    with pytest.raises(InputError, match="Upgrade tfmill"):
        tfmill.predict("1", [put("a.png", making.noise(0))])


def test_a_damaged_card_is_named_with_its_fault(pushed):
    shutil.copytree(pushed.summary["model"], "1")
    put("1/assets.extra/model_card.json", json.dumps(making.card("1") | {"classes": 5}))
    with pytest.raises(InputError, match=r"model_card.json is damaged \(classes"):
        tfmill.predict("1", [put("a.png", making.noise(0))])
