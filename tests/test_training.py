import shutil

import numpy as np
import pytest
import tensorflow as tf
from sklearn.datasets import load_digits

import tfmill
from tests import making
from tests.making import FAST, weights
from tfmill.core.base import events
from tfmill.core.tasks.classification import augment
from tfmill.core.tasks.classification.layout import Classes
from tfmill.core.tasks.classification.models import fast
from tfmill.core.training import hardware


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
def test_other_strategies_and_precisions_learn_too(pushed, settings):
    shutil.copytree(pushed.workdir, "work", ignore=shutil.ignore_patterns("serving"))
    assert tfmill.run(pushed.data, workdir="work", settings=FAST | settings)["metrics"]["accuracy"] > 0.9


def test_float32_is_chosen_on_a_cpu_without_bfloat16():
    assert hardware.cpu_precision("flags : avx2 avx512f") == "float32"
    assert hardware.cpu_precision("flags : avx2 avx512_bf16") == "bfloat16"


def test_a_model_that_is_quick_in_float32_leaves_it_only_for_matrix_units():
    assert hardware.cpu_precision("flags : avx2 avx512_bf16", quick_in_float32=True) == "float32"
    assert hardware.cpu_precision("flags : avx512_bf16 amx_bf16", quick_in_float32=True) == "bfloat16"


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 300, 3), (8, 8, 1), (168, 224, 3)])
def test_the_default_model_takes_any_picture_size(shape):
    network = fast._network(
        Classes(("a", "b"), shape, "stretch"), (8, 8, 8), -(-max(shape) // 80), 0.6, tf.nn.relu, True
    )
    assert network(tf.zeros((2, *shape)), training=True).shape == (2, 2)


def test_digits_are_not_flipped_and_symmetric_things_are():
    digits, random = load_digits(), np.random.default_rng(0)
    assert not augment.mirror_is_harmless(digits.images[..., None], digits.target)
    things = np.stack([making.shape(kind, random) for kind in ("ring", "stripes") * 50])
    assert augment.mirror_is_harmless(things, np.arange(100) % 2)


def test_a_shift_moves_each_picture_by_its_own_amount():
    images = np.zeros((2, 32, 32, 1), np.float32)
    images[:, 10, 10] = 1
    shifted = augment.shift(tf.constant(images), tf.constant([[0, 0, 0.0, 0.99], [0, 0, 0.5, 0.5]])).numpy()
    assert np.argwhere(shifted[..., 0]).tolist() == [[0, 12, 8], [1, 10, 10]]
