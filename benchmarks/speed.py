"""tfmill beside the textbook TFX pipeline and a plain loop, on CIFAR-10. Prints a Markdown table."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import cifar_files
from benchmarks.measuring import Measured, measure, row, tfmill


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder cifar-10-batches-bin")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the runs")
    parser.add_argument("--seeds", default="quick=3,standard=3,best=2", help="how many runs of each preset")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = arguments.keep or temporary
        seeds = {preset: int(count) for preset, count in (part.split("=") for part in arguments.seeds.split(","))}
        row("What", "Measured", "Ratio", "Bar")
        row(*["---"] * 4)
        _conversion(arguments.data, Path(scratch))
        _pipelines(arguments.data, Path(scratch), seeds)
        _start_up(_command(arguments.data, Path(scratch), next(iter(seeds)), 0))


def _conversion(data: Path, scratch: Path) -> None:
    cifar_files.as_png(data, scratch / "png")
    for title, folder, bar in (("binaries", data, 1.5), ("PNG files", scratch / "png", 0.8)):
        loop = measure("-m", "benchmarks.plain_loop", folder, scratch / f"loop-{bar}").output["seconds"]
        work = scratch / f"convert-{bar}"
        # A bound that names no class stops the run right after the data's steps.
        tfmill("run", folder, "--workdir", work, "--set", "gate.min.recall.none=1", statuses=(2,))
        step = measure("-c", f"import json, tfmill; print(json.dumps(tfmill.runs({str(work)!r})[0]))").output["steps"]
        seconds = step["ExampleGen"]["seconds"]
        row(f"ExampleGen, {title}", f"{seconds:.1f} s; the plain loop {loop:.1f} s", f"{seconds / loop:.2f}", bar)
    timed = measure("-m", "benchmarks.throughput", step["ExampleGen"]["folder"]).output
    row(
        "a step with input and augmentation, against a constant batch",
        "",
        f"{timed['real'] / timed['constant']:.2f}",
        1.1,
    )


def _command(data: Path, scratch: Path, preset: str, seed: int) -> tuple[str, ...]:
    settings = (f"--set=train.preset={preset}", f"--set=train.seed={seed}")
    return ("run", str(data), f"--workdir={scratch}/{preset}{seed}", *settings)


def _pipelines(data: Path, scratch: Path, seeds: dict[str, int]) -> None:
    textbook = measure("-m", "benchmarks.textbook", data, scratch / "textbook")
    around = textbook.seconds - textbook.output["trainer_seconds"]
    row("textbook TFX", f"{textbook.output['accuracy']:.1%} in {textbook.seconds:.0f} s", "", "")
    for preset, count in seeds.items():
        commands = [_command(data, scratch, preset, seed) for seed in range(count)]
        runs = [_noted(tfmill(*command), command) for command in commands]
        seconds = statistics.mean(run.seconds for run in runs)
        scores = [run.output["metrics"]["accuracy"] for run in runs]
        measured = f"{statistics.mean(scores):.2%} ({', '.join(f'{score:.2%}' for score in scores)}) in {seconds:.0f} s"
        bar = {"quick": "80%; 0.2", "standard": "91%; 1", "best": "94%; 3"}[preset]
        row(f"`{preset}`", measured, f"{seconds / textbook.seconds:.2f}", bar)
        _overheads(preset, runs, around, textbook)
        for batch, took in measure("-m", "benchmarks.latency", runs[0].output["model"]).output.items():
            measured = f"{took['all']:.1f} ms; one view {took['one']:.1f} ms"
            row(f"`{preset}`, serving a batch of {batch}", measured, f"{took['all'] / took['one']:.2f}", "")


def _start_up(finished: tuple[str, ...]) -> None:
    importing = measure("-c", "import tensorflow").seconds
    for title, result, limit in (
        ("nothing changed", tfmill(*finished), 0.33),
        ("`--help`", measure("-m", "tfmill", "--help"), 0.1),
        ("a bad recipe", tfmill("run", "--set", "train.optimizer=adamm", statuses=(2,)), 0.1),
    ):
        row(
            title,
            f"{result.seconds:.2f} s; importing TensorFlow {importing:.1f} s",
            f"{result.seconds / importing:.2f}",
            limit,
        )


def _noted(run: Measured, command: tuple[str, ...]) -> Measured:
    """The table is a long time coming, so each run is told on stderr as it ends."""
    print(*command[-2:], f"{run.output['metrics']['accuracy']:.2%} in {run.seconds:.0f} s", file=sys.stderr, flush=True)
    return run


def _overheads(preset: str, runs: list[Measured], around: float, textbook: Measured) -> None:
    ours = statistics.mean(run.seconds - run.output["steps"]["Trainer"]["seconds"] for run in runs)
    row(f"`{preset}`, all but the Trainer", f"{ours:.0f} s; the textbook {around:.0f} s", f"{ours / around:.2f}", 0.33)
    peak = max(run.gigabytes for run in runs)
    row(
        f"`{preset}`, peak memory",
        f"{peak:.2f} GB; the textbook {textbook.gigabytes:.2f} GB",
        f"{peak / textbook.gigabytes:.2f}",
        0.5,
    )


if __name__ == "__main__":
    main()
