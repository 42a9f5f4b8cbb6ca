"""Backbones, and the heads and the fine-tuning on them."""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfmill
from tests import making, processes
from tests.conftest import HUB
from tests.making import put
from tests.tasks.classification import tiny
from tfmill.config.settings import Train
from tfmill.models import fine_tuning, linear_head, linear_probe, multiple_instance
from tfmill.models.backbones import loading
from tfmill.models.feature_extractor import FeatureExtractor
from tfmill.models.layers import resize
from tfmill.models.probe_labels import ClassLabels
from tfmill.serving import exports
from tfmill.serving.exports import base
from tfmill.store.results import BackboneView
from tfmill.store.versions import ModelInfo


def test_resizing_is_pillows_bicubic():
    pixels = making.noise(0, (30, 20, 1)).astype(np.float32)
    expected = Image.fromarray(pixels[..., 0]).resize((50, 12), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(resize(tf.constant(pixels[None]), (12, 50))[0, ..., 0], expected, atol=1e-3)


def test_a_transformer_takes_any_shape_and_the_scaling_of_its_folder():
    backbone = loading.load(tiny.dinov2(Path("tiny").resolve()))
    vector, grid = backbone(tf.zeros((2, 28, 70, 3)), (28, 70))
    assert (vector.shape, grid.shape) == ((2, 96), (2, 2, 5, 32))
    np.testing.assert_allclose(
        backbone.front_end(tf.constant([[[[0.0], [255]]]]), (1, 2))[0, 0], [[-2] * 3, [2] * 3], 1e-5
    )


def test_folds_keep_groups_whole_and_give_no_score_to_random_labels():
    random = np.random.default_rng(0)
    labels, vectors = np.repeat(np.arange(60) % 2, 4), np.repeat(random.normal(size=(60, 100)), 4, 0)
    together, apart = (ClassLabels.of(labels, kin, 2, Train()) for kin in (np.arange(240) // 4, np.arange(240)))
    assert np.bincount(together.folds * 2 + labels).tolist() == [24] * 10
    assert (
        together.score(linear_head.fit(vectors, together).out_of_fold_logits)
        < 0.7
        < 0.95
        < apart.score(linear_head.fit(vectors, apart).out_of_fold_logits)
    )


def test_a_class_of_one_example_and_one_of_none_do_not_break_a_head():
    labels = np.array([0] * 9 + [2])
    head = linear_head.fit(np.eye(3)[labels], ClassLabels.of(labels, np.arange(10), 3, Train()))
    assert (np.eye(3)[[0, 2]] @ head.final.kernel + head.final.bias).argmax(1).tolist() == [0, 2]


def test_multiple_instance_pooling_finds_a_defect_that_the_mean_drowns():
    grids, labels = np.random.default_rng(0).normal(size=(200, 400, 8)).astype(np.float16), np.arange(200) % 2
    grids[labels == 1, np.arange(100), 3] += 8
    data = ClassLabels.of(labels, np.arange(200), 2, Train())
    head = multiple_instance.fit(grids, data, lambda steps: None)
    assert (
        data.score(linear_head.fit(grids.mean(1), data).out_of_fold_logits)
        < 0.7
        < 0.9
        < data.score(head.out_of_fold_logits)
    )
    assert (
        data.score(multiple_instance.logsumexp_pool(tf.constant(grids @ head.final.kernel)).numpy() + head.final.bias)
        > 0.9
    )


def test_a_faint_spot_is_found_where_lighting_moves_every_feature():
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    grids = random.normal(size=(200, 50, 32)) + 9 * random.normal(size=(200, 1, 2)) @ random.normal(size=(2, 32))
    grids[labels == 1, :3] += 2 * random.normal(size=32)
    data = ClassLabels.of(labels, np.arange(200), 2, Train())
    assert (
        data.score(multiple_instance.fit(grids.astype(np.float16), data, lambda steps: None).out_of_fold_logits) > 0.9
    )


@pytest.mark.parametrize(
    ("shape", "sizes"),
    [
        ((160, 160, 1), [(280, 280), (448, 448)]),
        ((96, 96, 3), [(280, 280), (294, 294)]),
        ((400, 1600, 3), [(140, 560), (224, 896)]),
        ((64, 64, 3), []),
    ],
)
def test_spots_are_looked_for_in_as_many_cells_on_small_photos_as_on_large_ones(shape, sizes):
    context = SimpleNamespace(
        modality=SimpleNamespace(network_shape=shape), by_preset=lambda quick, standard, best: best
    )
    assert [view.size for view in linear_probe._cell_views(SimpleNamespace(stride=14), context)] == sizes


def test_blank_images_give_a_head_that_is_finite():
    data = ClassLabels.of(np.arange(10) % 2, np.arange(10), 2, Train())
    assert np.isfinite(
        multiple_instance.fit(np.ones((10, 4, 8), np.float16), data, lambda steps: None).final.kernel
    ).all()


@pytest.mark.slow
def test_our_transformer_gives_what_keras_hubs_gives():
    import keras_hub

    folder, images = tiny.dinov2(Path("tiny").resolve()), np.random.default_rng(0).normal(size=(2, 56, 56, 3))
    token, grid = loading.load(folder).layer(tf.constant(images, tf.float32))
    expected = keras_hub.models.Backbone.from_preset(str(folder))(images)
    np.testing.assert_allclose(np.concatenate([token[:, None], np.reshape(grid, (2, 16, 32))], 1), expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "error"), [("tflite", 1e-3), ("tfjs", 1e-3), ("tflite-int8", 0.2)])
def test_an_exported_transformer_gives_the_same_features(name, error):
    extractor = FeatureExtractor(loading.load(tiny.dinov2(Path("tiny").resolve())), (40, 60, 3), (28, 42))
    pixels = np.stack([making.noise(seed, (40, 60, 3)) for seed in range(2)])
    about = ModelInfo(task="classification", classes=None, layout={}, tuned={"weights_only": True})
    portable = base.Portable(lambda given: extractor.graph(given)[0], (None, 40, 60, 3), "features", None, about)
    base.write(name, portable, Path("out").resolve())
    (found,) = exports.FORMATS.get(name).run(Path("out").resolve(), [pixels])
    np.testing.assert_allclose(found, portable.function(tf.cast(pixels, tf.float32)), atol=error)


@pytest.mark.slow
def test_small_defects_are_found_and_pointed_at():
    random = np.random.default_rng(0)
    for at in range(160):
        pixels = random.normal(180, 4, (140, 280, 1))
        row, column = random.integers(0, 10) * 14 + 3, random.integers(0, 20) * 14 + 3
        pixels[row : row + 8, column : column + 8] -= 160 * (at % 2)
        file = put(
            f"data/{'test' if at >= 120 else 'train'}/{'hole' if at % 2 else 'sound'}/{at}.png",
            pixels.clip(0, 255).astype(np.uint8),
        )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            linear_probe, "_overview", lambda *given: BackboneView(size=(140, 280), spots=True)
        )  # lest another head win
        summary = tfmill.run("data", settings={"train.model": tiny.dinov2(Path("tiny")), "train.freeze": True})
    assert summary["trained"]["view"] == {"size": [140, 280], "spots": True}
    assert summary["metrics"]["accuracy"] > 0.9
    (answer,) = tfmill.explain(summary["model"], file, out="heat")
    red = np.asarray(Image.open(answer["out"]))[:, 280:, 1]
    assert np.abs(np.unravel_index(red.argmax(), red.shape) - np.array([row + 4, column + 4])).max() < 14


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "changes", "note"),
    [
        ({"train.freeze": False, "train.augment": "crop,rotate,colour,mixup"}, True, ""),
        ({"train.freeze": False, "train.workers": 2, "train.minutes": 10}, True, ""),
        ({"train.freeze": True}, False, ""),
        ({"train.learning_rate": 1.0}, False, "so the backbone stays frozen"),
    ],
    ids=str,
)
def test_the_backbone_changes_only_if_asked_for_or_helpful(settings, changes, note):
    folder = tiny.dinov2(Path("tiny").resolve())
    summary = tfmill.run(tiny.tints("data"), settings={"train.model": folder, "train.epochs": 2} | settings)
    assert (summary["metrics"]["accuracy"], note in summary["trained"]["notes"][-1]) == (1, True)
    assert tfmill.predict(summary["model"], put("blue.png", tiny.tinted(0, 2)))[0]["unsure"] is True
    served, original = tf.saved_model.load(summary["model"]).variables, loading.load(folder).layer.weights
    assert (
        any((ours.numpy() != theirs.numpy()).any() for ours, theirs in zip(served, original, strict=False)) == changes
    )


