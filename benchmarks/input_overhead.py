"""Times the default model's training step on real, augmented batches, and on one constant batch."""

import argparse
import json
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import tfmill
from benchmarks.measuring import median_seconds

_STEPS = 8


def step_and_reader(records: str, settings: dict[str, object]) -> tuple[Callable[[Any], Any], Callable[[int], Any]]:
    """Returns the Trainer's own step, and a function that reads the batch of a given index for it."""
    import tensorflow as tf

    from tfmill.training import job, train

    images, _ = next(tfmill.dataset(records, batch_size=2000, seed=0).as_numpy_iterator())
    constants = {"mean": images.mean((0, 1, 2)).tolist(), "deviation": images.std((0, 1, 2)).tolist()}
    recipe = tfmill.load_recipe(records, settings=settings)
    training = train.Training(job.Job(recipe.to_json(), records, constants, tempfile.gettempdir()))
    loop = training.loop(tf.summary.create_noop_writer())
    learner = training.learner
    learner.design.initialize(training.network)

    random = np.random.default_rng(0)
    order = learner.order(random, _STEPS, loop.batch_size)
    noise = random.random((loop.batch_size, learner.NOISE), np.float32)
    last_epoch = learner.design.epochs - 1  # earlier ones train on smaller images
    return loop.stepper, lambda index: loop.stepper.distribute(order[index], noise, last_epoch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", help="a folder that `tfmill convert` wrote")
    records = parser.parse_args().records

    augmented_step, read_batch = step_and_reader(records, {})
    plain_step, read_plain_batch = step_and_reader(records, {"train.augment": []})
    constant_batch = read_plain_batch(0)
    with ThreadPoolExecutor(1) as pool:
        calls = {
            "real": lambda: [float(augmented_step(batch).mean) for batch in pool.map(read_batch, range(_STEPS))],
            "constant": lambda: [float(plain_step(constant_batch).mean) for _ in range(_STEPS)],
        }
        print(json.dumps(median_seconds(calls, rounds=4, warm_up=1)))


if __name__ == "__main__":
    main()
