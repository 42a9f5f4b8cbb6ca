"""`tfmill init`, `check` and `convert`: the commands that read data and push no model."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from tfmill import api, stack
from tfmill.base import InputError, counted, short_list
from tfmill.base.questions import Ambiguous
from tfmill.cli import asking
from tfmill.cli.commands import DATA, SET, Option, Outcome, command, overrides
from tfmill.cli.formatting import headed, shell_path, table

if TYPE_CHECKING:
    from tfmill.data.quality.findings import Health

_MAX_CLASSES_SHOWN = 30
_MAX_LABEL_ISSUES_SHOWN = 10


@command(
    "write a commented recipe file that fits the data; on a terminal, it asks what is ambiguous",
    DATA,
    Option("--out", metavar="FILE", help="the recipe file to write (default: NAME.toml)"),
    Option("--force", action="store_true", help="replace the file if it exists"),
    SET,
)
def init(arguments: argparse.Namespace) -> Outcome:
    settings = overrides(arguments)
    while True:
        recipe = api.load_recipe(arguments.data, settings=settings)
        try:
            with stack.checked():
                from tfmill.api import starting

                result = starting.write(recipe, set(settings), arguments.out, arguments.force)
            break
        except Ambiguous as question:
            if arguments.json or not question.readings or not asking.has_terminal():
                raise
            settings |= asking.ask(question).settings
    file = shell_path(result["recipe"])
    return Outcome(result, [f"Found     {result['found']}", f"Wrote     {file}", f"Next      tfmill run {file}"])


@command("check the data for duplicates, leaks, label issues and unreadable files, without a training run", DATA, SET)
def check(arguments: argparse.Namespace) -> Outcome:
    from tfmill.data.quality.findings import Health

    health = Health(**api.check(arguments.data, settings=overrides(arguments)))
    lines = _class_count_lines(health)
    for name, fact in health.facts().items():
        heading = name.replace("_", " ").capitalize()
        lines.append(f"{heading:<9} {fact}")
    lines += [f"Warning   {warning}" for warning in health.warnings]
    for kind, finding in health.findings.items():
        lines += headed("STOP" if kind in health.stops else "Finding", [finding])
    lines += _label_issue_lines(health)
    if health.findings or health.suspect_labels or health.no_class:
        lines.append("Next      --json lists every item")
    elif not health.warnings:
        lines.append("No findings.")
    return Outcome(health.to_dict(), lines, InputError.exit_status if health.stops else 0)


def _class_count_lines(health: Health) -> list[str]:
    """A table with a row for each class and a column for each split."""
    counts_by_split = list(health.counts.values())
    classes = list(counts_by_split[0]) if counts_by_split else []
    header = ["", *health.examples]
    rows = [[name, *(f"{counts[name]:,}" for counts in counts_by_split)] for name in classes[:_MAX_CLASSES_SHOWN]]
    if len(classes) > _MAX_CLASSES_SHOWN:
        rows.append(["..."] * len(header))
    totals = ["all", *(f"{count:,}" for count in health.examples.values())]
    return table([header, *rows, totals])


def _label_issue_lines(health: Health) -> list[str]:
    issues = health.suspect_labels
    lines = [
        f"Suspect   {issue.path} is labelled {issue.label}, and looks like {issue.suggested}."
        for issue in issues[:_MAX_LABEL_ISSUES_SHOWN]
    ]
    if len(issues) > _MAX_LABEL_ISSUES_SHOWN:
        lines.append(f"          and {len(issues) - _MAX_LABEL_ISSUES_SHOWN:,} more")
    if health.no_class:
        lines.append(f"No class  Unlike all other training images: {short_list(health.no_class)}.")
    if issues:
        lines.append("Note      Only training images are ranked; a run's report shows the held-out ones.")
    if health.label_note:
        lines.append(f"Note      {health.label_note}")
    return lines


@command(
    "convert the data to TFRecords, without training",
    DATA,
    Option("--out", required=True, metavar="DIR", help="the output folder, which gets a folder of shards per split"),
    SET,
)
def convert(arguments: argparse.Namespace) -> Outcome:
    result = api.convert(arguments.data, arguments.out, settings=overrides(arguments))
    record_count = sum(result["examples"].values())
    lines = [
        f"Wrote     {counted(record_count, 'records')} to {result['out']}",
        f"Next      in Python: tfmill.dataset({arguments.out!r}, 'train')",
    ]
    return Outcome(result, lines)
