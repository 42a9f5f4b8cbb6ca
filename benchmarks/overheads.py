"""Measures what a run costs apart from training: start-up, conversion, and a rerun on slightly more data."""

import sys
from pathlib import Path

from benchmarks.measuring import (
    REFUSED,
    Measurement,
    print_comparison,
    run_python,
    run_tfmill,
    step_seconds,
)

_TINY_MODEL = ("--set=train.model=linear", "--set=train.epochs=1")


def measure_start_up(scratch: Path) -> None:
    """Times the commands that should end without loading TensorFlow."""
    run_tfmill("run", f"--workdir={scratch}/tiny", *_TINY_MODEL)
    import_seconds = run_python("-c", "import tensorflow").seconds
    commands = {
        "nothing changed": run_tfmill("run", f"--workdir={scratch}/tiny", *_TINY_MODEL),
        "`--help`": run_python("-m", "tfmill", "--help"),
        "a bad recipe": run_tfmill("run", "--set=train.optimizer=adamm", statuses=(2,)),
    }
    for title, command in commands.items():
        print_comparison(title, command.seconds, "importing TensorFlow", import_seconds)


def measure_conversion(data: Path, scratch: Path) -> None:
    """Times ExampleGen on CIFAR-10's binaries and PNG files, a rerun with 1% more files, and the training input."""
    png_data = scratch / "png"
    run_python("-m", "benchmarks.cifar_files", "png", data, png_data)
    withheld = {file: file.read_bytes() for file in sorted(png_data.glob("*/*/*.png"))[::101]}
    for file in withheld:
        file.unlink()

    _compare_with_plain_loop("binaries", data, scratch / "binaries")
    png_workdir = scratch / "files"
    first_run = _compare_with_plain_loop("PNG files", png_data, png_workdir)

    for file, content in withheld.items():
        file.write_bytes(content)
    rerun = run_tfmill("run", png_data, f"--workdir={png_workdir}", *_TINY_MODEL, statuses=(0, REFUSED))
    first_steps = _steps_before_trainer(first_run)
    rerun_steps = _steps_before_trainer(rerun)
    print("first run", first_steps, "rerun", rerun_steps, file=sys.stderr)
    title = "1% more PNG files, the steps before the Trainer"
    print_comparison(title, sum(rerun_steps.values()), "the first run", sum(first_steps.values()))

    records = first_run.output["steps"]["ExampleGen"]["folder"]
    seconds = run_python("-m", "benchmarks.input_overhead", records).output
    title = "training steps with input and augmentation"
    print_comparison(title, seconds["real"], "on a constant batch", seconds["constant"])


def _compare_with_plain_loop(title: str, data: Path, workdir: Path) -> Measurement:
    loop_seconds = run_python("-m", "benchmarks.plain_loop", data, f"{workdir}-loop").output["seconds"]
    run = run_tfmill("run", data, f"--workdir={workdir}", *_TINY_MODEL)
    print_comparison(f"ExampleGen, {title}", step_seconds(run, "ExampleGen"), "the plain loop", loop_seconds)
    return run


def _steps_before_trainer(run: Measurement) -> dict[str, float]:
    steps = list(run.output["steps"])
    return {step: step_seconds(run, step) for step in steps[: steps.index("Trainer")]}
