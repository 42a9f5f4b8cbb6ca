"""`tfmill run`: the whole pipeline, from raw files to a pushed model."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from tfmill import api
from tfmill.base import counted
from tfmill.base.errors import Refused
from tfmill.cli.commands import SET, WORKDIR, Option, Outcome, command, overrides
from tfmill.cli.formatting import headed, score_lines, shell_path, table

if TYPE_CHECKING:
    from tfmill.store.summary import Summary

_MAX_SLICES_SHOWN = 12
_VERDICTS = {
    "pushed": "Pushed    {model}",
    "unchanged": "Unchanged {model} is this very model, so there is no new version.",
    "passed": "Passed    the gate, and was not pushed, as asked.",
    "refused": "Refused   by the gate. Nothing was pushed.",
}


@command(
    "convert the data, train a model, evaluate it, and push it if it passes the gate",
    Option(
        "target",
        nargs="?",
        metavar="TARGET",
        help="the data, a recipe file (RECIPE.toml) or a built-in recipe's name (default: digits)",
    ),
    WORKDIR,
    SET,
    Option("--no-push", action="store_true", help="train and evaluate, and leave the served model as it is"),
    Option("--no-wait", action="store_true", help="fail at once if another run is using the work folder"),
    Option("--name", help="a name for this run, which `tfmill runs` shows and accepts"),
)
def run(arguments: argparse.Namespace) -> Outcome:
    result = api.run(
        arguments.target,
        workdir=arguments.workdir,
        settings=overrides(arguments),
        name=arguments.name,
        push=not arguments.no_push,
        wait=not arguments.no_wait,
    )
    if "worker" in result:
        return Outcome(result, [f"Worker {result['worker']} is done. The chief gives the verdict."])
    from tfmill.store.summary import Summary

    summary = Summary(**result)
    lines = [*_metric_lines(summary), *_slice_lines(summary), *_verdict_lines(summary), *_closing_lines(summary)]
    return Outcome(result, lines, Refused.exit_status if summary.status == "refused" else 0)


def _metric_lines(summary: Summary) -> list[str]:
    lines = []
    if summary.scored_examples:
        examples = counted(summary.scored_examples, "held-out examples")
        lines.append(f"Scored    {examples}; the ranges are 95% intervals")
    return lines + score_lines(summary.metrics, summary.intervals)


def _slice_lines(summary: Summary) -> list[str]:
    if not summary.settings.get("gate.slices") or summary.rolled_back:
        return []
    rows = []
    for data_slice in summary.slices[:_MAX_SLICES_SHOWN]:
        score = f"{summary.metric} {data_slice.shown(str(summary.metric))}"
        rows.append([data_slice.column, data_slice.value or "(empty)", f"{data_slice.scored_examples:,}", score])
    lines = table(rows)
    if len(summary.slices) > _MAX_SLICES_SHOWN:
        lines.append(f"and {len(summary.slices) - _MAX_SLICES_SHOWN:,} more in the report")
    return headed("Slices", lines)


def _verdict_lines(summary: Summary) -> list[str]:
    if summary.rolled_back:
        return [f"Unchanged {summary.model} stays: this run's model is one that was rolled back."]
    lines = []
    for check in summary.checks:
        lines += headed("Gate ok" if check.passed else "GATE FAIL", [check.text])
    lines += [f"Caveat    {caveat}" for caveat in summary.caveats]
    lines.append(_VERDICTS[summary.status].format(model=summary.model))
    return lines


def _closing_lines(summary: Summary) -> list[str]:
    """The files that the run wrote, and what to do next."""
    lines = []
    inference = summary.inference
    if inference:
        lines.append(f"Predicted {inference.table} ({inference.scored:,} scored, {inference.failed:,} failed)")
    if summary.report:
        lines.append(f"Report    {summary.report}")
    if summary.model:
        lines.append(f"Next      tfmill predict {shell_path(summary.model)} FILE...")
    elif summary.status == "refused":
        lines.append("Next      open the report: it shows the model's mistakes and the data's health")
    return lines
