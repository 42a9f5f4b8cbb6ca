"""Measures the time and peak memory of commands, and prints the results as rows of a Markdown table."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

REFUSED = 3  # tfmill's exit status when the gate refuses a model


class Measurement(NamedTuple):
    """What one command cost, and what it printed."""

    seconds: float
    gigabytes: float  # the peak resident size of its largest process
    output: Any  # the JSON object on its last line, if any


def run_python(
    *arguments: str | Path, statuses: tuple[int, ...] = (0,), python: str | Path = sys.executable, **options: Any
) -> Measurement:
    """Runs Python in a new process, and measures it.

    A child's peak memory includes its parent's at the time of the fork. So a benchmark that reports memory must stay
    small itself, and leave large arrays and TensorFlow to other processes.

    Args:
        *arguments: The interpreter's arguments.
        statuses: The expected exit statuses. Any other ends the benchmark.
        python: The interpreter.
        **options: For `subprocess.Popen`, such as `env`.
    """
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        started = time.monotonic()
        process = subprocess.Popen([python, *map(str, arguments)], stdout=stdout, stderr=stderr, **options)
        _, wait_status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        if process.returncode not in statuses:
            stderr.seek(0)
            sys.exit(f"{arguments} ended with status {process.returncode}:\n{stderr.read()[-3000:]}")
        stdout.seek(0)
        lines = stdout.read().splitlines()
    output = json.loads(lines[-1]) if lines and lines[-1].startswith("{") else None
    return Measurement(seconds, usage.ru_maxrss / 2**20, output)


def run_tfmill(*arguments: str | Path, statuses: tuple[int, ...] = (0,)) -> Measurement:
    """Measures a command of the installed tfmill, whatever the current folder holds."""
    return run_python("-P", "-m", "tfmill", *arguments, "--json", statuses=statuses)


def median_seconds(calls: Mapping[str, Callable[[], object]], rounds: int, warm_up: int) -> dict[str, float]:
    """Returns the median time of each call. The calls take turns, because the machine's speed drifts."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(warm_up + rounds):
        for name, call in calls.items():
            started = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds[warm_up:]) for name, seconds in times.items()}


def step_seconds(run: Measurement, step: str) -> float:
    """Returns the time of one pipeline step in a `tfmill run`."""
    return float(run.output["steps"][step]["seconds"])


def metrics_with_leaks(summary: Mapping[str, Any]) -> dict[str, float]:
    """Returns a run's metrics on the whole test set, which is how published figures count them."""
    return dict(summary.get("with_leaks") or summary["metrics"])


def print_row(*cells: object) -> None:
    """Prints one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    """Prints the header of a Markdown table."""
    print_row(*titles)
    print_row(*("---" for _ in titles))


def print_comparison(title: str, value: float, baseline_title: str, baseline: float, unit: str = "s") -> None:
    """Prints a row with tfmill's figure, a baseline's figure and their ratio."""
    baseline_cell = f"{baseline_title}: {format_quantity(baseline, unit)}"
    print_row(title, format_quantity(value, unit), baseline_cell, f"{value / baseline:.2f}")


def print_figure(title: str, value: float, unit: str = "s") -> None:
    """Prints a row of the same table for a figure that has no baseline."""
    print_row(title, format_quantity(value, unit), "", "")


def format_quantity(value: float, unit: str) -> str:
    """Formats a value with about three significant digits."""
    if value >= 100:
        return f"{value:,.0f} {unit}"
    if value >= 10:
        return f"{value:.1f} {unit}"
    return f"{value:.2f} {unit}"


def format_scores(scores: Sequence[float]) -> str:
    """Formats the mean score, followed by each seed's if there are several."""
    mean = f"{statistics.mean(scores):.2%}"
    if len(scores) == 1:
        return mean
    by_seed = ", ".join(f"{score:.2%}" for score in scores)
    return f"{mean} ({by_seed})"
