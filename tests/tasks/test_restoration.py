import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfmill
from tests import making
from tests.estimators import objective_of
from tests.making import by_source, converted, encoded, noise, noisy, pairs, put, scene
from tfmill import InputError, tasks
from tfmill.config.recipe import Recipe
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.modalities.constants import Constants
from tfmill.modalities.image import image_codec
from tfmill.modalities.image.pair_modality import TILE, ImagePairModality
from tfmill.modalities.image.pair_spec import ImagePair, ImagePairSpec
from tfmill.models.muon import MuonWithAdam
from tfmill.store import reuse
from tfmill.store.records import Records
from tfmill.store.results import Transformed
from tfmill.tasks.restoration import linear_fits, metrics


def folders(inputs, targets, size=(6, 6, 3)):
    for seed, name in enumerate(inputs):
        put(f"data/{name}", noise(seed, size))
    for seed, name in enumerate(targets):
        put(f"data/{name}", noise(100 + seed, size))
    return "data"


@pytest.mark.parametrize(
    ("given", "target"),
    [
        ("train_images/a.png", "train_labels/a.png"),
        ("train/input/a.jpg", "train/target/A.png"),
        ("Noisy/scene 1/a.png", "Clean/scene 1/a.png"),
        ("DIV2K_train_LR_bicubic/X2/0001x2.png", "DIV2K_train_HR/0001.png"),
        ("low/a_low.png", "gt/a_gt.png"),
    ],
)
def test_pairs_are_matched_by_name_under_the_usual_spellings(given, target):
    summary, found = converted(folders([given], [target]))
    record = by_source(found)[given]
    assert (summary["task"], record["image"], record["label"]) == (
        "restoration",
        noise(0).tobytes(),
        noise(100).tobytes(),
    )


def test_orphans_are_named_and_never_paired():
    data = folders([f"input/{n}.png" for n in (1, 2, 10)], [f"target/{n}.png" for n in (1, 3, 10)])
    summary, found = converted(data, max_skipped=0.5)
    assert [entry["path"] for entry in summary["skipped"]] == ["input/2.png", "target/3.png"]
    assert by_source(found)["input/10.png"]["label"] == noise(102).tobytes()


def test_classes_called_clean_and_noisy_stay_classes():
    assert converted(folders(["noisy/a.png"], ["clean/b.png"]))[0]["classes"] == ["clean", "noisy"]


def test_a_pair_that_does_not_fit_the_others_ratio_is_named():
    for number in range(3):
        put(f"data/lr/{number}.png", noise(number, (4, 5, 3)))
        put(f"data/hr/{number}.png", noise(number, (8, 10 + (number == 1), 3)))
    (skipped,) = converted("data", max_skipped=0.5)[0]["skipped"]
    assert skipped == {"path": "lr/1.png", "reason": skipped["reason"]}
    assert "input of 5x4 and a target of 11x8" in skipped["reason"]


def test_lost_bit_depth_is_reported():
    for side in ("input", "target"):
        put(f"data/{side}/a.png", encoded(noise(0, (4, 4)).astype(np.uint16) * 200))
    assert "more than 8 bits" in converted("data")[0]["warnings"][0]


def test_inputs_are_made_from_clean_images():
    put("data/a.png", np.full((61, 60, 3), [100, 120, 140], np.uint8))
    (record,) = by_source(converted("data", noise=10, downscale=2)[1]).values()
    assert (record["pixels"].shape, record["label_height"]) == ((30, 30, 3), 60)
    assert record["pixels"].std((0, 1)) == pytest.approx(10, abs=1)
    assert by_source(converted("data", noise=10, downscale=2)[1])["a.png"]["image"] == record["image"]


def test_shuffled_batches_keep_pairs_together():
    converted(pairs("data", lambda target, seed: 255 - target))
    batches = list(tfmill.dataset("out", batch_size=5, seed=0).as_numpy_iterator())
    assert sum(len(inputs) for inputs, _ in batches) == 24
    assert all((inputs == 255 - targets).all() for inputs, targets in batches)


