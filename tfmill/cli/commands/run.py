import argparse
from typing import Any

from tfmill import api
from tfmill.cli.commands import common
from tfmill.cli.commands.common import Outcome, typed
from tfmill.cli.console import Console

HELP = "convert, train, gate and push"
_VERDICTS = {
    "pushed": "Pushed    {model}",
    "unchanged": "Unchanged {model} is this very model, so there is no new version.",
    "passed": "Passed    the gate, and was not pushed, as asked.",
    "refused": "Refused   by the gate. Nothing was pushed.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target", nargs="?", metavar="TARGET", help="data, RECIPE.toml or a recipe's name (default: digits)"
    )
    common.add_workdir(parser)
    common.add_settings(parser)
    parser.add_argument("--no-push", action="store_true", help="train and score, and leave what is served alone")
    parser.add_argument("--no-wait", action="store_true", help="fail at once if another run holds the work folder")
    parser.add_argument("--name", help="what to call this run")


def main(arguments: argparse.Namespace, console: Console) -> Outcome:
    summary = api.run(
        arguments.target,
        workdir=arguments.workdir,
        settings=common.settings(arguments),
        push=not arguments.no_push,
        name=arguments.name,
        wait=not arguments.no_wait,
    )
    if "worker" in summary:
        return Outcome(summary, f"Worker {summary['worker']} is done. The chief gives the verdict.")
    if not console.has_shown_data:
        console.skipped(summary["skipped"])
    return Outcome(summary, _verdict(summary), 3 if summary["status"] == "refused" else 0)


def _verdict(summary: dict[str, Any]) -> str:
    lines = [
        f"Score     {common.figures(summary['metrics'])}",
        *(f"{'Gate ok' if check['passed'] else 'GATE FAIL':<10}{check['text']}" for check in summary["checks"]),
        _VERDICTS[summary["status"]].format(model=summary["model"]),
    ]
    if summary["rolled_back"]:
        lines[1:] = [f"Unchanged {summary['model']} stays: this run's model is one that was rolled back."]
    if summary["report"]:
        lines.append(f"Report    {summary['report']}")
    if summary["model"]:
        lines.append(f"Next      tfmill predict {typed(summary['model'])} FILE...")
    elif summary["status"] == "refused":
        lines.append("Next      open the report: it shows the model's mistakes and the data's health")
    return "\n".join(lines)
