import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from sklearn.datasets import load_digits

import tfmill
from tests import making
from tests.making import FAST, weights
from tfmill.base import events
from tfmill.modalities import augmentation
from tfmill.modalities.image import flipping, image_augmentation
from tfmill.models import convnet
from tfmill.models.head_config import HeadConfig
from tfmill.store import reuse
from tfmill.store.results import Trained
from tfmill.training import hardware
from tfmill.training.clock import Clock
from tfmill.training.loop import Loop


def test_an_interrupted_run_resumes_and_ends_with_the_same_weights(pushed):
    class Interrupts(events.Listener):
        def row(self, cells):
            raise KeyboardInterrupt

    shutil.copytree(pushed.workdir, "work", ignore=shutil.ignore_patterns("Trainer", "Evaluator", "serving"))
    with pytest.raises(KeyboardInterrupt), events.listening(Interrupts()):
        tfmill.run(pushed.data, workdir="work", settings=FAST)
    summary = tfmill.run(pushed.data, workdir="work", settings=FAST)
    assert summary["steps"]["Trainer"]["resumed_from_step"] == 8
    assert (weights(summary["model"]) == weights(pushed.summary["model"])).all()


@pytest.mark.parametrize("settings", [{"train.strategy": "mirrored"}, {"train.precision": "float16"}], ids=str)
@pytest.mark.slow
def test_other_strategies_and_precisions_learn_too(pushed, settings):
    shutil.copytree(pushed.workdir, "work", ignore=shutil.ignore_patterns("serving"))
    assert tfmill.run(pushed.data, workdir="work", settings=FAST | settings)["metrics"]["accuracy"] > 0.9


def test_float32_is_chosen_on_a_cpu_without_bfloat16():
    assert hardware.cpu_precision("flags : avx2 avx512f") == "float32"
    assert hardware.cpu_precision("flags : avx2 avx512_bf16") == "bfloat16"


def test_a_model_that_is_quick_in_float32_leaves_it_only_for_matrix_units():
    assert hardware.cpu_precision("flags : avx2 avx512_bf16", fast_in_float32=True) == "float32"
    assert hardware.cpu_precision("flags : avx512_bf16 amx_bf16", fast_in_float32=True) == "bfloat16"


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 300, 3), (8, 8, 1), (168, 224, 3)])
def test_the_default_model_takes_any_image_size(shape):
    network = convnet.build(shape, HeadConfig(2), (8, 8, 8), -(-max(shape) // 80), 0.6, tf.nn.relu, lambda maps: True)
    assert network(tf.zeros((2, *shape)), training=True).shape == (2, 2)


def test_digits_are_not_flipped_and_symmetric_things_are():
    digits, random = load_digits(), np.random.default_rng(0)
    assert not flipping.mirror_keeps_labels(digits.images[..., None], digits.target)
    things = np.stack([making.shape(kind, random) for kind in ("ring", "stripes") * 50])
    assert flipping.mirror_keeps_labels(things, np.arange(100) % 2)


def test_a_shift_moves_each_image_by_its_own_amount():
    images = np.zeros((2, 32, 32, 1), np.float32)
    images[:, 10, 10] = 1
    shifted = image_augmentation.shift(tf.constant(images), tf.constant([[0, 0, 0.0, 0.99], [0, 0, 0.5, 0.5]])).numpy()
    assert np.argwhere(shifted[..., 0]).tolist() == [[0, 12, 8], [1, 10, 10]]


@pytest.mark.slow
def test_callbacks_carry_on_where_an_interrupted_run_left_them(pushed):
    class Interrupts(events.Listener):
        def row(self, cells):
            if cells["epoch"] == "4/12":
                raise KeyboardInterrupt

    # The loss is made to look worse from the third epoch on, so both callbacks are mid-way at the interruption.
    worse = "import keras\ndef make():\n    return keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: logs.update(val_loss=abs(epoch - 1)))"
    halves = "import keras\ndef make():\n    return keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=2)"
    callbacks = [f"{making.put('worse.py', worse)}:make", f"{making.put('halves.py', halves)}:make", "early_stopping"]
    settings = {"train.model": "linear", "train.epochs": 12, "train.patience": 5, "train.callbacks": callbacks}
    for name in ("straight", "resumed"):
        shutil.copytree(pushed.workdir, name, ignore=shutil.ignore_patterns("Trainer", "Evaluator", "serving"))
    with pytest.raises(KeyboardInterrupt), events.listening(Interrupts()):
        tfmill.run(pushed.data, workdir="resumed", settings=settings)
    runs = [tfmill.run(pushed.data, workdir=name, settings=settings) for name in ("straight", "resumed")]
    straight, resumed = (reuse.find(Path(run["steps"]["Trainer"]["folder"]), Trained).result for run in runs)
    assert resumed.resumed_from_step > 0
    assert [row["loss"] for row in resumed.history] == [row["loss"] for row in straight.history]
    assert len(straight.history) == 7
    assert (weights(runs[0]["candidate"]) == weights(runs[1]["candidate"])).all()


@pytest.mark.slow
def test_a_program_that_loaded_tensorflow_without_onednn_is_told():
    code = (
        "import os; os.environ['TF_ENABLE_ONEDNN_OPTS'] = '0'; import tensorflow; del os.environ['TF_ENABLE_ONEDNN_OPTS']\n"
        "from tfmill import cli; cli.main(['run', '--set=train.model=linear', '--set=train.epochs=1'])"
    )
    assert "oneDNN is off" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


@pytest.mark.slow
def test_a_budget_ends_the_schedule_early_and_whole(rerun, monkeypatch):
    seconds, rates, real = itertools.count(20, -1), [], Loop._set_learning_rate
    monkeypatch.setattr(Clock, "seconds_left", lambda self: next(seconds))  # a step takes one
    monkeypatch.setattr(Loop, "_set_learning_rate", lambda self, rate: rates.append(rate) or real(self, rate))
    summary = rerun({"train.epochs": 1000, "train.minutes": 1})
    assert (len(rates), rates[-1] < 0.06 * rates[0], summary["status"]) == (21, True, "pushed")
    assert "To fit train.minutes, 7,979 steps were left out of 8,000." in summary["trained"]["notes"]


def test_crops_and_turns_move_pixels_as_stated_also_under_xla():
    rows = tf.cast(np.indices((2, 41, 41, 1))[1], tf.float32)
    noise = tf.constant([[0.0] * augmentation.NUMBERS, [0.5] * augmentation.NUMBERS])
    cropped, turned = (
        tf.function(one, jit_compile=True)(rows, noise)[..., 0]
        for one in (image_augmentation.crop, image_augmentation.rotate)
    )
    np.testing.assert_allclose(cropped[:, ::40, 0], [[0, 28], [3, 37]], atol=1e-3)
    np.testing.assert_allclose(turned[:, 20, 30], [20 + 10 * np.sin(np.pi / 12), 20], atol=1e-3)
    red = image_augmentation.colour(tf.constant([[[[200.0, 50, 50]]]] * 2), noise)
    np.testing.assert_allclose(red[:, 0, 0], [[153, 58.5, 58.5], [200, 50, 50]], atol=1e-3)
