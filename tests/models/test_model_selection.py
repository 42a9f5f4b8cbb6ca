"""What `auto` chooses, and what it does without a hub."""

import hashlib
import json
import shutil
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
from sklearn.datasets import load_digits

import tfmill
from tests import making
from tests.estimators import classifier_spec
from tests.making import put
from tests.pipelines.hooks import trickling
from tests.serving.server.hosting import hosted
from tests.tasks.classification import tiny
from tfmill import InputError
from tfmill.config.settings import Train
from tfmill.evaluation import engine_session
from tfmill.models import linear_head, model_selection
from tfmill.models.backbones import hub, loading, optional
from tfmill.models.engine.on_openvino import OpenVinoEngine
from tfmill.models.extraction import Method
from tfmill.models.probe_labels import ClassLabels
from tfmill.store import versions
from tfmill.store.results import BackboneView, Selection, Weights
from tfmill.tasks.classification import label_issues
from tfmill.tasks.classification.model import ClassificationModel

BACKBONE = model_selection.DEFAULT_BACKBONES["image"]
LARGER = "hf://facebook/dinov2-base"
REVISION = hub.PINNED[BACKBONE]


def spec(side, classes=2):
    return classifier_spec((side, side, 3), map(str, range(classes)))


def resolve(spec, examples, settings, served):
    return ClassificationModel(spec).resolve(examples, settings, served)


@pytest.fixture
def cached(monkeypatch, tmp_path):
    """The hub's cache holds a tiny model under the default's name."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return tiny.dinov2(tmp_path / "hub/models--facebook--dinov2-small/snapshots" / REVISION)


@pytest.mark.parametrize(
    ("side", "classes", "examples", "model"),
    [
        (224, 2, 245, BACKBONE),
        (32, 10, 1000, BACKBONE),
        (224, 2, 100_000, BACKBONE),
        (32, 10, 50_000, "fast"),
        (32, 100, 50_000, "fast"),
        (28, 10, 1000, "fast"),
    ],
)
def test_little_data_and_large_images_get_a_backbone(side, classes, examples, model):
    for settings in (Train(), Train(model="Auto")):
        choice = resolve(spec(side, classes), examples, settings, None)
        assert (choice.model, bool(choice.reason)) == (model, True)


@pytest.mark.parametrize(
    ("side", "examples", "settings", "models"),
    [
        (32, 50_000, {}, ["fast", BACKBONE]),
        (28, 60_000, {}, ["fast", BACKBONE]),
        (32, 1000, {}, [BACKBONE, "fast"]),
        (32, 50_000, {"preset": "best", "minutes": 30}, ["fast", BACKBONE, LARGER]),
        (224, 245, {"preset": "best"}, [BACKBONE, LARGER]),
        (224, 50_000, {}, [BACKBONE]),
        (32, 999, {}, [BACKBONE]),
        (8, 50_000, {"preset": "best"}, ["fast"]),
        (32, 50_000, {"model": "fast"}, ["fast"]),
        (32, 50_000, {"epochs": 3}, ["fast"]),
        (32, 50_000, {"minutes": 0.5}, ["fast"]),
    ],
    ids=str,
)
def test_auto_measures_every_model_that_might_win(side, examples, settings, models):
    resolved = resolve(spec(side, 10), examples, Train(**settings), None)
    assert [candidate.model for candidate in resolved.candidates()] == models


def test_a_work_folder_measures_again_only_when_the_data_or_the_preset_has_changed(pushed):
    version = versions.locate(pushed.workdir)
    selection = Selection(examples=50_000, sample=4000, rejected_fine_tuning=True)
    view = BackboneView(size=(126, 126), spots=False)
    card = version.card.replace(
        key="another", layout=spec(32).to_dict(), backbone=hub.named(BACKBONE), view=view, selection=selection
    )

    def settled(examples, classes=2, preset="quick"):
        resolved = resolve(spec(32, classes), examples, Train(preset=preset), versions.Version(version.folder, card))
        assert (resolved.model, resolved.rivals) == (BACKBONE, ())
        return resolved.selection

    assert settled(50_500) == selection
    assert [settled(70_000), settled(30_000), settled(50_000, classes=3), settled(50_000, preset="best")] == [None] * 4


def test_a_work_folder_keeps_its_kind_of_model_until_the_recipe_names_another(pushed):
    def choice(examples=100, settings=None, **card):
        version = versions.locate(pushed.workdir)
        card = version.card.replace(key="another", layout=spec(32).to_dict(), **card)
        return resolve(spec(32), examples, settings or Train(preset="quick"), versions.Version(version.folder, card))

    assert (choice().model, BACKBONE in choice().reason) == ("fast", True)
    assert choice(settings=Train(model=BACKBONE)).weights.revision == REVISION
    unpinned = choice(10**6, backbone=Weights(name=BACKBONE, revision=None, licence=None))  # as the first cards have it
    assert (unpinned.model, unpinned.weights.revision) == (BACKBONE, REVISION)
    served = {
        "backbone": Weights(name="hf://a/b", revision="1", licence=None),
        "view": BackboneView(size=(7, 7), spots=True),
    }
    kept = choice(10**6, **served)
    assert (kept.weights, kept.view) == tuple(served.values())
    assert choice(settings=Train(preset="best"), **served).view is None
    assert choice(settings=Train(model="hf://a/b@2"), **served).weights.revision == "2"
    assert choice(settings=Train(model="fast"), **served).weights is None


def test_a_model_from_scratch_is_told_what_little_data_needs():
    assert BACKBONE in model_selection.little_data_note(spec(32).input, 2, 100)
    assert "more images" in model_selection.little_data_note(spec(28).input, 2, 100)
    assert model_selection.little_data_note(spec(32).input, 2, 50_000) == ""


@pytest.fixture
def on_loopback(monkeypatch, tmp_path):
    """Points the hub's client at an address, with an empty cache and no pauses."""
    monkeypatch.setattr(hub, "PAUSES", (0, 0))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    template = "/{repo_id}/resolve/{revision}/{filename}"
    return lambda address: monkeypatch.setattr(
        huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + template
    )