def objective_for(settings):
    return objective_of(Recipe.build("", "", settings).train, split=None)


def test_crops_and_flips_hit_both_halves_alike():
    def enlarged(small):
        return small.repeat(2, -3).repeat(2, -2)

    for number in range(4):
        put(f"data/lr/{number}.png", small := noise(number, (40, 30 + number, 3)))
        put(f"data/hr/{number}.png", enlarged(small))
    converted("data")
    objective = objective_for({"train.flip": True})
    batch = objective.batch(np.arange(16) % 4, np.random.default_rng(0).random((16, 12)), 0)
    assert len({patch.tobytes() for patch in batch["inputs"]}) == 16
    assert (enlarged(batch["inputs"]) == batch["targets"]).all()


def test_an_optimizer_that_the_recipe_names_gets_more_steps_than_muon():
    for folder in ("input", "target"):
        put(f"data/{folder}/0.png", noise(0, (2000, 2000, 1)))
    converted("data")
    own, named = (objective_for(settings).config for settings in ({}, {"train.optimizer": "adam"}))
    assert (own.optimizer, own.epochs) == (MuonWithAdam, 23)
    assert (named.optimizer, named.learning_rate, named.epochs) == ("adam", 2e-3, 40)


def test_a_one_sided_degradation_is_not_flipped():
    targets = [scene(seed) for seed in range(10)]
    assert linear_fits.is_symmetric([ImagePair(noisy(target, 0), target) for target in targets], 1)
    assert not linear_fits.is_symmetric([ImagePair(np.roll(target, 1, 1), target) for target in targets], 1)


def test_psnr_equals_tensorflows():
    target = scene(0, (30, 40))
    assert metrics.psnr(noisy(target, 0), target) == pytest.approx(float(tf.image.psnr(noisy(target, 0), target, 255)))
    assert metrics.psnr(target, target) == 100


@pytest.mark.parametrize("size", [(30, 40), (4, 40), (1, 1)])
def test_ssim_of_flat_images_is_their_likeness_in_brightness_at_any_size(size):
    dark, light = (np.full((*size, 3), level, np.uint8) for level in (50, 100))
    expected = (2 * 50 * 100 + 2.55**2) / (50**2 + 100**2 + 2.55**2)
    assert metrics.ssim(np.stack([dark, light]), np.stack([light, light])) == pytest.approx([expected, 1], abs=1e-3)


def test_a_denoiser_scores_what_its_served_files_score(restorer):
    files = sorted(restorer.data.glob("test_images/*"))
    with SavedModelSession(Path(restorer.summary["model"])) as model:
        answers = model("serving_default", {"image_bytes": [file.read_bytes() for file in files]})["image_bytes"]
    targets = [np.asarray(Image.open(restorer.data / "test_labels" / file.name)) for file in files]
    scores = [
        tf.image.psnr(tf.io.decode_png(answer), target, 255) for answer, target in zip(answers, targets, strict=True)
    ]
    reported = restorer.summary["metrics"]
    assert reported["psnr"] == pytest.approx(np.mean(scores), abs=1e-3)
    assert reported["psnr"] > reported["input_psnr"] + 1
    assert tfmill.evaluate(restorer.workdir, restorer.data)["metrics"] == pytest.approx(reported)


def test_transforms_layer_equals_our_function(restorer):
    import tensorflow_transform as tft

    folder = Path(restorer.summary["steps"]["Transform"]["folder"])
    data = Records.open(Path(restorer.summary["steps"]["ExampleGen"]["folder"]))
    task = tasks.restore(data.description)
    (record,) = data.split("eval").read([0])
    transformed = tft.TFTransformOutput(str(folder)).transform_features_layer()(task.preprocessing.parse([record]))
    (mean,), (deviation,) = (reuse.find(folder, Transformed).result.constants[key] for key in ("mean", "deviation"))
    np.testing.assert_allclose(
        transformed["image"][0], (task.spec.input.values(record).ravel() - mean) / deviation, atol=1e-5
    )


