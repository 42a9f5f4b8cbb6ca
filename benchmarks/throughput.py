"""The default model's step on real, augmented batches, against one constant batch. Argument: a folder of records."""

import json
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import tfmill
from benchmarks.measuring import in_turns

_STEPS = 8


def stepper(records: str, settings: dict[str, object]) -> tuple[Callable[[Any], Any], Callable[[int], Any]]:
    """The Trainer's own step, and a function that reads a batch for it."""
    import tensorflow as tf

    from tfmill.training import job, train

    pixels, _ = next(tfmill.dataset(records, batch_size=2000, seed=0).as_numpy_iterator())
    constants = {"mean": pixels.mean((0, 1, 2)).tolist(), "deviation": pixels.std((0, 1, 2)).tolist()}
    recipe = tfmill.load_recipe(records, settings=settings)
    training = train.Training(job.Job(recipe.to_json(), records, constants, tempfile.gettempdir()))
    loop, learner, random = training.loop(tf.summary.create_noop_writer()), training.learner, np.random.default_rng(0)
    learner.design.initialize(training.network)
    order, last = learner.order(random, _STEPS, loop.batch_size), learner.design.epochs - 1  # at full size
    noise = random.random((loop.batch_size, learner.NOISE), np.float32)
    return loop.stepper, lambda at: loop.stepper.distribute(order[at], noise, last)


def main(records: str) -> dict[str, float]:
    (real, read), (bare, read_bare) = stepper(records, {}), stepper(records, {"train.augment": []})
    constant = read_bare(0)
    with ThreadPoolExecutor(1) as pool:
        calls = {
            "real": lambda: [float(real(batch).mean) for batch in pool.map(read, range(_STEPS))],
            "constant": lambda: [float(bare(constant).mean) for _ in range(_STEPS)],
        }
        return in_turns(calls, 4, 1)


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
