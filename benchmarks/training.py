"""The default classifier's training step, without a pipeline around it."""

from typing import Any, NamedTuple

import tfmill.components  # noqa: F401  # isort: skip  # it turns oneDNN on, if it comes before TensorFlow
import keras

from tfmill.core import tasks
from tfmill.core.formats.records import Examples, Records
from tfmill.core.recipe.settings import Train
from tfmill.core.tasks.learner import Context, Learner
from tfmill.core.training import hardware, options
from tfmill.core.training.stepper import Stepper

_CONSTANTS = {"mean": [125.3, 123.0, 113.9], "deviation": [63.0, 62.1, 66.7]}  # of CIFAR-10's training set


class Training(NamedTuple):
    learner: Learner[Any]
    network: keras.Model
    optimizer: keras.Optimizer
    step: Stepper


def start(records: Records, examples: Examples, settings: Train) -> Training:
    task, layout = tasks.restore(records.description)
    learner = task.learner(Context(layout, settings, examples, _CONSTANTS))
    machine = hardware.set_up(settings)
    keras.utils.set_random_seed(settings.seed)
    with machine.strategy.scope(), hardware.precision(hardware.fastest_precision(machine.kind, learner.design)):
        learner.setup()
        network, optimizer = learner.design.build(), options.optimizer(settings, learner.design, 1)
        optimizer.build(network.trainable_variables)
    learner.design.initialize(network)
    return Training(learner, network, optimizer, Stepper(machine.strategy, learner, network, optimizer))
