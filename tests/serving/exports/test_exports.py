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
from tfmill.serving.exports import tflite


def test_tflite_gives_the_saved_models_answers_and_stands_alone(rerun, pushed):
    from ai_edge_litert.interpreter import Interpreter

    rerun()
    summary = rerun({"export.formats": ["tflite", "tflite-int8"]})
    extra, exports = Path(summary["model"], "assets.extra"), summary["exports"]
    assert (summary["status"], "Trainer" in making.cached(summary), exports["tflite"]["agreement"]) == (
        "pushed",
        True,
        1,
    )
    assert exports["tflite-int8"]["bytes"] < exports["tflite"]["bytes"] / 3
    assert (extra / "labels.txt").read_text().split() == list(making.CLASSES)
    file = next(pushed.data.glob("test/dots/*"))
    (full,), (lite,) = (
        tfmill.predict(model, [file]) for model in (summary["model"], shutil.copy(extra / "model.tflite", "."))
    )
    assert (lite["label"], lite["probability"]) == (full["label"], pytest.approx(full["probability"], abs=1e-5))
    plain = Interpreter(str(extra / "model-int8.tflite")).get_signature_runner()
    assert plain(pixels=np.asarray(Image.open(file))[None])["probabilities"].argmax() == 1


def test_an_export_that_answers_differently_blocks_the_push(rerun, monkeypatch):
    real = tflite.Runner.__call__
    monkeypatch.setattr(tflite.Runner, "__call__", lambda self, pixels: real(self, pixels.swapaxes(1, 2).copy()))
    summary = rerun({"export.formats": "tflite"})
    assert (summary["status"], summary["checks"][-1]["passed"]) == ("refused", False)
    assert not Path("work/serving").exists()


@pytest.mark.parametrize("outputs", [[], [np.full((1, 3), np.nan)] * 100], ids=["nothing", "NaN"])
def test_an_export_that_gives_no_numbers_is_named(outputs, rerun, monkeypatch):
    monkeypatch.setattr(type(tflite.FLOAT), "run", lambda self, folder, inputs: iter(outputs))
    with pytest.raises(InputError, match="As tflite, the model answers NaN or not at all"):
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
def test_tfjs_gives_the_saved_models_answers(rerun):
    summary = rerun({"export.formats": "tfjs"})
    assert (summary["status"], summary["exports"]["tfjs"]["agreement"]) == ("pushed", 1)
    assert json.loads(Path(summary["model"], "assets.extra/tfjs/model.json").read_text())["format"] == "graph-model"


def test_the_warm_up_requests_run_and_hold_no_data(pushed):
    logs = tf.data.TFRecordDataset(f"{pushed.summary['model']}/assets.extra/tf_serving_warmup_requests")
    requests = [
        prediction_log_pb2.PredictionLog.FromString(log).predict_log.request for log in logs.as_numpy_iterator()
    ]
    inputs = {r.model_spec.signature_name: {name: tf.make_ndarray(t) for name, t in r.inputs.items()} for r in requests}
    with SavedModelSession(Path(pushed.summary["model"])) as model:
        assert [model(name, feed)["probabilities"].shape for name, feed in inputs.items()] == [(1, 3)] * 3
    assert not inputs["tensor"]["pixels"].any()
