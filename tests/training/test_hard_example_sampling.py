"""Later epochs prefer the examples that are not learned yet."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfmill
from tests.estimators import objective_of
from tests.making import class_folders, converted
from tfmill.config.settings import Train
from tfmill.models import convnet
from tfmill.tasks.classification import estimator
from tfmill.training import hardware, runtime
from tfmill.training.hard_example_sampling import HardExampleSampler
from tfmill.training.stepper import Stepper


@pytest.fixture(autouse=True)
def few_count_as_many(monkeypatch):
    monkeypatch.setitem(estimator._FEWEST_FOR_HARD_EXAMPLES, "image", 50)
    usual = convnet.HARD_EXAMPLE_PRESETS["standard"]
    small = usual._replace(widths=(8, 16), epochs=10, fewest_steps=0, hard_epoch_fraction=0.5)
    monkeypatch.setitem(convnet.HARD_EXAMPLE_PRESETS, "standard", small)


def objective_with(**settings):
    return objective_of(Train(**settings), {"mean": [120.0], "deviation": [60.0]})


def test_hard_examples_come_more_often_and_none_over_twice():
    sampler, losses = HardExampleSampler(1000, 1), np.random.default_rng(0).permutation(1000).astype(np.float32)
    losses[losses == 999] = 1e9
    sampler.note(np.arange(1000), losses)
    sampler.end_epoch()
    sampler.note(np.arange(1000), -losses)  # of the epoch under way, whose order must stay as it is
    times = np.bincount(sampler.order(np.random.default_rng(1), 10, 100).ravel(), minlength=1000)
    assert times.max() == 2
    assert times[losses >= 750].mean() > 1.6 and 0 < times[losses < 250].mean() < 0.2


@pytest.mark.parametrize(
    ("counts", "settings", "focuses"),
    [
        (20, {}, True),
        (10, {}, False),
        (20, {"balance": "sampling"}, False),
        (20, {"augment": ("mixup",)}, False),
        (20, {"epochs": 5}, False),
        (20, {"model": "dense"}, False),
    ],
)
def test_only_the_default_network_samples_hard_examples_of_many_images_in_plain_epochs(counts, settings, focuses):
    converted(class_folders("data", counts=(("train", counts), ("test", 1))))
    assert bool(objective_with(**settings).config.hard_examples_from) == focuses


def test_epochs_of_hard_examples_may_be_shorter():
    converted(class_folders("data"))
    assert runtime._epoch_lengths(objective_with(), 16) == [8, 8] + [4] * 8


@pytest.mark.slow
def test_each_loss_comes_back_in_the_place_of_its_example_from_two_devices():
    converted(class_folders("data"))
    objective, strategy = objective_with(), hardware.set_up(Train(strategy="mirrored")).strategy
    real = objective.losses
    objective.losses = lambda network, batch: 0 * real(network, batch) + tf.cast(batch["labels"], tf.float32)
    with strategy.scope():
        objective.setup()
        network = objective.config.build()
        network.optimizer = keras.optimizers.SGD()
        network.optimizer.build(network.trainable_variables)
    stepper, rows = Stepper(strategy, objective, network), np.arange(16)[::-1]
    each = stepper(stepper.distribute(rows, np.zeros((16, objective.RANDOM_NUMBERS), np.float32), 0)).per_example
    assert strategy.num_replicas_in_sync == 2 and each.numpy().tolist() == objective.labels[rows].tolist()


@pytest.mark.slow
def test_a_run_on_hard_examples_resumes_within_an_epoch_and_ends_with_the_same_weights(monkeypatch):
    def run():
        summary = tfmill.run("data", workdir="work", settings={"train.batch_size": 16})
        return summary, Path(summary["model"], "variables/variables.data-00000-of-00001")

    def weights(file):
        reader = tf.train.load_checkpoint(str(file.with_name("variables")))
        names = sorted(name for name in reader.get_variable_to_shape_map() if name.startswith("variables/"))
        return np.concatenate([reader.get_tensor(name).ravel() for name in names])

    def interrupted(self, rows, losses):
        if len(noted) == 26:
            raise KeyboardInterrupt
        noted.append(real(self, rows, losses))

    class_folders("data")
    whole, file = run()
    expected, noted, real = weights(file), [], HardExampleSampler.note
    assert whole["metrics"]["accuracy"] > 0.9
    for folder in ("serving", "steps/Trainer", "steps/Evaluator"):
        shutil.rmtree(Path("work", folder))
    monkeypatch.setattr("tfmill.training.loop._CHECKPOINT_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(HardExampleSampler, "note", interrupted)
        run()
    resumed, file = run()
    assert resumed["steps"]["Trainer"]["resumed_from_step"] == 26
    assert (weights(file) == expected).all()
