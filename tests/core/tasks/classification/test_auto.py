"""What `auto` chooses, and what it does without a hub."""

import json
import shutil
import time
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest

import tfmill
from tests import making
from tests.core.tasks.classification import tiny
from tests.making import put
from tests.pipelines.hooks import trickling
from tfmill import InputError
from tfmill.core.recipe.settings import Train
from tfmill.core.store import versions
from tfmill.core.store.results import View, Weights
from tfmill.core.tasks.classification.layout import Classes
from tfmill.core.tasks.models import auto, backbones, features, hub, suiting

REVISION = hub.PINNED[suiting.BACKBONE]


def layout(side, classes=2):
    return Classes(tuple(map(str, range(classes))), (side, side, 3), "stretch")


@pytest.fixture
def cached(monkeypatch, tmp_path):
    """The hub's cache holds a tiny model under the default's name."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return tiny.dinov2(tmp_path / "hub/models--facebook--dinov2-small/snapshots" / REVISION)


@pytest.mark.parametrize(
    ("side", "classes", "examples", "model"),
    [
        (224, 2, 245, suiting.BACKBONE),
        (32, 10, 1000, suiting.BACKBONE),
        (224, 2, 100_000, suiting.BACKBONE),
        (32, 10, 50_000, "fast"),
        (32, 100, 50_000, "fast"),
        (28, 10, 1000, "fast"),
    ],
)
def test_little_data_and_large_pictures_get_a_backbone(side, classes, examples, model):
    for settings in (Train(), Train(model="Auto")):
        choice = auto.choose(layout(side, classes), examples, settings, None)
        assert (choice.model, bool(choice.reason), choice.may_fall_back) == (model, True, model != "fast")


def test_a_work_folder_keeps_its_kind_of_model_until_the_recipe_names_another(pushed):
    def choice(examples=100, settings=None, **card):
        version = versions.locate(pushed.workdir)
        card = version.card.but(layout=layout(32).stored(), **card)
        return auto.choose(
            layout(32), examples, settings or Train(preset="quick"), versions.Version(version.folder, card)
        )

    assert (choice().model, suiting.BACKBONE in choice().reason) == ("fast", True)
    assert choice(settings=Train(model=suiting.BACKBONE)).weights.revision == REVISION
    assert choice(recipe={"train.model": "hf://timm/resnet18.a1_in1k"}).model == "hf://timm/resnet18.a1_in1k"
    served = {"backbone": Weights(name="hf://a/b", revision="1", licence=None), "view": View(size=(7, 7), spots=True)}
    kept = choice(10**6, **served)
    assert (kept.weights, kept.view, kept.may_fall_back) == (*served.values(), False)
    assert choice(settings=Train(preset="best"), **served).view is None
    assert choice(settings=Train(model="hf://a/b@2"), **served).weights.revision == "2"
    assert choice(settings=Train(model="fast"), **served).weights is None


def test_a_model_from_scratch_is_told_what_little_data_needs():
    assert suiting.BACKBONE in suiting.notes_from_scratch(layout(32), 100)[0]
    assert "more pictures" in suiting.notes_from_scratch(layout(28), 100)[0]
    assert suiting.notes_from_scratch(layout(32), 50_000) == []


def test_a_hub_that_never_answers_is_given_up_on(monkeypatch):
    monkeypatch.setattr(hub, "SECONDS", 0.5)
    with trickling(b"HTTP/1.1 200 OK\r\nSlow: ") as address:
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *names, revision: address)
        started = time.monotonic()
        choice = auto.fetch(auto.choose(layout(224), 100, Train(), None))
        assert time.monotonic() - started < 5
    assert (choice.model, "no answer within 0.5 seconds" in choice.caveat) == ("fast", True)


@pytest.mark.parametrize(
    "config",
    [{"model_type": "resnet"}, {"architecture": "convnext_tiny"}, tiny.CONFIG | {"use_swiglu_ffn": True}, {}],
    ids=["transformers' ResNet", "ConvNeXt", "giant", "none"],
)
def test_another_family_is_refused_with_those_that_work(config):
    with pytest.raises(InputError, match=r"(?s)kind of model that tfmill cannot load.*These work: DINOv2"):
        backbones.load(put("model/config.json", json.dumps(config)).parent.resolve())


@pytest.mark.parametrize(
    ("name", "hint"), [("https://huggingface.co/a/b", "Write hf://a/b."), ("a/b", "written as hf://OWNER/NAME")]
)
def test_a_hub_model_without_its_scheme_is_told_at_once_how_to_write_it(cli, name, hint):
    result = cli("run", tiny.tints("data"), "--set", f"train.model={name}")
    assert (result.status, hint in result.err, "ExampleGen" in result.err) == (2, True, False)


@pytest.mark.parametrize(("name", "cause"), [("hf://a/b", "Cannot load the pretrained"), ("a/b", "No such folder")])
def test_check_goes_on_without_the_model_that_a_recipe_names(name, cause):
    health = tfmill.check(tiny.tints("data"), settings={"train.model": name})
    assert (health["stops"], cause in health["label_note"]) == ([], True)


def test_only_a_model_that_may_use_them_gets_large_pictures():
    making.photos([f"{name}/{at}.jpg" for name in "ab" for at in range(10)], size=(300, 600))
    sizes = []
    for model in ("auto", "fast"):
        tfmill.cli.main(["init", "data", "--force", "--set", f"train.model={model}"])
        sizes.append(tfmill.load_recipe("data.toml").data.image_size)
    assert sizes == [(256, 512), (112, 224)]
    assert making.converted("data")[1]["train"][0]["pixels"].shape == (112, 224, 3)


def test_check_ranks_flipped_training_labels_first(cached, cli):
    tiny.tints("data")
    for number in range(3):
        shutil.move(f"data/train/red/{number}.png", f"data/train/green/was-red-{number}.png")
    suspects = tfmill.check("data")["suspect_labels"]
    expected = [{"path": f"train/green/was-red-{at}.png", "label": "green", "suggested": "red"} for at in range(3)]
    assert sorted(suspects[:3], key=lambda one: one["path"]) == expected
    assert tfmill.check("data", settings={"health.labels": False})["suspect_labels"] == []
    assert not Path("tfmill-work").exists()


@pytest.mark.slow
def test_without_a_hub_fast_is_trained_and_the_verdict_says_so(cli, request):
    flags = (tiny.tints("data"), "--workdir", "work", *making.FAST_FLAGS)
    for _ in "12":  # the second is no short cut, as the hub may be back
        result = cli("run", *flags, "--no-push")
        assert f"Caveat    {suiting.BACKBONE} could not be fetched" in result.out
        assert "could not be fetched" in result.err.partition("Auto ")[2].partition("Model ")[0]
    assert cli("run", *flags, "--json").json["trained"]["model"].startswith("fast")
    request.getfixturevalue("cached")
    again = cli("run", *flags, "--json").json
    assert (again["status"], "keeps its kind of model" in again["trained"]["reason"]) == ("unchanged", True)


@pytest.mark.slow
def test_the_next_run_pays_only_for_new_pictures_and_never_falls_back(cached, monkeypatch):
    looked, real = [], features.parse
    monkeypatch.setattr(features, "parse", lambda records, layout: looked.extend(records) or real(records, layout))
    first = tfmill.run(tiny.tints("data"), workdir="work", settings={"export.formats": "tflite,tflite-int8,tfjs"})
    card = making.card(first["model"])
    assert first["trained"]["tuned"]["weights_only"] is True
    assert card["backbone"] == {"name": suiting.BACKBONE, "revision": REVISION, "licence": "mit"}
    assert (first["metrics"]["accuracy"], len(looked), first["exports"]["tfjs"]["agreement"]) == (1, 60, 1)
    full, lite = (
        tfmill.predict(model, "data/test/red/0.png")[0]
        for model in ("work", f"{first['model']}/assets.extra/model.tflite")
    )
    assert (lite["probability"], full["unsure"]) == (pytest.approx(full["probability"], abs=1e-4), False)
    assert tfmill.predict("work", put("blue.png", tiny.tinted(0, 2)))[0]["unsure"] is True

    shutil.move("data/train/red/0.png", "data/train/green/moved.png")
    second = tfmill.run(tiny.tints("data", [("train", 2)], start=30), workdir="work")
    assert (second["status"], len(looked)) == ("pushed", 64)
    assert "train/green/moved.png" in Path(second["report"]).read_text().partition("Suspect training labels")[2]
    next(Path("work/.features").glob("*/*.npz")).write_bytes(b"damaged")
    assert np.isclose(tfmill.run("data", workdir="work", settings={"train.seed": 1})["metrics"]["accuracy"], 1)

    shutil.rmtree(cached)
    assert tfmill.run("data", workdir="work", settings={"train.seed": 1}, push=False)["status"] == "passed"
    with pytest.raises(InputError, match="Cannot load the pretrained model"):
        tfmill.run("data", workdir="work", settings={"train.seed": 2})
