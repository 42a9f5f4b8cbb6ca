"""The default model's step on real, augmented batches, against one constant batch. Argument: a folder of records."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from tfmill.components import tasks
from tfmill.components.records import Records
from tfmill.components.settings import Train
from tfmill.components.tasks.learner import Context
from tfmill.components.trainer import hardware, options
from tfmill.components.trainer.stepper import Stepper

_ROUNDS, _STEPS = 4, 8


def stepper(records: Records, settings: Train) -> tuple[Stepper, Any]:
    task, layout = tasks.restore(records.description)
    learner = task.learner(Context(layout, settings, records.split("train"), {"mean": [120.0], "deviation": [60.0]}))
    machine = hardware.set_up(settings)
    with machine.strategy.scope(), hardware.precision(hardware.fastest_precision(machine.kind)):
        learner.setup()
        network, optimizer = learner.design.build(), options.optimizer(settings, learner.design, 1)
        optimizer.build(network.trainable_variables)
    step, random = Stepper(machine.strategy, learner, network, optimizer), np.random.default_rng(0)
    order = learner.order(random, 100, learner.design.batch_size)
    return step, lambda at: step.distribute(order[at], random.random((order.shape[1], learner.NOISE), np.float32), 0)


def main(folder: Path) -> dict[str, float]:
    records = Records.open(folder)
    (real, read), (bare, read_bare) = stepper(records, Train()), stepper(records, Train(augment=()))
    constant, seconds = read_bare(0), {"real": 0.0, "constant": 0.0}
    with ThreadPoolExecutor(1) as pool:
        for round_ in range(_ROUNDS + 1):  # they take turns, since the machine's speed wanders; the first warms up
            for name in seconds:
                started = time.monotonic()
                for batch in pool.map(read, range(_STEPS)) if name == "real" else [constant] * _STEPS:
                    float((real if name == "real" else bare)(batch))
                seconds[name] += (time.monotonic() - started) * bool(round_)
    return seconds


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]))))