def fetched():
    return loading.fetch(resolve(spec(224), 100, Train(), None), "fast")


def test_a_hub_that_never_answers_stops_the_run_and_the_message_names_the_weaker_model(monkeypatch, on_loopback):
    monkeypatch.setattr(hub, "SECONDS", 0.2)
    with trickling(b"HTTP/1.1 200 OK\r\nSlow: ") as address:
        on_loopback(address)
        with pytest.raises(InputError, match=r"(?s)no answer within 0\.2 seconds.*train\.model=fast"):
            fetched()


def test_a_backbone_that_is_only_a_rival_is_given_up_after_one_try(on_loopback):
    asked = []

    def busy(method, path, body):
        asked.append(path)
        return 503, b""

    with making.serving(busy) as address:
        on_loopback(address)
        assert (optional.fetch(hub.named(BACKBONE)), len(asked)) == (None, 1)


@pytest.mark.slow
def test_the_winner_is_on_the_card_and_is_not_trained_again_once_it_is_served(cached):
    tiny.tints("data", [("train", 500), ("test", 10)])
    settings = {"health.near_copies": False}
    first = tfmill.run("data", workdir="work", settings=settings)
    assert set(first["trained"]["trials"]) == {"fast", BACKBONE}
    card = making.card(first["model"])
    assert (card["backbone"]["name"], card["selection"]) == (BACKBONE, {"examples": 1000, "sample": 1000})
    assert "Trainer" in making.cached(tfmill.run("data", workdir="work", settings=settings, push=False))


def test_a_busy_hub_is_asked_again_and_damaged_weights_are_fetched_again(on_loopback):
    content, refusals, headers = making.snapshot(tiny.dinov2(Path("model"))), [429, 503], {"X-Repo-Commit": REVISION}

    def answer(method, path, body):
        data = content.get(path.rpartition("/")[2], b"{}")
        headers["ETag"] = hashlib.sha256(data).hexdigest()
        return (refusals.pop(0), b"") if refusals else (200, data)

    with making.serving(answer, headers) as address:
        on_loopback(address)
        weights = loading.locate(fetched().weights) / "model.safetensors"
        making.garble(weights)
        fetched()
    assert (refusals, weights.read_bytes()) == ([], content["model.safetensors"])


def test_a_downloaded_folder_with_a_stretch_of_zeros_is_refused():
    file = tiny.dinov2(Path("model").resolve()) / "model.safetensors"
    file.write_bytes(file.read_bytes() + bytes(2**20))
    with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
        loading.identify(hub.named(str(file.parent)))


