"""Tries changes to a preset: trains on four fifths of CIFAR-10's training set, and scores the other fifth."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import tfmill
from benchmarks import cifar_files
from benchmarks.measuring import metrics_with_leaks, print_row
from tfmill.models import convnet, convnet_blocks

_ACTIVATIONS = {"relu": convnet.PRESETS["quick"].activation, "quick_gelu": convnet_blocks.quick_gelu}


def run_trial(data: Path, preset: str, seed: int, label_noise: float) -> tuple[float, float]:
    """Returns the validation accuracy of the model as it would be served, and the Trainer's seconds."""
    images, labels = cifar_files.load(data)
    is_validation = np.arange(len(labels)) % 5 == 0
    random = np.random.default_rng(0)
    is_noisy = random.random(len(labels)) < label_noise
    noisy_labels = np.where(is_noisy, random.permutation(labels), labels)
    train = (images[~is_validation], noisy_labels[~is_validation])
    validation = (images[is_validation], labels[is_validation])

    settings = {"train.model": "fast", "train.preset": preset, "train.seed": seed, "health.near_copies": False}
    with tempfile.TemporaryDirectory() as workdir:  # a new one, because the step cache cannot see a patched preset
        summary = tfmill.run((train, validation), workdir=workdir, settings=settings, push=False)
    return metrics_with_leaks(summary)["accuracy"], summary["steps"]["Trainer"]["seconds"]


def _parse_changes(text: str) -> dict[str, Any]:
    changes: dict[str, Any] = json.loads(text)
    if "activation" in changes:
        changes["activation"] = _ACTIVATIONS[changes["activation"]]
    if "widths" in changes:
        changes["widths"] = tuple(changes["widths"])
    return changes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder cifar-10-batches-bin")
    parser.add_argument(
        "changes", nargs="+", help='JSON for each trial, such as {"epochs": 4, "activation": "quick_gelu"}'
    )
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--label-noise", type=float, default=0, help="the fraction of training labels to randomize")
    arguments = parser.parse_args()

    original = convnet.HARD_EXAMPLE_PRESETS[arguments.preset]
    for text in arguments.changes:
        convnet.HARD_EXAMPLE_PRESETS[arguments.preset] = original._replace(**_parse_changes(text))
        accuracy, seconds = run_trial(arguments.data, arguments.preset, arguments.seed, arguments.label_noise)
        print_row(text, f"{accuracy:.2%}", f"{seconds:.0f} s")


if __name__ == "__main__":
    main()
