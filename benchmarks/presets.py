"""Measures each preset of `fast` on CIFAR-10, and compares the runs with PyTorch and with a textbook TFX pipeline."""

import json
import os
import statistics
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks import environments
from benchmarks.measuring import (
    Measurement,
    format_scores,
    metrics_with_leaks,
    print_comparison,
    print_figure,
    run_python,
    run_tfmill,
    step_seconds,
)


def measure_presets(data: Path, scratch: Path, seeds: Mapping[str, int]) -> dict[str, list[Measurement]]:
    """Prints each preset's accuracy, time, memory and latency.

    Args:
        data: The folder cifar-10-batches-bin.
        scratch: Where the work folders go.
        seeds: How many runs to make of each preset.

    Returns:
        The runs, by preset.
    """
    runs_by_preset = {}
    for preset, count in seeds.items():
        runs = [_run_preset(data, scratch, preset, seed) for seed in range(count)]
        runs_by_preset[preset] = runs
        accuracies = [metrics_with_leaks(run.output)["accuracy"] for run in runs]
        print_figure(f"`{preset}`: {format_scores(accuracies)}", statistics.mean(run.seconds for run in runs))
        print_figure(f"`{preset}`, peak memory", max(run.gigabytes for run in runs), "GB")
        latencies = run_python("-m", "benchmarks.latency", data, runs[0].output["model"]).output
        for batch_size, milliseconds in latencies.items():
            print_figure(f"`{preset}`, serving a batch of {batch_size}", milliseconds, "ms")
    return runs_by_preset


def compare_with_pytorch(data: Path, runs: Sequence[Measurement]) -> None:
    """Compares the time of `standard`'s epochs. tfmill's include tracing and validation, and PyTorch's do not."""
    trainings = [_trainer_record(run) for run in runs]
    epoch_totals = [sum(epoch["seconds"] for epoch in training["history"]) for training in trainings]

    hyperparameters = run_python("-m", "benchmarks.standard_preset").output
    hyperparameters["examples"] = trainings[0]["examples"]["train"]
    arguments = ("-m", "benchmarks.pytorch.cifar", data, "0", json.dumps(hyperparameters))
    pytorch = run_python(*arguments, python=environments.pytorch_python()).output

    mode = "compiled" if pytorch["compiled"] else "eager"
    baseline_title = f"PyTorch, {mode}, {pytorch['accuracy']:.2%}"
    print_comparison("`standard`'s epochs", statistics.mean(epoch_totals), baseline_title, pytorch["training_seconds"])


def compare_with_textbook(data: Path, scratch: Path, runs_by_preset: Mapping[str, Sequence[Measurement]]) -> None:
    """Compares each preset's time and memory with one run of the textbook pipeline."""
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as tfmill has it
    textbook = run_python("-m", "benchmarks.textbook", data, scratch / "textbook")
    textbook_title = f"textbook TFX, {textbook.output['accuracy']:.1%}"
    textbook_overhead = textbook.seconds - textbook.output["trainer_seconds"]
    for preset, runs in runs_by_preset.items():
        seconds = statistics.mean(run.seconds for run in runs)
        print_comparison(f"`{preset}`", seconds, textbook_title, textbook.seconds)
        overhead = statistics.mean(run.seconds - step_seconds(run, "Trainer") for run in runs)
        print_comparison(f"`{preset}`, all but the Trainer", overhead, "textbook TFX", textbook_overhead)
        peak = max(run.gigabytes for run in runs)
        print_comparison(f"`{preset}`, peak memory", peak, "textbook TFX", textbook.gigabytes, "GB")


def _run_preset(data: Path, scratch: Path, preset: str, seed: int) -> Measurement:
    """The table takes hours, so each run is also reported on stderr as it ends."""
    settings = ("--set=train.model=fast", f"--set=train.preset={preset}", f"--set=train.seed={seed}")
    run = run_tfmill("run", data, f"--workdir={scratch}/{preset}{seed}", *settings)
    accuracy = metrics_with_leaks(run.output)["accuracy"]
    steps = {step: step_seconds(run, step) for step in run.output["steps"]}
    result = f"{accuracy:.2%} in {run.seconds:.0f} s, {run.gigabytes:.2f} GB"
    print(preset, seed, result, steps, file=sys.stderr, flush=True)
    return run


def _trainer_record(run: Measurement) -> Any:
    file = Path(run.output["report"]).with_name("Trainer.json")
    return json.loads(file.read_text())["info"]
