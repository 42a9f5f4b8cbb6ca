import csv
import io
import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image

import tfmill
from tests import making
from tfmill import InputError


@pytest.fixture(scope="module")
def model(pushed):
    with tfmill.load(pushed.workdir) as loaded:
        yield loaded


@pytest.fixture
def file(pushed):
    return min(pushed.data.glob("test/dots/*"))


def test_every_form_of_an_image_gets_the_same_prediction_as_its_file(model, file):
    pixels = np.asarray(Image.open(file))
    forms = [str(file), file.read_bytes(), io.BytesIO(file.read_bytes()), Image.open(file), pixels, pixels / 255]
    forms.append(pixels.transpose(2, 0, 1))
    (expected,) = model.predict(file)
    predictions = model.predict(forms)
    assert model.classes == list(expected["probabilities"]) == list(making.CLASSES)
    assert (expected["label"], sum(expected["probabilities"].values())) == ("dots", pytest.approx(1))
    assert [prediction["probabilities"] for prediction in predictions] == [
        pytest.approx(expected["probabilities"], abs=1e-5)
    ] * 7
    assert [prediction["path"] for prediction in predictions[:2]] == [str(file), None]
    assert [len(model.predict(form)) for form in (pixels, pixels[..., 0], np.stack([pixels] * 5), [])] == [1, 1, 5, 0]


def test_a_bad_input_gets_its_own_error_and_the_rest_their_predictions(model, file):
    bad = ["missing.png", b"text", np.zeros(5), np.full((8, 8, 3), np.nan), (np.zeros(800), 8000)]
    predictions = model.predict([item for wrong in bad for item in (wrong, file)])
    assert [prediction.get("label", "error" in prediction) for prediction in predictions] == [True, "dots"] * len(bad)
    with pytest.raises(InputError, match="not int"):
        model.predict([7])
    with open(file) as text, pytest.raises(InputError, match="must be binary"):
        model.predict(text)
    with pytest.raises(InputError, match="may be one input or several"):
        model.predict(np.zeros((3, 12, 12), np.uint8))


def test_many_inputs_are_batched_and_keep_their_order(model, pushed, monkeypatch):
    files = sorted(pushed.data.glob("t*/*/*.png")) * 2
    runs = []
    real = model._run
    monkeypatch.setattr(model, "_run", lambda *request: runs.append(1) or real(*request))
    predictions = model.predict(files)
    assert (
        np.mean([prediction["label"] == file.parent.name for prediction, file in zip(predictions, files, strict=True)])
        > 0.9
    )
    assert len(runs) == math.ceil(len(files) / 256)


def test_predict_writes_a_table_of_a_folder_in_which_names_stay_text(pushed, file, cli):
    Path("new").mkdir()
    for name in ("new/a.png", "=1+1"):
        shutil.copy(file, name)
    making.put("new/notes.txt", "text")
    cli("predict", pushed.workdir, "new", "=1+1", "--csv", "out/predictions.csv")
    with open("out/predictions.csv", newline="") as lines:
        good, bad, formula = csv.DictReader(lines)
    assert (good["label"], good["probabilities.dots"], good["error"]) == ("dots", good["probability"], "")
    assert bad["label"] == ""
    assert "not an image" in bad["error"]
    assert formula["path"] == "./=1+1"
    labels = making.put("labels.csv", "path,label\n")
    assert "tfmill did not write it" in cli("predict", pushed.workdir, file, "--csv", labels).err
    assert Path(labels).read_text() == "path,label\n"


@pytest.mark.slow
def test_restoration_and_transcription_models_take_arrays(restorer, transcriber):
    image = min(restorer.data.glob("test_images/*"))
    clip = min(transcriber.data.glob("clips/test*"))
    with tfmill.load(restorer.workdir) as model:
        (written,) = model.predict(image, out="out")
        (in_memory,) = model.predict(np.asarray(Image.open(image)))
        assert (in_memory["pixels"] == np.asarray(Image.open(written["output"]))).all()
    with pytest.raises(InputError, match="has been closed"):
        model.predict(image)
    samples, rate = soundfile.read(clip)
    forms = [clip, clip.read_bytes(), samples, (samples, rate), soundfile.read(clip, dtype="int16")]
    predictions = tfmill.predict(transcriber.workdir, forms)
    assert len({prediction["transcript"] for prediction in json.loads(json.dumps(predictions))}) == 1


@pytest.mark.parametrize("damaged", ["saved_model.pb", "variables/*.data-*", "variables/*.index"])
def test_a_damaged_version_is_named(damaged, pushed):
    os.truncate(next(Path(shutil.copytree(pushed.summary["model"], "7")).glob(damaged)), 100)
    with pytest.raises(InputError, match=r"(?s)The model in \S*7 does not load: \w.*tfmill rollback"):
        tfmill.load("7")


@pytest.mark.slow
def test_a_program_that_never_closes_its_model_ends_quietly(pushed, file):
    program = "import sys, tfmill; model = tfmill.load(sys.argv[1]); print(model.predict(sys.argv[2])[0]['label'])"
    result = subprocess.run([sys.executable, "-c", program, pushed.workdir, file], capture_output=True, text=True)
    assert result.stdout == "dots\n"
    assert "Traceback" not in result.stderr
    assert "deprecated" not in result.stderr


def test_a_data_frame_gives_a_prediction_for_each_row_or_asks_for_the_column(pushed):
    paths = [str(file) for file in sorted(pushed.data.glob("test/dots/*"))[:4]]
    with tfmill.load(pushed.workdir) as model:
        for frame in (pd.DataFrame({"id": range(4), "path": paths}), pd.DataFrame({"file": paths}), pd.Series(paths)):
            assert [(prediction["path"], prediction["label"]) for prediction in model.predict(frame)] == [
                (path, "dots") for path in paths
            ]
        gaps = pd.DataFrame({"path": [paths[0], "", None, np.nan, str(pushed.data)]})
        assert ["error" in prediction for prediction in model.predict(gaps)] == [False, True, True, True, True]
        with pytest.raises(tfmill.InputError, match="none is called path"):
            model.predict(pd.DataFrame(np.zeros((4, 144), np.uint8)))
