"""`tfmill runs` and `rollback`: the commands about a work folder's past."""

from __future__ import annotations

import argparse
import os
from typing import TYPE_CHECKING

from tfmill import api
from tfmill.base import InputError
from tfmill.cli.commands import WORKDIR, Option, Outcome, command
from tfmill.cli.formatting import table
from tfmill.store.workdir import MARKER

if TYPE_CHECKING:
    from tfmill.api.history import Comparison, NumberedRun

_RUN_COLUMNS = ["#", "finished (UTC)", "name", "data", "examples", "score", "verdict", "version"]


@command(
    "list a work folder's runs, or compare two of them",
    Option(
        "compare",
        nargs="*",
        metavar="[DIR] RUN",
        help="the work folder (default: the only one in tfmill-work/), then two runs to compare, by name, id or number",
    ),
    WORKDIR,
)
def runs(arguments: argparse.Namespace) -> Outcome:
    from tfmill.api import history

    workdir, names = _split_off_workdir(arguments.workdir, arguments.compare)
    if len(names) not in (0, 2):
        raise InputError("Name two runs to compare, or none to list them all.")
    all_runs = history.list_runs(workdir)
    if not names:
        rows = [_RUN_COLUMNS, *map(_run_row, all_runs)]
        return Outcome([run.to_dict() for run in all_runs], table(rows))
    pair = [history.find_run(all_runs, name) for name in names]
    comparison = history.compare(*pair)
    return Outcome(comparison, table(_comparison_rows(comparison, pair)))


def _run_row(run: NumberedRun) -> list[str]:
    finished = run.finished[:19].replace("T", " ")  # to the second
    data_name = str(run.settings["data.path"]).rstrip("/").rpartition("/")[2]
    short_fingerprint = (run.fingerprint or "")[-6:]
    return [
        str(run.number),
        finished,
        run.name or "",
        f"{data_name} {short_fingerprint}",
        f"{sum(run.examples.values()):,}",
        f"{run.metric} {run.shown(run.metric)}" if run.metric else "",
        run.status,
        f"{run.version} (removed)" if run.version_removed else str(run.version or ""),
    ]


def _comparison_rows(comparison: Comparison, pair: list[NumberedRun]) -> list[list[object]]:
    data = "same" if comparison["same_data"] else "differs"
    rows: list[list[object]] = [["", *comparison["runs"]], ["verdict", *comparison["status"]], ["data", data, data]]
    for key, values in comparison["settings"].items():
        rows.append([key, *("default" if value is None else value for value in values)])
    rows.append(["scored on", *(f"{run.scored_examples:,}" if run.scored_examples else "" for run in pair)])
    for metric in comparison["metrics"]:
        rows.append([metric, *(run.shown(metric) if metric in run.metrics else "" for run in pair)])
    return rows


@command(
    "serve an earlier version again, by pushing a copy of it as the next version",
    Option(
        "version",
        nargs="*",
        metavar="[DIR] VERSION",
        help="the work folder (default: the only one in tfmill-work/), then the version to restore "
        "(default: the previous one)",
    ),
    WORKDIR,
)
def rollback(arguments: argparse.Namespace) -> Outcome:
    workdir, numbers = _split_off_workdir(arguments.workdir, arguments.version)
    if len(numbers) > 1 or not all(number.isdecimal() for number in numbers):
        raise InputError(f"Give a work folder, a version's number, or both; not {' '.join(numbers)}.")
    result = api.rollback(workdir, version=int(numbers[0]) if numbers else None)
    return Outcome(result, [f"Pushed    {result['model']}, a copy of version {result['restored']}"])


def _split_off_workdir(workdir_flag: str | None, positionals: list[str]) -> tuple[str | None, list[str]]:
    """The work folder and the other arguments. It may come first in place of `--workdir`, as it does for predict."""
    if positionals and not workdir_flag:
        first, *rest = positionals
        if "/" in first or os.path.isfile(f"{first}/{MARKER}"):
            return first, rest
    return workdir_flag, positionals
