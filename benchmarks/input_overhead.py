"""Times the default model's training step on real, augmented batches, and on one constant batch."""

import argparse
import json
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from benchmarks.measuring import median_seconds
from benchmarks.training_loop import build_loop
from tfmill.training.loop import Loop

_STEPS = 8


def batch_reader(loop: Loop) -> Callable[[int], Any]:
    """Returns a function that reads the batch of a given index, as the loop would."""
    objective = loop.objective
    random = np.random.default_rng(0)
    order = objective.order(random, _STEPS, loop.batch_size)
    noise = random.random((loop.batch_size, objective.RANDOM_NUMBERS), np.float32)
    last_epoch = objective.config.epochs - 1  # earlier ones train on smaller images
    return lambda index: loop.stepper.distribute(order[index], noise, last_epoch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", help="a folder that `tfmill convert` wrote")
    records = parser.parse_args().records

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        augmented = build_loop(records, {"train.model": "fast"}, folder)
        plain = build_loop(records, {"train.model": "fast", "train.augment": []}, folder)
        read_batch = batch_reader(augmented)
        constant_batch = batch_reader(plain)(0)
        calls = {
            "real": lambda: [float(augmented.stepper(batch).mean) for batch in pool.map(read_batch, range(_STEPS))],
            "constant": lambda: [float(plain.stepper(constant_batch).mean) for _ in range(_STEPS)],
        }
        print(json.dumps(median_seconds(calls, rounds=4, warm_up=1)))


if __name__ == "__main__":
    main()
