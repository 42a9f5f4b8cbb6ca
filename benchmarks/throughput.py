"""The default model's step on real, augmented batches, against one constant batch. Argument: a folder of records."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import training
from tfmill.core.formats.records import Records
from tfmill.core.recipe.settings import Train
from tfmill.core.training.stepper import Stepper

_ROUNDS, _STEPS = 4, 8


def stepper(records: Records, settings: Train) -> tuple[Stepper, Any]:
    learner, _, _, step = training.start(records, records.split("train"), settings)
    random, last = np.random.default_rng(0), learner.design.epochs - 1  # whose pictures have their full size
    order = learner.order(random, 100, learner.design.batch_size)
    return step, lambda at: step.distribute(order[at], random.random((order.shape[1], learner.NOISE), np.float32), last)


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
