import os
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfmill
from tests.making import class_folders, converted, put
from tfmill import InputError
from tfmill.modalities.image import image_codec

MATRIX = np.random.default_rng(0).normal(size=(128, 128)).astype(np.float32)


def tf1_checkpoint(folder="ckpt", **values):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        for name, value in (values or {"conv1/weights": MATRIX}).items():
            tf.compat.v1.Variable(value, name=name)
        session.run(tf.compat.v1.global_variables_initializer())
        return tf.compat.v1.train.Saver().save(session, f"{Path(folder).resolve()}/model.ckpt", 100)


@pytest.mark.parametrize(
    "path", ["", "/checkpoint", *(f"/model.ckpt-100{end}" for end in ("", ".index", ".meta", ".data-00000-of-00001"))]
)
def test_every_path_of_a_moved_checkpoint_gives_the_same_tensors(path):
    tf1_checkpoint()
    shutil.move("ckpt", "moved")
    listing = tfmill.inspect(f"moved{path}")
    assert listing["tensors"] == [{"name": "conv1/weights", "dtype": "float32", "shape": [128, 128]}]
    assert (listing["format"], listing["total_values"]) == ("TF1 checkpoint", 128 * 128)


def test_a_missing_shard_and_a_wrong_name_are_named():
    prefix = tf1_checkpoint()
    with pytest.raises(InputError, match="Did you mean conv1/weights"):
        tfmill.read_tensor(prefix, "conv/weight")
    os.remove(f"{prefix}.data-00000-of-00001")
    with pytest.raises(InputError, match=r"lacks model.ckpt-100.data-00000-of-00001"):
        tfmill.inspect(prefix)


def test_every_value_of_every_type_comes_on_request_and_none_in_a_listing(cli, monkeypatch):
    by_type = {
        "half": tf.constant([1.5, -2], tf.bfloat16),
        "flag": [True, False],
        "text": "é",
        "step": 7,
        "bad": [1, np.nan],
    }
    variables = {name: tf.Variable(value) for name, value in (by_type | {"matrix": MATRIX}).items()}
    prefix = tf.train.Checkpoint(**variables).save("c/c")
    values = {name: cli("inspect", prefix, "--tensor", name, "--json").json["values"] for name in (*by_type, "matrix")}
    assert values == by_type | {"half": [1.5, -2], "bad": [1, "NaN"], "matrix": MATRIX.tolist()}
    assert "..." not in cli("inspect", prefix, "--tensor", "matrix").out
    assert "<-- 1 NaN" in cli("inspect", prefix, "--stats", "--filter", "b?d").out
    for name in ("matrix", "half", "text"):
        assert cli("inspect", prefix, "--tensor", name, "--save", f"{name}.npy").status == 0
    stored = tf.train.load_checkpoint(prefix).get_tensor("matrix/.ATTRIBUTES/VARIABLE_VALUE")
    assert (np.load("matrix.npy") == stored).all()
    monkeypatch.delattr(type(tf.train.load_checkpoint(prefix)), "get_tensor")
    assert tfmill.inspect("c")["format"] == "TF2 checkpoint"


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5", "m.h5"])
def test_keras_files_are_read_without_running_their_code(name):
    leaves_a_file = keras.layers.Lambda(lambda x: (open("ran", "w").close(), x)[1], output_shape=(128,))
    model = keras.Sequential([keras.Input((128,)), leaves_a_file, keras.layers.Dense(128, use_bias=False)])
    model.set_weights([MATRIX])
    (model.save_weights if "weights" in name else model.save)(name)
    Path("ran").unlink(missing_ok=True)
    (tensor,) = tfmill.inspect(name)["tensors"]
    assert (tfmill.read_tensor(name, tensor["name"]) == MATRIX).all()
    assert not Path("ran").exists()


def test_a_pushed_model_and_its_training_checkpoint_open(pushed):
    model = tfmill.inspect(pushed.workdir)
    assert (model["format"], list(model["signatures"]["tensor"]["inputs"])) == ("SavedModel", ["pixels"])
    (whitening,) = tfmill.inspect(pushed.workdir, pattern="whiten")["tensors"]
    assert tfmill.read_tensor(pushed.workdir, whitening["variable"]).shape == (2, 2, 3, 24)
    names = [tensor["name"] for tensor in tfmill.inspect(pushed.summary["steps"]["Trainer"]["folder"])["tensors"]]
    assert {name.split("/")[0] for name in names} == {"model", "optimizer"}


def test_diff_names_the_changed_and_the_missing_tensors(cli):
    tf1_checkpoint("a", same=[np.nan], moved=[1.0, 2.0], grown=[1], gone=0)
    tf1_checkpoint("b", same=[np.nan], moved=[1.0, 2.5], grown=[1, 2])
    assert cli("inspect", "a", "--diff", "b", "--json").json == {
        "changed": [
            {"name": "grown", "first": ["int32", [1]], "second": ["int32", [2]]},
            {"name": "moved", "values_changed": 1, "max_difference": 0.5},
        ],
        "equal": 1,
        "only_in_first": ["gone"],
        "only_in_second": [],
    }


def test_records_show_counts_features_class_balance_and_images():
    _, records = converted(class_folders("data"))
    result = tfmill.inspect("out", pictures="shown", count=2)
    assert (result["counts"], result["classes"]["dots"]) == ({"eval": 36, "train": 120}, 52)
    assert {"name": "label", "type": "int64", "records": 156} in result["features"]
    written = [image_codec.read(file).pixels.tobytes() for file in result["pictures"]]
    assert written == [record["image"] for record in records["eval"][:2]]


@pytest.mark.parametrize("name", ["notes.txt", "cut.keras", "x.index"])
def test_a_file_that_holds_no_tensors_is_an_input_error(name, cli):
    put("x.data-00000-of-00001", b"")
    assert cli("inspect", put(name, b"PK not really" if "keras" in name else b"words")).status == 2
