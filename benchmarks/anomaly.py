"""Scores tfmill's anomaly detector or anomalib's PatchCore on a folder in MVTec AD's layout."""

import argparse
import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks import environments
from benchmarks.measuring import REFUSED, metrics_with_leaks, print_row, run_python, run_tfmill, step_seconds

_FITTING_STEPS = ("ExampleGen", "StatisticsGen", "SchemaGen", "DataHealth", "ExampleValidator", "Transform", "Trainer")
_TIMED_IMAGES = 40


def keep_good(data: Path, count: int) -> None:
    """Removes all but so many random training images."""
    files = sorted(data.glob("train/good/*"))
    for file in random.Random(0).sample(files, len(files) - count):
        file.unlink()


def contaminate(data: Path, fraction: float) -> list[str]:
    """Moves random defects from the test split to the good training images, and returns their new names."""
    defects = sorted(file for file in data.glob("test/*/*") if file.parent.name != "good")
    count = round(len(list(data.glob("train/good/*"))) * fraction / (1 - fraction))
    names = []
    for file in random.Random(0).sample(defects, count):
        names.append(f"train/good/{file.parent.name}-{file.name}")
        file.rename(data / names[-1])
    return names


def measure_tfmill(data: Path, settings: Sequence[str], planted: Sequence[str], workdir: Path) -> None:
    flags = (f"--set={setting}" for setting in settings)
    run = run_tfmill("run", data, "--workdir", workdir, *flags, statuses=(0, REFUSED))
    scores = (f"{name} {value:.3f}" for name, value in metrics_with_leaks(run.output).items())
    fit_seconds = sum(step_seconds(run, step) for step in _FITTING_STEPS)
    times = (f"fit {fit_seconds:.0f} s", f"run {run.seconds:.0f} s")
    print_row(data.name, "tfmill", *scores, *times, f"{run.gigabytes:.1f} GB", run.output["status"])
    print_row(*(f"{name} {value:.2f}" for name, value in run.output["details"].items()))
    notes = run.output["trained"]["notes"]
    print_row(*notes, *(check["text"] for check in run.output["checks"]))
    if planted:
        print_row("planted", *planted)
    if run.output["status"] == "pushed":
        print_row(f"latency {1000 * latency(workdir, sorted(data.glob('test/*/*'))[:_TIMED_IMAGES]):.0f} ms")


def latency(workdir: Path, files: Sequence[Path]) -> float:
    """The median time from one file to its score, with the model loaded."""
    import tfmill

    seconds = []
    with tfmill.load(workdir) as model:
        for file in files:
            started = time.perf_counter()
            model.predict([file])
            seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def measure_patchcore(data: Path, coreset: float) -> None:
    python = environments.anomalib_python()
    results = run_python("-m", "benchmarks.anomaly_peer.patchcore", data, str(coreset), python=python).output
    scores = (f"{name} {results[name]:.3f}" for name in ("auroc", "pixel_auroc"))
    times = (f"fit {results['fit_seconds']:.0f} s", f"latency {1000 * results['latency']:.0f} ms")
    print_row(data.name, f"PatchCore, {coreset:.0%} coreset", *scores, *times)
    print_row(f"latency with a bank of the default size {1000 * results['default_latency']:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of tfmill's")
    parser.add_argument("--good", type=int, metavar="N", help="train on only so many images")
    parser.add_argument("--bad", type=float, default=0, metavar="FRACTION", help="of defects among the good images")
    parser.add_argument("--patchcore", type=float, metavar="CORESET", help="measure it instead; its default is 0.1")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        data = Path(shutil.copytree(arguments.data, Path(scratch, arguments.data.name)))
        if arguments.good:
            keep_good(data, arguments.good)
        planted = contaminate(data, arguments.bad)
        if arguments.patchcore:
            measure_patchcore(data, arguments.patchcore)
        else:
            measure_tfmill(data, arguments.set, planted, Path(scratch, "work"))


if __name__ == "__main__":
    main()
