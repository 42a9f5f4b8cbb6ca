"""Tries changes to a preset: trains on four fifths of CIFAR-10's training set, and scores the other fifth."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import training
from benchmarks.measuring import row
from tfmill.core.formats.records import Records
from tfmill.core.recipe.settings import Train
from tfmill.core.tasks.classification import serving
from tfmill.core.tasks.classification.models import blocks, fast
from tfmill.core.tasks.classification.preprocessing import parse
from tfmill.core.tasks.preprocessing import normalize
from tfmill.core.training import options

_ACTIVATIONS = {"relu": fast.PRESETS["quick"].activation, "smooth": blocks.smooth}


def trial(records: Records, settings: Train) -> tuple[float, float]:
    """The accuracy, with the views that would be served, and the seconds of training."""
    everything = records.split("train")
    is_held_out = np.arange(len(everything)) % 5 == 0
    learner, network, optimizer, step = training.start(records, everything.where(~is_held_out), settings)
    design, random, started = learner.design, np.random.default_rng(settings.seed), time.monotonic()
    steps = learner.steps_per_epoch(design.batch_size)
    rates = options.rates(settings, design, optimizer, design.epochs * steps)
    assert rates
    for epoch in range(design.epochs):
        for at, rows in enumerate(learner.order(random, steps, design.batch_size)):
            optimizer.learning_rate = rates(epoch * steps + at)
            step(step.distribute(rows, random.random((len(rows), learner.NOISE), np.float32), epoch))
    seconds, tuned, right = time.monotonic() - started, learner.tune(network, None, None), []
    for batch in everything.where(is_held_out).batches():
        images = normalize(parse(batch.read(), learner.context.layout), learner.context.constants)
        right.append(serving.probabilities(network, images, tuned).numpy().argmax(1) == batch.column("label"))
    return float(np.concatenate(right).mean()), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path, help="from: tfmill convert cifar-10-batches-bin --out RECORDS")
    parser.add_argument("changes", nargs="+", help='for each trial, such as {"epochs": 4, "activation": "smooth"}')
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    original = fast.PRESETS[arguments.preset]
    for text in arguments.changes:
        changes: dict[str, Any] = json.loads(text)
        read = {"activation": _ACTIVATIONS.__getitem__, "widths": tuple}
        fast.PRESETS[arguments.preset] = original._replace(
            **{key: read[key](value) if key in read else value for key, value in changes.items()}  # type: ignore[operator]
        )
        accuracy, seconds = trial(Records.open(arguments.records), Train(preset=arguments.preset, seed=arguments.seed))
        row(text, f"{accuracy:.2%}", f"{seconds:.0f} s")


if __name__ == "__main__":
    main()
