"""Scores the default model on a folder of photos, over several seeds.

Options add the out-of-distribution test and the search for wrong labels.
"""

import argparse
import random
import statistics
import tempfile
from pathlib import Path

import numpy as np

import tfmill
from benchmarks.measuring import Measurement, metrics_with_leaks, print_row, run_tfmill
from tfmill.tasks.classification.reliability import Reliability


def link_data(source: Path, data: Path, per_class: int | None) -> list[Path]:
    """Mirrors SPLIT/CLASS/IMAGE with symbolic links, which the benchmark may change. Returns the training images."""
    for source_folder in source.glob("*/*/"):
        folder = data / source_folder.relative_to(source)
        folder.mkdir(parents=True)
        limit = per_class if folder.parent.name == "train" else None
        for file in sorted(source_folder.iterdir())[:limit]:
            (folder / file.name).symlink_to(file.resolve())
    return sorted(data.glob("train/*/*"))


def expected_calibration_error(run: Measurement) -> float:
    """Computes it from the per-example scores that the Evaluator stored."""
    columns = np.load(Path(run.output["steps"]["Evaluator"]["folder"], "scores.npz"))
    return Reliability.of(columns["confidence"], columns["label"] == columns["predicted"]).error


def measure_scores(data: Path, scratch: Path, preset: str, seeds: int) -> None:
    """Prints each seed's score, calibration error and time, and their means."""
    scores = []
    seconds = []
    for seed in range(seeds):
        settings = (f"--set=train.preset={preset}", f"--set=train.seed={seed}")
        run = run_tfmill("run", data, "--workdir", scratch / f"work-{seed}", *settings)
        metric = run.output["metric"]
        scores.append(metrics_with_leaks(run.output)[metric])
        seconds.append(run.seconds)
        error = expected_calibration_error(run)
        print_row(f"seed {seed}", f"{metric} {scores[-1]:.4f}", f"ECE {error:.3f}", f"{run.seconds:.0f} s")
        print_row(*run.output["trained"]["notes"])
    print_row("mean", f"{statistics.mean(scores):.4f}", f"{statistics.mean(seconds):.0f} s")


def count_unsure(workdir: Path, folder: Path) -> None:
    """Prints how many of a folder's images the model marks as unsure."""
    predictions = tfmill.predict(workdir, folder)
    unsure = sum(bool(prediction["unsure"]) for prediction in predictions)
    print_row(f"unsure on {folder.name}", f"{unsure} of {len(predictions)}")


def find_flipped_labels(data: Path, training_images: list[Path], count: int) -> None:
    """Moves images to a wrong class, and prints how many of them `tfmill check` ranks near the top."""
    generator = random.Random(0)
    flipped = set()
    for file in generator.sample(training_images, count):
        other_classes = sorted(set(data.glob("train/*")) - {file.parent})
        moved = file.rename(generator.choice(other_classes) / f"{file.parent.name}-{file.name}")
        flipped.add(str(moved.relative_to(data)))
    health = tfmill.check(data)
    top = count * 3 // 2
    suspects = {suspect["path"] for suspect in health["suspect_labels"][:top]}
    print_row(f"{len(flipped & suspects)} of {count} flipped labels among the first {top}", health["no_class"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder laid out as SPLIT/CLASS/IMAGE")
    parser.add_argument("--preset", default="standard")
    parser.add_argument("--seeds", type=int, default=3, help="how many runs to score; 0 skips them")
    parser.add_argument("--per-class", type=int, help="train on only this many images of each class")
    parser.add_argument("--ood", type=Path, help="out-of-distribution images, which should be marked as unsure")
    parser.add_argument("--flip", type=int, default=0, help="mislabel this many training images, and look for them")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        data = scratch / "data"
        training_images = link_data(arguments.data, data, arguments.per_class)
        if arguments.seeds:
            measure_scores(data, scratch, arguments.preset, arguments.seeds)
        if arguments.seeds and arguments.ood:
            held_out_splits = [split for split in data.iterdir() if split.name != "train"]
            for folder in [arguments.ood, *held_out_splits]:
                count_unsure(scratch / "work-0", folder)
        if arguments.flip:
            find_flipped_labels(data, training_images, arguments.flip)


if __name__ == "__main__":
    main()
