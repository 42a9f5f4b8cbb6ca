"""What a run costs beside its training: start-up, conversion, and the steps of a run on data that grew a little."""

import statistics
import sys
from pathlib import Path

from benchmarks import environments
from benchmarks.measuring import Measured, compare, measure, tfmill

_TINY = "--set=train.model=linear", "--set=train.epochs=1"
_ROUNDS = 3


def start_up(scratch: Path) -> None:
    sides = {"today": Path(sys.executable), "released": environments.released()}
    seconds: dict[str, list[float]] = {side: [] for side in sides}
    for turn in range(1 + _ROUNDS):  # the first compiles the source
        for side, python in sides.items():
            seconds[side].append(
                tfmill("run", f"--workdir={scratch}/tiny-{side}-{turn}", *_TINY, python=python).seconds
            )
    ours, theirs = (statistics.median(each[1:]) for each in seconds.values())
    compare("a tiny run", ours, "the release", theirs, 0.6)
    importing = measure("-c", "import tensorflow").seconds
    for title, result, bar in (
        ("nothing changed", tfmill("run", f"--workdir={scratch}/tiny-today-0", *_TINY), 0.33),
        ("`--help`", measure("-m", "tfmill", "--help"), 0.1),
        ("a bad recipe", tfmill("run", "--set", "train.optimizer=adamm", statuses=(2,)), 0.1),
    ):
        compare(title, result.seconds, "importing TensorFlow", importing, bar)


def conversion(data: Path, scratch: Path) -> None:
    # In a process of its own: a child's peak memory counts its parent's at the time of the fork.
    make = "import sys, pathlib, benchmarks.cifar_files as c; c.as_png(*map(pathlib.Path, sys.argv[1:]))"
    measure("-c", make, data, png := scratch / "png")
    later = {file: file.read_bytes() for file in sorted(png.glob("*/*/*.png"))[::101]}
    for file in later:
        file.unlink()
    _against_the_loop("binaries", data, scratch / "binaries", 1)
    first = _against_the_loop("PNG files", png, work := scratch / "files", 0.8)
    for file, content in later.items():
        file.write_bytes(content)
    again = tfmill("run", png, f"--workdir={work}", *_TINY, statuses=(0, 3))
    before, after = map(_before_the_trainer, (first, again))
    print("first", before, "again", after, file=sys.stderr)
    compare(
        "1% more PNG files, the steps before the Trainer",
        sum(after.values()),
        "the first run",
        sum(before.values()),
        0.25,
    )
    timed = measure("-m", "benchmarks.throughput", first.output["steps"]["ExampleGen"]["folder"]).output
    compare("training steps with input and augmentation", timed["real"], "on a constant batch", timed["constant"], 1.1)


def _against_the_loop(title: str, data: Path, work: Path, bar: float) -> Measured:
    loop = measure("-m", "benchmarks.plain_loop", data, f"{work}-loop").output["seconds"]
    run = tfmill("run", data, f"--workdir={work}", *_TINY)
    compare(f"ExampleGen, {title}", run.output["steps"]["ExampleGen"]["seconds"], "the plain loop", loop, bar)
    return run


def _before_the_trainer(run: Measured) -> dict[str, float]:
    names = list(steps := run.output["steps"])
    return {name: steps[name]["seconds"] for name in names[: names.index("Trainer")]}
