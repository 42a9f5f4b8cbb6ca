"""The default classifier's short cuts give what the long way gives."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfmill
from tests.estimators import exported_probabilities, objective_of
from tests.making import class_folders, converted
from tfmill.config.settings import Train
from tfmill.models import convnet, convnet_blocks, winograd
from tfmill.models.head_config import HeadConfig


@settings(max_examples=20)
@given(st.integers(1, 80), st.integers(1, 80), st.booleans())
def test_winograd_equals_a_plain_convolution(height, width, cropped):
    random = np.random.default_rng(0)
    maps, kernel = (random.normal(size=shape).astype(np.float32) for shape in ((2, height, width, 5), (3, 3, 5, 4)))
    sides = tuple(max(1, side - cropped) for side in (height, width))
    expected = tf.nn.conv2d(maps, kernel, 1, "SAME").numpy()[:, : sides[0], : sides[1]]
    found = winograd.convolve(tf.transpose(maps, [1, 2, 0, 3]), tf.constant(kernel), sides).numpy()
    assert (found.transpose(2, 0, 1, 3) - expected).std() < 1e-3 * expected.std()


@pytest.mark.parametrize("shape", [(16, 16, 3), (9, 14, 1), (4, 12, 3)])
def test_the_network_trains_alike_with_and_without_winograd(shape, monkeypatch):
    images, calls, real = np.random.default_rng(0).normal(size=(6, *shape)).astype(np.float32), [], winograd.convolve
    monkeypatch.setattr(winograd, "convolve", lambda *arguments: (calls.append(1), real(*arguments))[1])

    def step(by_winograd):
        keras.utils.set_random_seed(0)
        network = convnet.build(
            shape, HeadConfig(2), (8, 8), 1, 0.6, convnet_blocks.quick_gelu, lambda maps: by_winograd
        )
        for variable in network.trainable_variables:  # fresh ones copy zeros, whose ties pooling may break either way
            variable.assign(np.random.normal(size=variable.shape))
        with tf.GradientTape() as tape:
            logits = network(images, training=True)
            loss = tf.reduce_sum(logits**2)
        return [logits, *tape.gradient(loss, network.trainable_variables), *network.get_weights(), network(images)]

    for one, other in zip(step(True), step(False), strict=True):
        assert np.linalg.norm(one - other) <= 2e-3 * np.linalg.norm(other)
    assert len(calls) == 4  # each convolution once: not without the flag, and not at inference


def test_weights_keep_the_order_in_which_pushed_versions_hold_them():
    network = convnet.build((8, 8, 3), HeadConfig(2), (5,), 1, 0.6, tf.nn.relu, lambda maps: True)
    norm = [(name, (5,)) for name in ("beta", "moving_mean", "moving_variance")]
    kernels = [("kernel", shape) for shape in ((2, 2, 3, 24), (3, 3, 24, 5), (3, 3, 5, 5), (5, 2))]
    expected = [*kernels[:2], *norm, kernels[2], *norm, kernels[3]]
    assert [(weight.name, tuple(weight.shape)) for weight in network.weights] == expected


@pytest.mark.parametrize(
    ("side", "train", "expected"),
    [
        (32, Train(epochs=4), [24, 24, 32, 32]),
        (32, Train(epochs=1), [32]),
        (32, Train(epochs=2, callbacks=("early_stopping",)), [32, 32]),
        (12, Train(epochs=2), [12, 12]),
    ],
)
def test_early_epochs_see_smaller_images_and_the_last_never_does(side, train, expected):
    converted(class_folders("data", counts=(("train", 4), ("test", 1)), size=(side, side)))
    objective = objective_of(train)
    objective.setup()
    seen = []
    for epoch in range(train.epochs):
        batch = objective.batch(np.arange(2), np.zeros((2, objective.RANDOM_NUMBERS), np.float32), epoch)
        objective.losses(lambda images, training: (seen.append(images.shape[1:3]), tf.zeros((2, 3)))[1], batch)
    assert seen == [(side, side) for side in expected]


@pytest.mark.parametrize(
    ("tuned", "marks"),
    [
        ({}, [[2, 2]]),
        ({"mirror": True}, [[2, 2], [2, 5]]),
        ({"shift": True}, [[2, 2], [3, 3], [1, 1]]),
        ({"mirror": True, "shift": True}, [[2, 2], [2, 5], [3, 3], [1, 6]]),
    ],
)
def test_the_served_prediction_is_the_mean_over_its_views(tuned, marks):
    images, seen = np.zeros((1, 8, 8, 1), np.float32), []
    images[0, 2, 2] = 1

    def network(view):
        seen.extend(np.argwhere(np.asarray(view)[0, ..., 0]).tolist())
        return tf.constant([[0.0, len(seen)]])

    chances = exported_probabilities(network, images, **tuned).numpy()[0]
    assert seen == marks
    assert np.log(chances[1] / chances[0]) == pytest.approx((len(marks) + 1) / 2, rel=1e-5)


@pytest.mark.slow
def test_best_serves_its_views_in_a_session_and_in_tflite(monkeypatch):
    monkeypatch.setitem(convnet.PRESETS, "best", convnet.PRESETS["best"]._replace(widths=(8, 16)))
    chosen = {"train.preset": "best", "train.epochs": 6, "export.formats": ["tflite", "tflite-int8"]}
    summary = tfmill.run(class_folders("data", size=(24, 24)), workdir="work", settings=chosen)
    assert summary["status"] == "pushed"
    assert summary["metrics"]["accuracy"] > 0.9
    assert json.loads(Path(summary["model"], "assets.extra/model_card.json").read_text())["tuned"]["shift"]


@pytest.mark.parametrize(("dtype", "tolerance"), [(tf.float32, 1e-5), (tf.bfloat16, 0.01)])
def test_the_fused_activation_has_the_plain_ones_values_and_gradient(dtype, tolerance):
    x = tf.cast(tf.linspace(-20.0, 20.0, 161), dtype)

    def values_and_gradient(activation, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = 2 * activation(x)
        return tf.cast([y, tape.gradient(y, x)], tf.float32)

    expected = values_and_gradient(convnet_blocks.quick_gelu, tf.cast(x, tf.float32))
    found = values_and_gradient(convnet_blocks.fused(convnet_blocks.quick_gelu), x)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=1e-5)
