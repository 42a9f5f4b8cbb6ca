"""Tries changes to a preset: trains on four fifths of CIFAR-10's training set, and scores the other fifth."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import tfmill
from benchmarks import cifar_files, measuring
from benchmarks.measuring import row
from tfmill.models import convnet, convnet_blocks

_ACTIVATIONS = {"relu": convnet.PRESETS["quick"].activation, "smooth": convnet_blocks.smooth}


def trial(data: Path, preset: str, seed: int, wrong: float) -> tuple[float, float]:
    """The accuracy of the model as it would be served, and the Trainer's seconds."""
    pixels, labels = cifar_files.load(data)
    is_held_out = np.arange(len(labels)) % 5 == 0
    random = np.random.default_rng(0)
    labels = np.where(~is_held_out & (random.random(len(labels)) < wrong), random.permutation(labels), labels)
    splits = tuple((pixels[rows], labels[rows]) for rows in (~is_held_out, is_held_out))
    settings = {"train.preset": preset, "train.seed": seed, "health.near_copies": False}
    with tempfile.TemporaryDirectory() as work:  # a fresh one, as a step's key knows nothing of a changed preset
        summary = tfmill.run(splits, workdir=work, settings=settings, push=False)
    return measuring.whole_test_set(summary)["accuracy"], summary["steps"]["Trainer"]["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder cifar-10-batches-bin")
    parser.add_argument("changes", nargs="+", help='for each trial, such as {"epochs": 4, "activation": "smooth"}')
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--wrong", type=float, default=0, help="the share of training labels to draw at random")
    arguments = parser.parse_args()
    original = convnet.FOCUSED[arguments.preset]
    for text in arguments.changes:
        changes: dict[str, Any] = json.loads(text)
        read = {"activation": _ACTIVATIONS.__getitem__, "widths": tuple}
        convnet.FOCUSED[arguments.preset] = original._replace(
            **{key: read[key](value) if key in read else value for key, value in changes.items()}  # type: ignore[operator]
        )
        accuracy, seconds = trial(arguments.data, arguments.preset, arguments.seed, arguments.wrong)
        row(text, f"{accuracy:.2%}", f"{seconds:.0f} s")


if __name__ == "__main__":
    main()
