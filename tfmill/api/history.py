"""A work folder's past: its runs, and how two of them differ."""

from typing import TypedDict

from tfmill.base import InputError, did_you_mean, short_list
from tfmill.io import files
from tfmill.pipelines.recipe_files import WORKDIR_PARENT
from tfmill.store import summary, versions
from tfmill.store.summary import Summary
from tfmill.store.workdir import MARKER, Workdir


class NumberedRun(Summary):
    """A run's summary, with its place among the work folder's runs and the number of its model's version."""

    number: int  # from 1
    version: int | None
    version_removed: bool  # by store.keep_versions


class Comparison(TypedDict):
    """Two runs side by side. Each list holds the first run's value, then the second's."""

    runs: list[str]
    status: list[str]
    same_data: bool
    settings: dict[str, list[object]]  # only those that differ
    metrics: dict[str, list[float | None]]


def find_workdir(location: files.Location | None) -> Workdir:
    """The work folder at `location`, or without one, the only one in tfmill-work/."""
    if location is None:
        candidates = [str(marker.parent) for marker in sorted(files.path(WORKDIR_PARENT).glob(f"*/{MARKER}"))]
        if len(candidates) != 1:
            raise InputError(f"Name the work folder. Here there are: {short_list(candidates) or 'none'}.")
        location = candidates[0]
    if not (files.path(location) / MARKER).exists():
        raise InputError(f"{location} is not a tfmill work folder.")
    return Workdir.at(location)


def list_runs(location: files.Location | None) -> list[NumberedRun]:
    """A work folder's runs, oldest first."""
    workdir = find_workdir(location)
    newest_first = list(summary.newest_first(workdir))
    removed = versions.removed_numbers(workdir)
    runs = []
    for number, run in enumerate(reversed(newest_first), start=1):
        version = int(run.model.rpartition("/")[2]) if run.model else None
        added = {"number": number, "version": version, "version_removed": version in removed}
        runs.append(NumberedRun.from_dict(run.to_dict() | added))
    return runs


def find_run(runs: list[NumberedRun], identifier: str) -> NumberedRun:
    """The latest run of that name, or else the run with that id, or else the one with that number."""
    for field in ("name", "run", "number"):
        matches = [run for run in runs if str(getattr(run, field)) == identifier]
        if matches:
            return matches[-1]
    names = [run.name for run in runs if run.name]
    raise InputError(f"No run is called {identifier}.{did_you_mean(identifier, names)}")


def compare(first: Summary, second: Summary) -> Comparison:
    """The verdicts and metrics of two runs, and the settings in which they differ."""
    settings = {key: [first.settings.get(key), second.settings.get(key)] for key in first.settings | second.settings}
    metrics = {key: [first.metrics.get(key), second.metrics.get(key)] for key in first.metrics | second.metrics}
    return {
        "runs": [first.name or first.run, second.name or second.run],
        "status": [first.status, second.status],
        "same_data": first.fingerprint == second.fingerprint,
        "settings": {key: values for key, values in settings.items() if values[0] != values[1]},
        "metrics": metrics,
    }