def test_predict_keeps_names_formats_and_channels(restorer):
    given = {"a.jpg": ("JPEG", "RGB"), "sub/b.png": ("PNG", "L"), "c.png": ("PNG", "RGBA")}
    for name, (format, mode) in given.items():
        put(f"in/{name}", encoded(Image.fromarray(scene(0, (17, 9))).convert(mode), format))
    tfmill.predict(restorer.workdir, ["in"], out="restored")
    written = {name: Image.open(f"restored/{name}") for name in given}
    assert {name: (image.format, image.mode, image.size) for name, image in written.items()} == {
        name: (*kind, (9, 17)) for name, kind in given.items()
    }
    with pytest.raises(InputError, match="would overwrite an input"):
        tfmill.predict(restorer.workdir, ["in/c.png"], out="in")


def test_tiles_leave_no_seams(restorer):
    large = noisy(scene(1, (TILE + 71, TILE + 3)), 0)[None]
    with SavedModelSession(Path(restorer.summary["model"])) as model:
        tiled = model("tensor", {"pixels": large})["pixels"]
    loaded = tf.saved_model.load(restorer.summary["model"])
    whole = loaded.portable(large.astype(np.float32))
    assert np.abs(tiled - np.rint(whole)).max() <= 1


def test_tiles_join_when_the_model_enlarges():
    modality = ImagePairModality(ImagePairSpec(1, 1, 3))
    enlarge = modality.image_to_image(lambda x: tf.repeat(tf.repeat(x, 3, 1), 3, 2), Constants(), None)
    large = noise(0, (1, 700, 1300, 1))
    assert (enlarge(tf.constant(large)).numpy() == large.repeat(3, 1).repeat(3, 2)).all()


@pytest.mark.slow
def test_a_transposition_gets_a_model_that_sees_the_whole_image():
    pairs("data", lambda t, seed: t.swapaxes(0, 1), (("train", 60), ("test", 10)), [(12, 12)], 1)
    summary = tfmill.run("data", settings={"train.epochs": 1})
    assert summary["metrics"]["psnr"] > 30
    assert "only the size" in tfmill.predict(summary["model"], [put("wide.png", noise(0))], out="out")[0]["error"]
    for side in ("images", "labels"):
        put(f"data/test_{side}/odd.png", scene(7, (12, 20), 1))
    for seed in (0, 1):  # with the model that is there, and while training a new one
        with pytest.raises(InputError, match=r"Cannot score test_images/odd.png: .*only the size"):
            tfmill.run("data", settings={"train.epochs": 1, "train.seed": seed})


@pytest.mark.slow
def test_super_resolution_beats_bicubic():
    for number in range(50):
        put(f"sharp/{number}.png", (scene(number, (32, 40), 1) > 128).astype(np.uint8) * 200)
    summary = tfmill.run(
        "upscale", settings={"data.path": "sharp", "train.preset": "quick", "export.formats": "tflite"}
    )
    assert summary["metrics"]["psnr"] > summary["metrics"]["input_psnr"] + 1
    (answer,) = tfmill.predict(summary["model"], ["sharp/0.png"], out="large")
    assert image_codec.read(answer["output"]).pixels.shape == (64, 80, 1)


@pytest.mark.slow
def test_a_restorer_exports_to_every_format(restorer):
    shutil.copytree(restorer.workdir, "work")
    settings = {"train.preset": "quick", "train.epochs": 30, "export.formats": ["tflite", "tflite-int8", "tfjs"]}
    summary = tfmill.run(restorer.data, workdir="work", settings=settings)
    assert (summary["status"], "Trainer" in making.cached(summary)) == ("pushed", True)
    assert [summary["exports"][name]["agreement"] for name in ("tflite", "tfjs")] == [1, 1]
    file = restorer.data / "test_images/1.png"
    lite, full = (
        image_codec.read(tfmill.predict(model, [file], out=out)[0]["output"]).pixels.astype(int)
        for model, out in ((f"{summary['model']}/assets.extra/model.tflite", "lite"), (summary["model"], "full"))
    )
    assert np.abs(lite - full).max() <= 1
