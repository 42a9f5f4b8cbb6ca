"""Later epochs prefer the examples that are not learned yet."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfmill
from tests.making import class_folders, converted
from tfmill import tasks
from tfmill.config.settings import Train
from tfmill.models import convnet
from tfmill.store.records import Records
from tfmill.tasks.classification import learner as classifier
from tfmill.tasks.learner import Context
from tfmill.training import hardware
from tfmill.training.hard_example_sampling import HardExampleSampler
from tfmill.training.stepper import Stepper


@pytest.fixture(autouse=True)
def few_count_as_many(monkeypatch):
    monkeypatch.setattr(classifier, "_TO_FOCUS", 50)
    small = convnet.FOCUSED["standard"]._replace(widths=(8, 16), epochs=10, fewest_steps=0, focused_length=0.5)
    monkeypatch.setitem(convnet.FOCUSED, "standard", small)


def learner_of(**settings):
    data = Records.open(Path("out"))
    task, layout = tasks.restore(data.description)
    return task.learner(Context(layout, Train(**settings), data.split("train"), {"mean": [120.0], "deviation": [60.0]}))


def test_hard_examples_come_more_often_and_none_over_twice():
    focus, losses = HardExampleSampler(1000, 1), np.random.default_rng(0).permutation(1000).astype(np.float32)
    losses[losses == 999] = 1e9
    focus.note(np.arange(1000), losses)
    focus.end_epoch()
    focus.note(np.arange(1000), -losses)  # of the epoch under way, whose order must stay as it is
    times = np.bincount(focus.order(np.random.default_rng(1), 10, 100).ravel(), minlength=1000)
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
def test_only_the_default_network_focuses_on_many_pictures_in_plain_epochs(counts, settings, focuses):
    converted(class_folders("data", counts=(("train", counts), ("test", 1))))
    assert bool(learner_of(**settings).design.focus_from) == focuses


def test_focused_epochs_may_be_shorter():
    converted(class_folders("data"))
    assert learner_of().epoch_lengths(16) == [8, 8] + [4] * 8


@pytest.mark.slow
def test_each_loss_comes_back_in_the_place_of_its_example_from_two_devices():
    converted(class_folders("data"))
    learner, strategy = learner_of(), hardware.set_up(Train(strategy="mirrored")).strategy
    real = learner.losses
    learner.losses = lambda network, batch: 0 * real(network, batch) + tf.cast(batch["label"], tf.float32)
    with strategy.scope():
        learner.setup()
        network = learner.design.build()
        network.optimizer = keras.optimizers.SGD()
        network.optimizer.build(network.trainable_variables)
    stepper, rows = Stepper(strategy, learner, network), np.arange(16)[::-1]
    each = stepper(stepper.distribute(rows, np.zeros((16, learner.NOISE), np.float32), 0)).each
    assert strategy.num_replicas_in_sync == 2 and each.numpy().tolist() == learner.labels[rows].tolist()


@pytest.mark.slow
def test_a_focused_run_resumes_within_an_epoch_and_ends_with_the_same_weights(monkeypatch):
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
