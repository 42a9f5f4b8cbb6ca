import argparse
from typing import Any

from tfmill.cli.commands import common
from tfmill.cli.commands.common import Outcome
from tfmill.cli.console import Console
from tfmill.core.base.errors import InputError

HELP = "list the runs, or compare two"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("compare", nargs="*", metavar="[DIR] RUN", help="the work folder; two runs to compare")
    common.add_workdir(parser)


def main(arguments: argparse.Namespace, console: Console) -> Outcome:
    from tfmill.api import history

    workdir, names = common.workdir_and_rest(arguments, arguments.compare)
    if len(names) not in (0, 2):
        raise InputError("Name two runs to compare, or none to list them all.")
    runs = history.runs(workdir)
    if not names:
        header = ["#", "finished (UTC)", "name", "data", "examples", "score", "verdict", "version"]
        return Outcome(runs, common.table([header, *map(_row, runs)]))
    result = history.compare(runs, *names)
    rows = [
        ["", *result["runs"]],
        ["verdict", *result["status"]],
        ["data", *["same" if result["same_data"] else "differs"] * 2],
    ]
    rows += [
        [key, *("default" if value is None else value for value in pair)] for key, pair in result["settings"].items()
    ]
    rows += [
        [key, *("" if value is None else f"{value:.4f}" for value in pair)] for key, pair in result["metrics"].items()
    ]
    return Outcome(result, common.table(rows))


def _row(run: dict[str, Any]) -> list[Any]:
    data = f"{run['settings']['data.path'].rpartition('/')[2]} {(run['fingerprint'] or '')[-6:]}"
    score = f"{run['metric']} {run['metrics'][run['metric']]:.4f}" if run["metric"] else ""
    finished, examples = run["finished"][:19].replace("T", " "), f"{sum(run['examples'].values()):,}"
    return [run["number"], finished, run["name"] or "", data, examples, score, run["status"], run["version"] or ""]
