"""The main job."""

import argparse

from tfmill import api
from tfmill.base import counted
from tfmill.cli.common import SET, WORKDIR, Outcome, command, option, overrides, score_lines, table, typed

_SLICES = 12
_VERDICTS = {
    "pushed": "Pushed    {model}",
    "unchanged": "Unchanged {model} is this very model, so there is no new version.",
    "passed": "Passed    the gate, and was not pushed, as asked.",
    "refused": "Refused   by the gate. Nothing was pushed.",
}


@command(
    "convert, train, gate and push",
    option("target", nargs="?", metavar="TARGET", help="data, RECIPE.toml or a recipe's name (default: digits)"),
    WORKDIR,
    SET,
    option("--no-push", action="store_true", help="train and score, and leave what is served alone"),
    option("--no-wait", action="store_true", help="fail at once if another run holds the work folder"),
    option("--name", help="what to call this run"),
)
def run(arguments: argparse.Namespace) -> Outcome:
    options = {"name": arguments.name, "push": not arguments.no_push, "wait": not arguments.no_wait}
    printed = api.run(arguments.target, workdir=arguments.workdir, settings=overrides(arguments), **options)
    if "worker" in printed:
        return Outcome(printed, [f"Worker {printed['worker']} is done. The chief gives the verdict."])
    from tfmill.store.summary import Summary

    summary = Summary(**printed)
    scored = f"Scored    {counted(summary.scored_examples, 'held-out examples')}; the ranges are 95% intervals"
    lines = [scored] * bool(summary.scored_examples) + score_lines(summary.metrics, summary.intervals)
    rows = [
        [
            one.column,
            one.value or "(empty)",
            f"{one.scored_examples:,}",
            f"{summary.metric} {one.shown(str(summary.metric))}",
        ]
        for one in summary.slices
    ]
    if summary.settings.get("gate.slices") and not summary.rolled_back:
        shown = [*table(rows[:_SLICES]), *[f"and {len(rows) - _SLICES:,} more in the report"] * (len(rows) > _SLICES)]
        lines += [f"{'' if at else 'Slices':<10}{row}" for at, row in enumerate(shown)]
    if summary.rolled_back:
        lines.append(f"Unchanged {summary.model} stays: this run's model is one that was rolled back.")
    else:
        lines += [f"{'Gate ok' if check.passed else 'GATE FAIL':<10}{check.text}" for check in summary.checks]
        lines += [f"Caveat    {caveat}" for caveat in summary.caveats]
        lines.append(_VERDICTS[summary.status].format(model=summary.model))
    if answers := summary.inference:
        lines.append(f"Answers   {answers.table} ({answers.scored:,} scored, {answers.failed:,} failed)")
    if summary.report:
        lines.append(f"Report    {summary.report}")
    if summary.model:
        lines.append(f"Next      tfmill predict {typed(summary.model)} FILE...")
    elif summary.status == "refused":
        lines.append("Next      open the report: it shows the model's mistakes and the data's health")
    return Outcome(printed, lines, 3 if summary.status == "refused" else 0)
