"""The commands about a work folder's past."""

import argparse
import os

from tfmill import api
from tfmill.base import InputError
from tfmill.cli.common import WORKDIR, Outcome, command, option, table
from tfmill.store.workdir import MARKER

_RUNS = option("compare", nargs="*", metavar="[DIR] RUN", help="the work folder; two runs to compare")
_VERSION = option("version", nargs="*", metavar="[DIR] VERSION", help="default: the one before")


@command("list the runs, or compare two", _RUNS, WORKDIR)
def runs(arguments: argparse.Namespace) -> Outcome:
    from tfmill.api import history

    workdir, names = _workdir_and_rest(arguments, arguments.compare)
    if len(names) not in (0, 2):
        raise InputError("Name two runs to compare, or none to list them all.")
    runs = history.runs(workdir)
    if not names:
        rows: list[list[object]] = [["#", "finished (UTC)", "name", "data", "examples", "score", "verdict", "version"]]
        for run in runs:
            data = f"{str(run.settings['data.path']).rstrip('/').rpartition('/')[2]} {(run.fingerprint or '')[-6:]}"
            score = f"{run.metric} {run.shown(run.metric)}" if run.metric else ""
            finished, examples = run.finished[:19].replace("T", " "), f"{sum(run.examples.values()):,}"
            rows.append([run.number, finished, run.name or "", data, examples, score, run.status, run.version or ""])
        return Outcome([run.to_dict() for run in runs], table(rows))
    result = history.compare(runs, *names)
    same = "same" if result["same_data"] else "differs"
    rows = [["", *result["runs"]], ["verdict", *result["status"]], ["data", same, same]]
    rows += [[key, *("default" if one is None else one for one in pair)] for key, pair in result["settings"].items()]
    pair = [history.chosen(runs, name) for name in names]
    rows += [["scored on", *(f"{run.scored_examples:,}" if run.scored_examples else "" for run in pair)]]
    rows += [[key, *(run.shown(key) if key in run.metrics else "" for run in pair)] for key in result["metrics"]]
    return Outcome(result, table(rows))


@command("serve an earlier version again, as the next number", _VERSION, WORKDIR)
def rollback(arguments: argparse.Namespace) -> Outcome:
    workdir, rest = _workdir_and_rest(arguments, arguments.version)
    if rest[1:] or not all(map(str.isdecimal, rest)):
        raise InputError(f"Give a work folder, a version's number, or both; not {' '.join(rest)}.")
    result = api.rollback(workdir, version=int(rest[0]) if rest else None)
    return Outcome(result, [f"Pushed    {result['model']}, a copy of version {result['restored']}"])


def _workdir_and_rest(arguments: argparse.Namespace, given: list[str]) -> tuple[str | None, list[str]]:
    """The work folder may also come first among the plain arguments, as it does for predict."""
    if given and not arguments.workdir and ("/" in given[0] or os.path.isfile(f"{given[0]}/{MARKER}")):
        return given[0], given[1:]
    return arguments.workdir, given
