import json
import os
import shutil
import sys
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from PIL import Image

import tfmill
from tests import making
from tests.processes import call
from tfmill import InputError
from tfmill.models.residual_net import ResidualNet
from tfmill.serving.exports import base, keras_file, onnx
from tfmill.store.versions import ModelInfo

TRAINS_ON = """
import sys; sys.modules["tfmill"] = None
import keras, numpy as np
model = keras.saving.load_model("out/model.keras")
pixels = np.random.default_rng(0).uniform(0, 255, (8, *model.input_shape[1:]))
labels = model.predict(pixels, verbose=0).argsort(1)[:, -2]
model.compile(keras.optimizers.Adam(1e-3), "sparse_categorical_crossentropy")
first, *_, last = model.fit(pixels, labels, epochs=10, verbose=0).history["loss"]
print(last < first / 2)
"""


def test_onnx_and_keras_are_checked_on_the_held_out_records_and_stand_alone(pushed, cli):
    before = making.snapshot(pushed.workdir)
    result = cli("export", pushed.workdir, "--format", "onnx", "--format", "keras", "--out", "out", "--json").json
    assert (result["warnings"], making.snapshot(pushed.workdir) == before) == ([], True)
    file = min(pushed.data.glob("test/dots/*"))
    (full,) = tfmill.predict(pushed.workdir, [file])
    for one in result["exports"].values():
        assert (one["examples"], one["agreement"]) == (pushed.summary["examples"]["eval"], 1)
        assert tfmill.predict(one["file"], [file])[0]["probabilities"] == pytest.approx(full["probabilities"], abs=1e-5)
    plain = onnxruntime.InferenceSession("out/model.onnx")
    names = json.loads(plain.get_modelmeta().custom_metadata_map["classes"])
    (chances,) = plain.run(["probabilities"], {"pixels": np.stack([np.asarray(Image.open(file))] * 5)})
    assert [names[at] for at in chances.argmax(1)] == ["dots"] * 5


def test_a_version_alone_is_checked_too_and_a_miss_writes_nothing(pushed, cli, monkeypatch):
    shutil.copytree(pushed.summary["model"], "alone")
    real = onnx.Runner.__call__
    monkeypatch.setattr(onnx.Runner, "__call__", lambda self, pixels: real(self, pixels.swapaxes(1, 2).copy()))
    result = cli("export", "alone", "--format", "onnx", "--out", "out")
    assert (result.status, "synthetic images" in result.err, Path("out").exists()) == (3, True, False)


def test_what_cannot_be_exported_or_run_is_named(pushed):
    with pytest.raises(InputError, match=r"--format must be one of .* Did you mean onnx"):
        tfmill.export(pushed.workdir, "onxx", out="out")
    for name in ("model.keras", "model.onnx"):
        own = making.put(f"out/{name}", "mine")
        with pytest.raises(InputError, match="tfmill did not write it"):
            tfmill.export(pushed.workdir, name[6:], out="out")
        with pytest.raises(InputError, match=f"is not a whole .{name[6:]} file"):
            tfmill.load(own)


def converted(name, function, shape):
    about = ModelInfo(task="", classes=None, layout={}, tuned={})
    base.write(name, base.Portable(function, shape, "found", None, about), Path("made"))
    return {"onnx": onnx, "keras": keras_file}[name].Runner(Path(f"made/model.{name}"))


@pytest.mark.parametrize("name", ["onnx", "keras"])
def test_an_operation_that_a_format_lacks_is_named(name):
    with pytest.raises(InputError, match=f"converted to {name}: it lacks the operations BesselI0e"):
        converted(name, tf.math.bessel_i0e, (None, 4, 4, 3))


@pytest.mark.slow
def test_a_branch_that_tfjs_cannot_run_is_refused_by_the_conversion():
    def branching(pixels):
        return tf.cond(tf.reduce_mean(pixels) > 100, lambda: pixels * 2, lambda: pixels + 1)

    with pytest.raises(InputError, match="converted to tfjs: it lacks the operations Merge, Switch"):
        converted("tfjs", branching, (None, 4, 4, 3))


