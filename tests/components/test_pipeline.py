import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfmill
from tests import making
from tests.making import FAST, FAST_FLAGS, cached, class_folders, encoded, noise, put, snapshot
from tfmill import tasks
from tfmill.io import example_proto
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.modalities.constants import Constants
from tfmill.store.records import Records
from tfmill.store.results import Transformed

STEPS = ["ExampleGen", "StatisticsGen", "ExampleValidator", "Transform", "Trainer", "Evaluator", "Pusher"]


def folder_of(summary, step):
    return Path(summary["steps"][step]["folder"])


def test_the_summary_follows_the_contract(pushed):
    summary = pushed.summary
    assert (summary["status"], summary["task"], summary["skipped"]) == ("pushed", "classification", [])
    assert (summary["classes"], summary["examples"]) == (list(making.CLASSES), {"train": 120, "eval": 36})
    assert summary["model"] == str(pushed.workdir / "serving/1")
    assert summary["metrics"]["accuracy"] > 0.9
    assert [step for step in summary["steps"] if step in STEPS] == STEPS
    assert not cached(summary)
    assert summary["steps"]["Trainer"]["resumed_from_step"] == 0
    assert list((folder_of(summary, "Trainer") / "logs").glob("events.out.tfevents.*"))


def test_a_person_sees_the_data_the_epochs_the_verdict_and_no_noise(cli):
    result = cli("run", making.cifar("cifar"), *FAST_FLAGS, "--set", "train.model=fast")
    assert result.status == 0
    assert "90 train, 30 eval" in result.err
    assert float(re.search(r"accuracy +(\S+)", result.out)[1]) > 0.9  # batch norm's statistics keep up with 18 steps
    assert len(re.findall(r"^ +\d/3 ", result.err, re.MULTILINE)) == 3
    assert not re.search("absl|tensorflow|WARNING", result.err + result.out)
    assert "tfmill predict tfmill-work/cifar/serving/1" in result.out