@pytest.mark.parametrize("flipped", [0, 30])
def test_the_digits_right_labels_are_not_accused_and_wrong_ones_are(flipped):
    pixels, labels = load_digits(return_X_y=True)
    labels[:flipped] = (labels[:flipped] + 3) % 10
    data = ClassLabels.of(labels, np.arange(len(labels)), 10, Train())
    logits = linear_head.fit(pixels, data, linear_head.INVERSE_PENALTIES[:1]).out_of_fold_logits
    accused = np.array(
        [one.digest for one in label_issues.suspects(pixels, logits, data, np.arange(len(labels)), "0123456789")]
    )
    assert (accused >= flipped).sum() <= flipped / 3 and (accused < flipped).sum() >= 0.9 * flipped
    weak = logits + np.random.default_rng(0).normal(0, 2.5, logits.shape)
    assert label_issues.suspects(pixels, weak, data, np.arange(len(labels)), "0123456789") is None


@pytest.mark.parametrize(
    "config",
    [{"model_type": "resnet"}, {"architecture": "convnext_tiny"}, tiny.CONFIG | {"use_swiglu_ffn": True}, {}],
    ids=["transformers' ResNet", "ConvNeXt", "giant", "none"],
)
def test_another_family_is_refused_with_those_that_work(config):
    with pytest.raises(InputError, match=r"(?s)kind of model that tfmill cannot load.*These work for images: DINOv2"):
        loading.load(put("model/config.json", json.dumps(config)).parent.resolve())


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


def test_only_a_model_that_may_use_them_gets_large_images():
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
    assert [entry.name for entry in Path("tfmill-work/data").iterdir()] == [".features"]


def check_that_load_and_serve_use_an_engine(file, expected, monkeypatch):
    batch_sizes = []
    run_soon = OpenVinoEngine.run_soon

    def counting(self, values, with_maps):
        batch_sizes.append(len(values))
        return run_soon(self, values, with_maps)

    with monkeypatch.context() as patch:
        patch.setattr(OpenVinoEngine, "run_soon", counting)
        with tfmill.load("work") as model, hosted("work") as server:
            assert sum(batch_sizes) >= 2 * engine_session.SAMPLE_SIZE
            batch_sizes.clear()
            answers = [model.predict(file)[0], server.upload(file).json()["predictions"][0]]
    assert batch_sizes == [1, 1]
    for answer in answers:
        assert answer["label"] == expected["label"]
        assert answer["probability"] == pytest.approx(expected["probability"], abs=0.02)


@pytest.mark.slow
def test_the_next_run_pays_only_for_new_images_and_never_falls_back(cached, monkeypatch):
    looked = []
    values = Method.values

    def counting(self, examples):
        looked.extend(examples.read())
        return values(self, examples)

    monkeypatch.setattr(Method, "values", counting)
    first = tfmill.run(tiny.tints("data"), workdir="work", settings={"export.formats": "tflite,tflite-int8,tfjs"})
    card = making.card(first["model"])
    assert first["trained"]["tuned"]["weights_only"] is True
    assert card["backbone"] == {"name": BACKBONE, "revision": REVISION, "licence": "mit"}
    assert (first["metrics"]["accuracy"], len(looked), first["exports"]["tfjs"]["agreement"]) == (1, 60, 1)
    full, lite = (
        tfmill.predict(model, "data/test/red/0.png")[0]
        for model in ("work", f"{first['model']}/assets.extra/model.tflite")
    )
    assert (lite["probability"], full["unsure"]) == (pytest.approx(full["probability"], abs=1e-4), False)
    assert tfmill.predict("work", put("blue.png", tiny.tinted(0, 2)))[0]["unsure"] is True
    check_that_load_and_serve_use_an_engine("data/test/red/0.png", full, monkeypatch)

    shutil.move("data/train/red/0.png", "data/train/green/moved.png")
    second = tfmill.run(tiny.tints("data", [("train", 2)], start=30), workdir="work")
    assert (second["status"], len(looked)) == ("pushed", 64)
    assert "train/green/moved.png" in Path(second["report"]).read_text().partition("Suspect training labels")[2]
    next(Path("work/.features").glob("*/*.npy")).write_bytes(b"damaged")
    assert np.isclose(tfmill.run("data", workdir="work", settings={"train.seed": 1})["metrics"]["accuracy"], 1)

    shutil.rmtree(cached)
    assert tfmill.run("data", workdir="work", settings={"train.seed": 1}, push=False)["status"] == "passed"
    with pytest.raises(InputError, match="Cannot load the pretrained model"):
        tfmill.run("data", workdir="work", settings={"train.seed": 2})
