"""Further views are computed only for the images that the first one leaves in doubt."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from scipy import special

import tfmill
from tests.estimators import classifier_spec, fitted
from tests.making import class_folders
from tfmill.modalities.image.image_modality import ImageModality
from tfmill.models.network_runner import LabelledOutputs
from tfmill.models.view_averaging import Averager, blend
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.tasks.classification import calibration, postprocessing


@pytest.mark.parametrize(
    ("chances", "shares"), [([0.6, 0.95, 0.8, 0.05, 0.35], [1, 0, 0.5, 0, 1]), ([0.99, 0.01], [0, 0])]
)
def test_only_doubtful_images_are_mirrored_and_exports_predict_alike(chances, shares):
    def network(images):
        sizes.append(len(images))
        return tf.stack([tf.zeros(len(images)), images[:, 0, 0, 0]], 1)

    sizes, first = [], special.logit(chances)
    images = tf.constant(np.stack([first, first + 2], 1).reshape(-1, 1, 2, 1), tf.float32)
    model = fitted(network, mirror=True, views_fade=(0.7, 0.9))
    averager = Averager(model, ImageModality(classifier_spec((1, 2, 1)).input))
    weight = postprocessing.view_weight(model.params)
    served = averager.run(images, view_weight=weight).logits
    assert sum(sizes) == len(chances) + np.count_nonzero(shares)
    np.testing.assert_allclose(served[:, 1], first + shares, atol=1e-4)
    np.testing.assert_allclose(averager.logits(images, weight), served, atol=1e-5)


def outputs(count):
    random = np.random.default_rng(0)
    labels = random.integers(0, 3, count)
    truth = 2.5 * np.eye(3)[labels] + random.normal(0, 0.7, (count, 3))
    first, second = (truth + random.normal(0, 0.7, (2, count, 3))).astype(np.float32)
    return LabelledOutputs(labels, (first + second) / 2, np.zeros((count, 0)), first)


def test_the_fading_spares_most_images_and_keeps_what_the_views_gain():
    weight = postprocessing.view_weight(calibration.tune(PostprocessParams(), outputs(1500), None))
    labels, mean, _, first = outputs(20_000)
    alone, faded, both = (np.mean(np.argmax(one, 1) == labels) for one in (first, blend(first, mean, weight), mean))
    assert np.mean(weight(first) > 0) < 0.5
    assert both - faded < 0.1 * (both - alone)


def test_with_few_predictions_to_go_by_every_image_gets_all_views():
    assert calibration.tune(PostprocessParams(), outputs(100), None).views_fade is None


@pytest.mark.slow
def test_fading_views_are_served_and_exported_in_every_format(monkeypatch):
    monkeypatch.setattr(calibration, "_fading", lambda *answers: (0.6, 0.85))
    formats = ["tflite", "tflite-int8", "keras", "onnx", "tfjs"]
    chosen = {"train.preset": "quick", "train.flip": True, "export.formats": formats}
    summary = tfmill.run(class_folders("data", counts=(("train", 150), ("test", 30))), workdir="work", settings=chosen)
    assert summary["status"] == "pushed"
    assert json.loads(Path(summary["model"], "assets.extra/model_card.json").read_text())["tuned"]["views_fade"]
