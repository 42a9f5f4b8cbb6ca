"""Scores the default model on a folder of photos, over several seeds, and then times a run with 5% more images.

python -m benchmarks.photos DATA [--preset best] [--per-class 100] [--strangers FOLDER] [--grow] [--flip 20]
"""

import argparse
import random
import statistics
import tempfile
from pathlib import Path

import numpy as np

import tfmill
from benchmarks import measuring
from tfmill.tasks.classification.calibration import Reliability


def linked(data: Path, home: Path, per_class: int | None) -> list[Path]:
    """Lays out DATA/SPLIT/CLASS/* again, with so many training images a class. Returns those."""
    for folder in data.glob("*/*/"):
        (target := home / folder.relative_to(data)).mkdir(parents=True)
        for file in sorted(folder.iterdir())[: per_class if folder.parent.name == "train" else None]:
            (target / file.name).symlink_to(file.resolve())
    return sorted(home.glob("train/*/*"))


def scores(data: Path, scratch: Path, preset: str, seeds: int, strangers: Path | None) -> None:
    runs = []
    for seed in range(seeds):
        settings = f"--set=train.preset={preset}", f"--set=train.seed={seed}"
        runs.append(run := measuring.tfmill("run", data, "--workdir", scratch / f"work-{seed}", *settings))
        columns = np.load(Path(run.output["steps"]["Evaluator"]["folder"], "scores.npz"))
        error = Reliability.of(columns["confidence"], columns["label"] == columns["predicted"]).error
        score = measuring.whole_test_set(run.output)[metric := run.output["metric"]]
        measuring.row(f"seed {seed}", f"{metric} {score:.4f}", f"ECE {error:.3f}", f"{run.seconds:.0f} s")
        measuring.row(*run.output["trained"]["notes"])
    mean = statistics.mean(measuring.whole_test_set(run.output)[metric] for run in runs)
    measuring.row("mean", f"{mean:.4f}", f"{statistics.mean(run.seconds for run in runs):.0f} s")
    for folder in [strangers, *(one for one in data.iterdir() if one.name != "train")] if strangers else ():
        unsure = [answer["unsure"] for answer in tfmill.predict(scratch / "work-0", folder)]
        measuring.row(f"unsure on {folder.name}", f"{sum(map(bool, unsure))} of {len(unsure)}")


def growth(data: Path, training: list[Path], scratch: Path) -> None:
    later = {file: file.readlink() for file in training[::21]}
    for file in later:
        file.unlink()
    first = measuring.tfmill("run", data, "--workdir", scratch / "growing")
    for file, target in later.items():
        file.symlink_to(target)
    second = measuring.tfmill("run", data, "--workdir", scratch / "growing", statuses=(0, 3))
    before, after = (run.output["steps"]["Trainer"]["seconds"] for run in (first, second))
    measuring.row("the Trainer", f"{before} s", f"{after} s with {len(later)} more", f"{after / before:.2f}")


def flips(data: Path, training: list[Path], count: int) -> None:
    draw, flipped = random.Random(0), set()
    for file in draw.sample(training, count):
        other = draw.choice(sorted(set(data.glob("train/*")) - {file.parent}))
        flipped.add(str(file.rename(other / f"{file.parent.name}-{file.name}").relative_to(data)))
    health = tfmill.check(data)
    found = flipped & {one["path"] for one in health["suspect_labels"][: count * 3 // 2]}
    measuring.row(f"{len(found)} of {count} flipped labels among the first {count * 3 // 2}", health["no_class"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--preset", default="standard")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--per-class", type=int, help="train on the first so many images of each class")
    parser.add_argument("--strangers", type=Path, help="images of other things, of which the model should be unsure")
    parser.add_argument("--grow", action="store_true")
    parser.add_argument("--flip", type=int, default=0, help="mislabel so many training images, and look for them")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        training = linked(arguments.data, data := (scratch := Path(name)) / "data", arguments.per_class)
        if arguments.seeds:
            scores(data, scratch, arguments.preset, arguments.seeds, arguments.strangers)
        if arguments.grow:
            growth(data, training, scratch)
        if arguments.flip:
            flips(data, training, arguments.flip)


if __name__ == "__main__":
    main()
