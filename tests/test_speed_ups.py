"""The short cuts give what the long way gives."""

import json
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import psutil
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfmill
from tests import making
from tests.making import class_folders, converted, put, snapshot
from tfmill import TfmillError
from tfmill.core import tasks
from tfmill.core.base import threads
from tfmill.core.conversion import convert, processes
from tfmill.core.formats.records import Records
from tfmill.core.recipe.settings import Train
from tfmill.core.tasks import winograd
from tfmill.core.tasks.classification import serving
from tfmill.core.tasks.classification.layout import Classes
from tfmill.core.tasks.classification.models import blocks, fast
from tfmill.core.tasks.learner import Context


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
        network = fast._network(Classes(("a", "b"), shape, "stretch"), (8, 8), 1, 0.6, blocks.smooth, by_winograd)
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
    network = fast._network(Classes(("a", "b"), (8, 8, 3), "stretch"), (5,), 1, 0.6, tf.nn.relu, True)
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
def test_early_epochs_see_smaller_pictures_and_the_last_never_does(side, train, expected):
    converted(class_folders("data", counts=(("train", 4), ("test", 1)), size=(side, side)))
    data, seen = Records.open(Path("out")), []
    task, layout = tasks.restore(data.description)
    learner = task.learner(Context(layout, train, data.split("train"), {"mean": [0.0], "deviation": [1.0]}))
    learner.setup()
    for epoch in range(train.epochs):
        batch = learner.prepare(np.arange(2), np.zeros((2, learner.NOISE), np.float32), epoch)
        learner.losses(lambda images, training: (seen.append(images.shape[1:3]), tf.zeros((2, 3)))[1], batch)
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
def test_the_served_answer_is_the_mean_over_its_views(tuned, marks):
    images, seen = np.zeros((1, 8, 8, 1), np.float32), []
    images[0, 2, 2] = 1

    def network(view):
        seen.extend(np.argwhere(np.asarray(view)[0, ..., 0]).tolist())
        return tf.constant([[0.0, len(seen)]])

    chances = serving.probabilities(network, images, tuned).numpy()[0]
    assert seen == marks
    assert np.log(chances[1] / chances[0]) == pytest.approx((len(marks) + 1) / 2, rel=1e-5)


def test_best_serves_its_views_in_a_session_and_in_tflite(monkeypatch):
    monkeypatch.setitem(fast.PRESETS, "best", fast.PRESETS["best"]._replace(widths=(8, 16)))
    chosen = {"train.preset": "best", "train.epochs": 6, "export.formats": ["tflite", "tflite-int8"]}
    summary = tfmill.run(class_folders("data", size=(24, 24)), workdir="work", settings=chosen)
    assert summary["status"] == "pushed"
    assert summary["metrics"]["accuracy"] > 0.9
    assert json.loads(Path(summary["model"], "assets.extra/model_card.json").read_text())["tuned"]["shift"]


def test_helper_processes_write_the_same_files(monkeypatch):
    data = class_folders("data", counts=(("", 150),))
    put(data / "bars/odd.png", making.noise(0, (20, 30, 3)))
    put(data / "dots/broken.png", b"\x89PNG")
    tfmill.convert(data, "alone", settings={"data.max_skipped": 0.1})
    monkeypatch.setattr(convert, "_cores", lambda *arguments: (2, True))
    monkeypatch.setattr(convert, "_CHUNK_ITEMS", 50)
    pools, real = [], threads.ahead
    monkeypatch.setattr(
        threads, "ahead", lambda pool, *rest: (pools.append(pool.submit(os.getpid).result()), real(pool, *rest))[1]
    )
    tfmill.convert(data, "helped", settings={"data.max_skipped": 0.1})
    assert snapshot("helped") == snapshot("alone")
    assert pools and not any(map(psutil.pid_exists, pools))


def test_the_death_of_a_helper_is_explained(monkeypatch):
    monkeypatch.setattr(convert, "_cores", lambda *arguments: (2, True))
    monkeypatch.setattr(threads, "ahead", lambda pool, *rest: pool.submit(os._exit, 9).result())
    with pytest.raises(TfmillError, match="Did memory run out"):
        converted(class_folders("data"))


def test_helpers_end_with_a_parent_that_is_killed():
    code = f"import os; from {processes.__name__} import pool; pool(2).submit(int).result(); os.kill(os.getpid(), 9)"
    # The helpers share the parent's stderr, so this returns only once they are gone.
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120).returncode == -9


def test_a_helper_needs_neither_tensorflow_nor_beam():
    modules = ["conversion.encoding", "sources.detect", "tasks.classification.layout", "tasks.restoration.layout"]
    code = "".join(f"import tfmill.core.{name}; " for name in modules) + "import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "numpy" in loaded
    assert not {"tensorflow", "apache_beam"} & set(loaded)