@pytest.mark.slow
def test_a_run_says_why_it_tried_no_fine_tuning(monkeypatch):
    monkeypatch.setattr(fine_tuning, "GOOD_SCORE", 2)
    summary = tfmill.run(tiny.tints("data"), settings={"train.model": tiny.dinov2(Path("tiny").resolve())})
    assert "frozen, as judging fine-tuning takes over 100 unrelated" in summary["trained"]["notes"][-1]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["auto", "hf://google/vit-base-patch16-224", "hf://timm/resnet18.a1_in1k"])
def test_published_models_tell_two_real_photos_apart_however_they_are_cropped(model):
    from sklearn.datasets import load_sample_images

    random = np.random.default_rng(0)
    for name, photo in zip(("temple", "flower"), load_sample_images().images, strict=True):
        for at, (row, column) in enumerate(random.integers(0, (170, 380), (20, 2))):
            put(f"data/{'train' if at < 12 else 'test'}/{name}/{at}.jpg", photo[row : row + 256, column : column + 256])
    environment = {name: value for name, value in (os.environ | HUB).items() if value}
    command = ["run", "data", "--set", f"train.model={model}", "--set", "health.near_copies=false", "--json"]
    summary = json.loads(processes.call(sys.executable, "-m", "tfmill", *command, env=environment))
    backbone = making.card(summary["model"])["backbone"]
    assert (summary["metrics"]["accuracy"], backbone["licence"], len(backbone["revision"])) == (1, "apache-2.0", 40)
