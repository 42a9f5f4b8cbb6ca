from pathlib import Path

import numpy as np
import pytest

import tfmill
from tests import making
from tests.making import FAST, LINEAR, cached, put
from tfmill import tasks
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.modalities.constants import Constants
from tfmill.store import reuse
from tfmill.store.records import Records
from tfmill.store.results import Transformed


def own(expression, name="image"):
    code = f"import tensorflow as tf, tensorflow_transform as tft\ndef f(inputs):\n    x = inputs[{name!r}]\n    return {expression}\n"
    return {"transform.preprocessing": f"{put('own.py', code)}:f"}


def test_it_applies_alike_in_transform_training_serving_and_an_export(rerun, pushed):
    import tensorflow_transform as tft

    settings = own('{"image": tf.cast(x < tft.mean(x), tf.float32)}') | {"export.formats": "tflite"}
    summary = rerun(settings)
    # It inverts the images, so a model that got them one way in training and another later would fail.
    assert (summary["status"], summary["metrics"]["accuracy"] > 0.9, summary["exports"]["tflite"]["agreement"]) == (
        "pushed",
        True,
        1,
    )

    records, folder = (Path(summary["steps"][step]["folder"]) for step in ("ExampleGen", "Transform"))
    task = tasks.restore((data := Records.open(records)).description)
    raw = (preprocessing := task.preprocessing).parse(data.split("train").read())
    pixels = preprocessing.decode(raw).numpy()
    dark = pixels < pixels.mean()
    expected = (dark - dark.mean((0, 1, 2))) / dark.std((0, 1, 2))
    constants = Constants.from_dict(reuse.find(folder, Transformed).result.constants)
    np.testing.assert_allclose(task.modality.network_input(pixels, constants), expected, atol=1e-4)
    np.testing.assert_allclose(
        tft.TFTransformOutput(str(folder)).transform_features_layer()(raw)["image"], expected, atol=1e-4
    )

    Path("own.py").unlink()
    with SavedModelSession(Path(summary["model"])) as model:
        answers = [model("tensor", {"pixels": one.astype(np.uint8)})["probabilities"] for one in (pixels, 255 * ~dark)]
    np.testing.assert_array_equal(*answers)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("x", 'must return {"image": a dense tensor}'),
        ('{"image": x[:, 1:]}', "in the shape that it is given"),
        ('{"image": inputs["label"]}', "failed at line 4: KeyError: 'label'"),
        ('{"image": x / tf.reduce_max(x)}', "training and serving would differ"),
        ('{"image": tf.image.random_flip_left_right(x)}', "Random changes belong in train.augment"),
        ('{"image": tf.math.log(x - 100)}', "NaN or infinity"),
        ('{"image": tft.compute_and_apply_vocabulary(tf.cast(x, tf.int64))}', "uses a lookup table"),
        ('{"image": tf.math.lgamma(x + 1) + tf.math.bessel_i0e(x)}', "cannot be converted to tflite"),
    ],
)
def test_a_function_that_cannot_be_served_is_refused_before_training(expression, message, rerun):
    with pytest.raises(tfmill.InputError, match=message):
        rerun(own(expression) | {"export.formats": "tflite"})
    assert len(list(Path("work/steps/Trainer").glob("*/checkpoints"))) == 1


@pytest.mark.slow
def test_a_blank_image_gets_a_prediction_and_an_edit_to_the_function_trains_again(rerun):
    first = rerun(LINEAR | own('{"image": x / tf.reduce_max(x, [1, 2, 3], keepdims=True)}'))
    assert np.isfinite(
        tfmill.predict(first["model"], put("black.png", np.zeros((12, 12, 3), np.uint8)))[0]["probability"]
    )
    assert not {"Transform", "Trainer"} & cached(rerun(LINEAR | own('{"image": x * x}')))


@pytest.mark.slow
def test_a_restorer_gets_whole_inputs_through_it_and_its_targets_as_they_are():
    making.pairs("pairs", degrade=lambda pixels, seed: 255 - pixels[::-1])  # which no small filter undoes
    settings = own('{"image": tft.max(x) - tf.reverse(x, [1])}') | {"train.model": "local", "export.formats": "tflite"}
    summary = tfmill.run("pairs", settings=FAST | settings | {"data.task": "restoration", "train.flip": False})
    assert (summary["status"], summary["metrics"]["psnr"] > 25, summary["metrics"]["input_psnr"] < 15) == (
        "pushed",
        True,
        True,
    )


@pytest.mark.slow
def test_a_transcriber_gets_each_clip_through_it_without_its_padding(transcriber):
    settings = own('{"audio": tf.reverse(x, [1]) / tf.reduce_max(tf.abs(x), 1, keepdims=True)}', "audio")
    for table in transcriber.data.glob("*.csv"):
        header, *rows = table.read_text().splitlines()
        put(
            f"speech/{table.name}",
            "\n".join([header, *(f"{row.split(',')[0]},{row.split(',')[1][::-1]}" for row in rows)]),
        )
    Path("speech/clips").symlink_to(transcriber.data / "clips")
    summary = tfmill.run("speech", settings=settings | making.SPEECH)
    assert (summary["status"], summary["metrics"]["cer"] < 0.2) == ("pushed", True)