def layered():
    layers, x = keras.layers, (given := keras.Input((16, 12, 3)))
    x = layers.BatchNormalization()(layers.Conv2D(8, 3, 2, "same", activation="swish")(layers.ZeroPadding2D()(x)))
    x = layers.Concatenate()([layers.DepthwiseConv2D(3, padding="same", activation="gelu")(x), layers.ReLU(6)(x)])
    x = layers.Conv2DTranspose(4, 2, 2)(layers.AveragePooling2D(2)(layers.LayerNormalization()(x)))
    x = x * layers.Dense(4, "sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(x))
    return keras.Model(given, layers.Dense(3)(layers.Flatten()(x))), (None, 16, 12, 3)


def residual_net(channels, target_channels, scale):
    return lambda: (ResidualNet(channels, target_channels, scale, width=4, blocks=1), (None, None, None, channels))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["onnx", "keras"])
@pytest.mark.parametrize("build", [layered, residual_net(3, 3, 1), residual_net(1, 3, 3), residual_net(3, 1, 1)])
def test_other_networks_give_the_same_numbers_at_any_batch_and_size(name, build):
    (network, shape), random = build(), np.random.default_rng(0)
    network.set_weights([random.uniform(0.1 * (one.ndim == 1) - 0.1, 0.2, one.shape) for one in network.get_weights()])
    run = converted(name, lambda pixels: network(pixels / 255), shape)
    for free in ((1, 9, 14), (4, 20, 7)):
        pixels = random.integers(0, 256, [a or b for a, b in zip(shape, (*free, 0), strict=True)], np.uint8)
        np.testing.assert_allclose(run(pixels), network(pixels / np.float32(255)), atol=1e-4)


@pytest.mark.slow
def test_plain_keras_loads_the_file_and_trains_on_with_one_set_of_weights(pushed):
    shutil.copytree(pushed.summary["model"], "alone")
    result = tfmill.export("alone", "keras,tflite,tflite-int8", out="out")
    assert [len(result["warnings"]), *(one["agreement"] > 0.9 for one in result["exports"].values())] == [
        2,
        *[True] * 3,
    ]
    assert call(sys.executable, "-c", TRAINS_ON).split() == ["True"]
    assert keras.saving.load_model("out/model.keras").count_params() <= making.card("alone")["parameters"]
    result = tfmill.export("alone", ["tflite-int8", "tfjs"], out="out", data=pushed.data)
    assert (result["warnings"], result["exports"]["tfjs"]["metrics"]["accuracy"] > 0.9) == ([], True)


@pytest.mark.slow
def test_the_pipeline_adds_them_to_a_restorer(restorer):
    shutil.copytree(restorer.workdir, "work")
    settings = {"train.preset": "quick", "train.epochs": 30, "export.formats": "onnx,keras"}
    summary = tfmill.run(restorer.data, workdir="work", settings=settings)
    assert (summary["status"], [one["agreement"] for one in summary["exports"].values()]) == ("pushed", [1, 1])


@pytest.mark.slow
def test_an_exported_speech_model_transcribes_clips_of_any_length(transcriber):
    exports = tfmill.export(transcriber.workdir, "onnx,tflite,tflite-int8", out="out")["exports"]
    assert [exports[name]["agreement"] for name in ("onnx", "tflite")] == [1, 1]
    clips = [making.spoken("az <"), np.tile(making.spoken("za "), 100)]
    expected = tfmill.predict(transcriber.workdir, clips)
    assert tfmill.predict("out/model.onnx", clips) == tfmill.predict("out/model.tflite", clips) == expected


@pytest.mark.slow
def test_a_damaged_version_is_named(pushed):
    os.truncate(next(Path(shutil.copytree(pushed.summary["model"], "7")).glob("variables/*.data-*")), 100)
    with pytest.raises(InputError, match="7 does not load: Read less bytes"):
        tfmill.export("7", "onnx", out="out")
