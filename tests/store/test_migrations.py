"""The upgrade of each stored format, in the cases that the archives of test_old_releases.py do not hold."""

import functools
import json
from pathlib import Path

import pytest

from tests import making
from tfmill.store.migrations import documents

IMAGE_LAYOUT = {"classes": ["a", "b"], "shape": [8, 8, 3], "fit": "stretch"}
UPGRADES_WITH_A_LAYOUT = [
    documents.upgrade_dataset,
    documents.upgrade_model_info,
    documents.upgrade_model_card,
    functools.partial(documents.upgrade_step_result, "ExampleGen"),
    functools.partial(documents.upgrade_step_result, "Trainer"),
]


@pytest.mark.parametrize("upgrade", UPGRADES_WITH_A_LAYOUT)
def test_an_old_layout_of_images_uses_all_16_bits_and_unknown_keys_survive(upgrade):
    old = {"task": "classification", "layout": IMAGE_LAYOUT, "unknown": 1}
    upgraded = upgrade(old)
    assert upgraded["layout"] == IMAGE_LAYOUT | {"bits": 16}
    assert upgraded["unknown"] == 1
    assert "bits" not in old["layout"]


@pytest.mark.parametrize(
    ("task", "layout"),
    [
        ("classification", IMAGE_LAYOUT | {"bits": 12}),
        ("classification", {"input": "sound", "rate": 8000}),
        ("transcription", {"rate": 8000}),
        ("a plug-in's task", IMAGE_LAYOUT),
        ("classification", "damaged"),
    ],
)
def test_other_layouts_stay_as_they_are(task, layout):
    assert documents.upgrade_model_info({"task": task, "layout": layout})["layout"] == layout


@pytest.mark.parametrize(
    ("model", "is_pretrained"),
    [("hf://timm/resnet18.a1_in1k", True), ("/models/net", True), ("/code/net.py:build", False), ("fast", False)],
)
def test_a_card_of_the_first_release_gets_its_backbone_from_its_recipe(model, is_pretrained):
    backbone = documents.upgrade_model_card({"recipe": {"train.model": model}})["backbone"]
    assert backbone == ({"name": model, "revision": None, "licence": None} if is_pretrained else None)


def test_a_card_that_states_it_has_no_backbone_is_believed():
    card = {"recipe": {"train.model": "hf://timm/resnet18.a1_in1k"}, "backbone": None}  # a search chose another model
    assert documents.upgrade_model_card(card)["backbone"] is None


def test_a_card_whose_metrics_count_leaked_examples_gets_the_true_ones():
    true_scores = {"metrics": {"accuracy": 0.5}, "intervals": {"accuracy": [0.3, 0.7]}, "scored_examples": 20}
    old = {"metrics": {"accuracy": 0.75}, "intervals": {}, "scored_examples": 40, "without_leaks": true_scores}
    card = documents.upgrade_model_card(old)
    assert {key: card[key] for key in true_scores} == true_scores
    assert card["with_leaks"] == {"accuracy": 0.75}
    assert documents.upgrade_model_card(card) == card


def test_what_is_written_today_needs_no_upgrade(pushed):
    def read(file):
        return json.loads(Path(file).read_text())

    steps = {name: Path(step["folder"]) for name, step in pushed.summary["steps"].items()}
    card = making.card(pushed.summary["model"])
    dataset = read(steps["ExampleGen"] / "dataset.json")
    assert documents.upgrade_model_card(card) == card
    assert documents.upgrade_dataset(dataset) == dataset
    assert documents.upgrade_summary(pushed.summary) == pushed.summary
    for step in steps.keys() - {"Pusher", "Report"}:  # which keep no output
        result = read(steps[step] / "step.json")["info"]
        assert documents.upgrade_step_result(step, result) == result
