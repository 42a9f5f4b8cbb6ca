import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis import prediction_log_pb2

import tfmill
from tests import making
from tests.making import put
from tfmill import InputError
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.serving.exports import FORMATS, base, tflite
from tfmill.serving.exports import runner as open_runner
from tfmill.store.versions import ModelInfo


def test_tflite_gives_the_saved_models_predictions_and_stands_alone(rerun, pushed):
    from ai_edge_litert.interpreter import Interpreter

    rerun()
    summary = rerun({"export.formats": ["tflite", "tflite-int8"]})
    extra = Path(summary["model"], "assets.extra")
    exports = summary["exports"]
    assert summary["status"] == "pushed"
    assert "Trainer" in making.cached(summary)
    assert exports["tflite"]["agreement"] == 1
    assert exports["tflite-int8"]["bytes"] < exports["tflite"]["bytes"] / 3
    assert (extra / "labels.txt").read_text().split() == list(making.CLASSES)
    file = next(pushed.data.glob("test/dots/*"))
    (full,) = tfmill.predict(summary["model"], [file])
    (lite,) = tfmill.predict(shutil.copy(extra / "model.tflite", "."), [file])
    assert (lite["label"], lite["probability"]) == (full["label"], pytest.approx(full["probability"], abs=1e-5))
    int8 = Interpreter(str(extra / "model-int8.tflite")).get_signature_runner()
    assert int8(pixels=np.asarray(Image.open(file))[None])["probabilities"].argmax() == 1


def test_an_export_that_predicts_differently_blocks_the_push(rerun, monkeypatch):
    real = tflite.Runner.__call__
    monkeypatch.setattr(tflite.Runner, "__call__", lambda self, pixels: real(self, pixels.swapaxes(1, 2).copy()))
    summary = rerun({"export.formats": "tflite"})
    assert (summary["status"], summary["checks"][-1]["passed"]) == ("refused", False)
    assert not Path("work/serving").exists()


@pytest.mark.parametrize("outputs", [[], [np.full((1, 3), np.nan)] * 100], ids=["nothing", "NaN"])
def test_an_export_that_gives_no_numbers_is_named(outputs, rerun, monkeypatch):
    monkeypatch.setattr(type(tflite.FLOAT), "run", lambda self, folder, inputs: iter(outputs))
    with pytest.raises(InputError, match=r"tflite.*NaN"):
        rerun({"export.formats": "tflite"})
    assert not Path("work/serving").exists()


def test_a_model_that_cannot_be_converted_is_refused_before_training(rerun):
    put(
        "own.py",
        "import keras, tensorflow as tf\ndef net(input_shape, num_classes):\n    L = keras.layers\n"
        "    return keras.Sequential([L.Flatten(), L.Lambda(tf.math.bessel_i0e), L.Dense(num_classes)])",
    )
    for model in ("own.py:net", "forest", "Forest"):
        with pytest.raises(InputError, match="cannot be converted to tflite"):
            rerun({"train.model": model, "export.formats": "tflite"})
    assert len(list(Path("work/steps/Trainer").glob("*/checkpoints"))) == 1


@pytest.mark.slow
def test_tfjs_gives_the_saved_models_predictions(rerun):
    summary = rerun({"export.formats": "tfjs"})
    assert (summary["status"], summary["exports"]["tfjs"]["agreement"]) == ("pushed", 1)
    assert json.loads(Path(summary["model"], "assets.extra/tfjs/model.json").read_text())["format"] == "graph-model"


def test_the_warm_up_requests_run_and_hold_no_data(pushed):
    logs = tf.data.TFRecordDataset(f"{pushed.summary['model']}/assets.extra/tf_serving_warmup_requests")
    requests = [
        prediction_log_pb2.PredictionLog.FromString(log).predict_log.request for log in logs.as_numpy_iterator()
    ]
    inputs = {}
    for request in requests:
        feed = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        inputs[request.model_spec.signature_name] = feed
    with SavedModelSession(Path(pushed.summary["model"])) as model:
        assert [model(name, feed)["probabilities"].shape for name, feed in inputs.items()] == [(1, 3)] * 3
    assert not inputs["tensor"]["pixels"].any()


@pytest.mark.parametrize("name", ["tflite", "onnx", "keras"])
def test_an_exported_file_carries_its_metadata_and_a_newer_format_asks_for_an_upgrade(name, monkeypatch):
    about = ModelInfo(task="regression", classes=None, layout={}, tuned={})
    brightness = base.Portable(lambda x: tf.reduce_mean(x, [1, 2]), (None, 8, 8, 1), "value", lambda: iter([]), about)
    base.write(name, brightness, Path("out"))
    file = Path("out", FORMATS.get(name).file)
    runner = open_runner(file)
    assert runner.about().task == "regression"
    assert runner(np.full((2, 8, 8, 1), 7, np.uint8)).tolist() == [[7], [7]]
    monkeypatch.setattr(ModelInfo, "FORMAT", ModelInfo.FORMAT - 1)
    with pytest.raises(InputError, match="Upgrade tfmill"):
        open_runner(file).about()