def test_the_model_stands_alone_and_scores_as_reported(pushed):
    shutil.copytree(pushed.summary["model"], "model")
    script = f"""
import glob, sys, tensorflow as tf
files = glob.glob({str(pushed.data / "test/*/*.png")!r})
serve = tf.saved_model.load("model").signatures["serving_default"]
predictions = serve(image_bytes=tf.constant([open(f, "rb").read() for f in files]))
assert "tfmill" not in sys.modules
print(sum(label.decode() == f.split("/")[-2] for label, f in zip(predictions["label"].numpy(), files)) / len(files))
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert float(printed) == pushed.summary["metrics"]["accuracy"]


def test_all_signatures_and_predict_agree_on_images_of_any_size(pushed):
    images = [making.large_shape("dots", (50, 31)), making.large_shape("bars", (24, 24))[..., :1]]
    examples = [
        example_proto.serialize(
            {"image": p.tobytes(), **dict(zip(("height", "width", "channels"), p.shape, strict=True))}
        )
        for p in images
    ]
    with SavedModelSession(Path(pushed.summary["model"])) as model:
        from_files = model("serving_default", {"image_bytes": [encoded(p) for p in images]})
        from_records = model("examples", {"examples": examples})["probabilities"]
        from_pixels = [model("tensor", {"pixels": p[None]})["probabilities"][0] for p in images]
    predictions = tfmill.predict(pushed.workdir, [put(f"{at}.png", p) for at, p in enumerate(images)])
    assert from_files["label"].tolist() == [b"dots", b"bars"]
    assert from_files["probabilities"].max(1).min() > 0.6
    np.testing.assert_allclose([from_records, from_pixels], [from_files["probabilities"]] * 2, atol=1e-5)
    np.testing.assert_allclose([p["probability"] for p in predictions], from_files["probabilities"].max(1), atol=1e-5)


def test_predict_turns_photos_upright_and_names_what_it_cannot_read(pushed, cli):
    exif = Image.Exif()
    exif[0x0112] = 6
    put("turned.jpg", encoded(making.large_shape("bars", (48, 48)), "JPEG", exif=exif))
    result = cli("predict", pushed.workdir / "serving", "turned.jpg", put("empty.png", b""), "--json")
    assert result.status == 2
    assert result.json[0]["label"] == "stripes"
    assert result.json[1] == {"path": "empty.png", "error": "the file is empty"}
    assert [list(prediction) for prediction in tfmill.predict(pushed.workdir, ["gone.png"])] == [["path", "error"]]
    assert "--out is for restored" in cli("predict", pushed.workdir, "turned.jpg", "--out", "answers.csv").err


def test_transforms_constants_are_the_training_splits_and_its_layer_equals_our_function(pushed):
    import tensorflow_transform as tft

    from tfmill.store import reuse

    train = np.stack([np.asarray(Image.open(file)) for file in pushed.data.glob("train/*/*.png")])
    constants = reuse.find(folder_of(pushed.summary, "Transform"), Transformed).result.constants
    np.testing.assert_allclose(constants["mean"], train.mean((0, 1, 2)), rtol=1e-6)
    np.testing.assert_allclose(constants["deviation"], train.std((0, 1, 2)), rtol=1e-6)
    records = Records.open(folder_of(pushed.summary, "ExampleGen"))
    raw = tasks.restore(records.description).preprocessing.parse(records.split("eval").read())
    layer = tft.TFTransformOutput(str(folder_of(pushed.summary, "Transform"))).transform_features_layer()
    pixels = tf.reshape(tf.io.decode_raw(raw["image"], tf.uint8), [-1, 12, 12, 3])
    np.testing.assert_allclose(layer(raw)["image"], Constants.from_dict(constants).normalize(pixels), atol=1e-6)


def test_lineage_leads_from_the_pushed_model_back_to_the_examples(pushed):
    import ml_metadata
    from tfx.orchestration import metadata

    database = shutil.copy(pushed.workdir / "tfx/metadata.sqlite", "copy.sqlite")
    config = metadata.sqlite_metadata_connection_config(database)
    store = ml_metadata.MetadataStore(config)
    (model,) = store.get_artifacts_by_type("PushedModel")
    (event,) = store.get_events_by_artifact_ids([model.id])
    around = store.get_artifacts_by_id([e.artifact_id for e in store.get_events_by_execution_ids([event.execution_id])])
    uris = {artifact.type: artifact.uri for artifact in around}
    assert uris["PushedModel"] == pushed.summary["model"]
    assert uris["Examples"] == str(folder_of(pushed.summary, "ExampleGen"))
    assert uris["Model"] == str(folder_of(pushed.summary, "Trainer"))


@pytest.mark.slow
def test_the_same_seed_gives_the_same_model_whatever_the_files_are_called(pushed):
    for at, file in enumerate(sorted(pushed.data.rglob("*.png"), reverse=True)):
        put(Path("renamed", *file.parts[-3:-1], f"{at}.bmp"), encoded(Image.open(file), "BMP"))
    again = tfmill.run("renamed", settings=FAST)
    assert (making.weights(again["model"]) == making.weights(pushed.summary["model"])).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "nowhere", "No such file, folder or recipe: nowhere"),
        (lambda: put("data/notes.doc", b"words").parent, "Unknown layout"),
        (lambda: class_folders("data", ["bars"]), "only one class"),
        (lambda: put("data/cat/a.png", noise(0)).parents[1], "only one class"),
        (lambda: put("data/data_batch_1.bin", bytes(3072)).parent, "cut short"),
    ],
)
def test_bad_input_ends_with_status_2_before_training(make, message, cli):
    result = cli("run", make(), "--workdir", "work", "--json")
    assert (result.status, result.json["status"]) == (2, "failed")
    assert message in result.err
    assert "Traceback" not in result.err
    assert not Path("work/steps/Trainer").exists()


def test_bad_input_leaves_what_is_served_alone(pushed, cli):
    shutil.copytree(pushed.workdir, "work")
    before = snapshot("work/serving")
    result = cli("run", class_folders("other", ["ring"]), "--workdir", "work")
    assert result.status == 2
    assert "serves a model of other data" in result.err
    assert snapshot("work/serving") == before
