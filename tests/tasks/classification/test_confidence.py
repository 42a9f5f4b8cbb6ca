"""Predictions say how sure they are, and where they come from."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy import special

import tfmill
from tests import making
from tests.making import put
from tfmill import InputError
from tfmill.io.savedmodel.session import NoSuchSignature, SavedModelSession
from tfmill.modalities.image import saliency
from tfmill.models import knn
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.tasks.classification import calibration, postprocessing
from tfmill.tasks.classification.reliability import Reliability


@pytest.mark.parametrize("factor", [0.3, 4])
def test_the_temperature_undoes_a_scale_and_changes_no_prediction(factor):
    random = np.random.default_rng(0)
    honest = random.normal(0, 3, (20_000, 5))
    labels, logits = (honest + random.gumbel(size=honest.shape)).argmax(1), honest * factor
    temperature = calibration.temperature(logits[:2000], labels[:2000])
    chances = postprocessing.probabilities(logits, PostprocessParams(temperature=temperature)).numpy()
    before, after = (
        Reliability.of(one.max(1), one.argmax(1) == labels).error for one in (special.softmax(logits, 1), chances)
    )
    assert (temperature, before > 0.1, after < 0.02) == (pytest.approx(factor, rel=0.1), True, True)
    assert (chances.argmax(1) == logits.argmax(1)).all()


def test_a_few_flawless_predictions_give_no_certainty():
    logits = np.tile([0.0, 1.0], (28, 1))
    assert special.expit(1 / calibration.temperature(logits, np.ones(28, int))) == pytest.approx(29 / 30, abs=1e-3)


def test_outliers_are_told_from_new_images_and_from_a_group_of_strays():
    random = np.random.default_rng(0)
    centres = random.normal(size=(3, 64))
    known, new, strange = (
        centres[kinds] + random.normal(0, 0.5, (300, 64)) for kinds in (np.arange(300) % 2,) * 2 + (2,)
    )
    known[:6], families = strange[:6], np.arange(300).clip(5)
    detector = knn.fit_detector(known, np.arange(300) % 2, families, None)
    assert np.mean(detector.is_outlier(new)) < 0.1 < 0.95 < np.mean(detector.is_outlier(strange))
    assert sorted(knn.outliers(known, np.arange(300) % 2, families)) == list(range(6))


def test_every_signature_says_whether_it_is_unsure(pushed, cli):
    signatures = making.card(pushed.summary["model"])["signatures"]
    assert [one["outputs"]["unsure"] for one in signatures.values()] == [{"dtype": "bool", "shape": [-1]}] * 4
    clear = [answer["unsure"] for answer in tfmill.predict(pushed.workdir, pushed.data / "test")]
    bars, stripes = (making.shape(kind, np.random.default_rng(0), noise=0) for kind in ("bars", "stripes"))
    blends = np.stack([bars * share + stripes * (1 - share) for share in np.linspace(0, 1, 101)]).astype(np.uint8)
    with SavedModelSession(Path(pushed.summary["model"])) as model:
        unsure = model("tensor", {"pixels": blends})["unsure"]
    assert np.mean(clear) < 0.2 and unsure.any()
    assert cli("predict", pushed.workdir, put("blend.png", blends[unsure.argmax()])).out.split()[-1] == "unsure"


def test_occlusion_finds_the_part_that_a_model_goes_by():
    def model(signature, inputs):
        if signature != "tensor":
            raise NoSuchSignature(signature)
        chance = tf.sigmoid(inputs["pixels"][:, 5, 55, 0] / 100).numpy()
        return {"probabilities": np.stack([1 - chance, chance], 1)}

    pixels = np.zeros((70, 70, 1), np.uint8)
    pixels[5, 55] = 255
    found = saliency.heat_map(model, pixels, 1)
    assert (found[0, 5], found[2:].max(), found[:, :4].max()) == (1, 0, 0)


def test_explain_writes_a_heat_map_for_each_file_and_spares_the_data(pushed, cli):
    file = pushed.data / "test/dots/dots-test0-0.png"
    result = cli("explain", pushed.workdir, file, put("broken.jpg", b"no"), "--out", "heat", "--json")
    good, bad = result.json
    assert (result.status, good["label"], Image.open(good["out"]).size, "error" in bad) == (2, "dots", (528, 264), True)
    with pytest.raises(InputError, match="is a folder of the data"):
        tfmill.explain(pushed.workdir, file, out=file.parent)


def test_training_labels_of_small_images_are_checked_without_a_backbone():
    making.class_folders("data")
    Path("data/train/dots/dots-train0-0.png").rename("data/train/bars/odd.png")
    assert tfmill.check("data")["suspect_labels"] == [
        {"path": "train/bars/odd.png", "label": "bars", "suggested": "dots"}
    ]


@pytest.mark.slow
def test_a_pushed_model_is_calibrated_and_its_report_shows_that_and_its_mistakes():
    making.class_folders("data", counts=(("train", 400), ("test", 400)), noise=600)
    summary = tfmill.run("data", settings={"train.preset": "quick"})
    columns = np.load(Path(summary["steps"]["Evaluator"]["folder"], "scores.npz"))
    assert 0.5 < summary["metrics"]["accuracy"] < 0.99
    assert "temperature" in summary["trained"]["tuned"]
    assert columns["confidence"].mean() == pytest.approx(summary["metrics"]["accuracy"], abs=0.06)
    page = Path(summary["report"]).read_text()
    assert all(title in page for title in ("Reliability", "Precision and recall", "What to try next"))
    assert page.partition("Most confident mistakes")[2].partition("</figure>")[0].count("<img") == 2
