"""A work folder's past: its runs, and how two of them differ."""

from typing import TypedDict

from tfmill.base import InputError, nearest, some
from tfmill.io import files
from tfmill.pipelines.recipe_files import WORK
from tfmill.store import summary
from tfmill.store.summary import Summary
from tfmill.store.workdir import MARKER, Workdir


class Listed(Summary):
    number: int
    version: int | None


class Compared(TypedDict):
    runs: list[str]
    status: list[str]
    same_data: bool
    settings: dict[str, list[object]]
    metrics: dict[str, list[float | None]]


def workdir(location: files.Location | None) -> Workdir:
    """The one named, or else the only one here."""
    if location is None:
        found = [str(marker.parent) for marker in sorted(files.path(WORK).glob(f"*/{MARKER}"))]
        if len(found) != 1:
            raise InputError(f"Name the work folder. Here there are: {some(found) or 'none'}.")
        location = found[0]
    if not (files.path(location) / MARKER).exists():
        raise InputError(f"{location} is not a tfmill work folder.")
    return Workdir.at(location)


def runs(location: files.Location | None) -> list[Listed]:
    listed: list[Listed] = []
    for run in reversed(list(summary.newest_first(workdir(location)))):
        version = int(run.model.rpartition("/")[2]) if run.model else None
        listed.append(Listed(**run.to_dict(), number=len(listed) + 1, version=version))
    return listed


def compare(every: list[Listed], *names: str) -> Compared:
    a, b = (chosen(every, name) for name in names)
    settings = {key: [a.settings.get(key), b.settings.get(key)] for key in a.settings | b.settings}
    return {
        "runs": [a.name or a.run, b.name or b.run],
        "status": [a.status, b.status],
        "same_data": a.fingerprint == b.fingerprint,
        "settings": {key: pair for key, pair in settings.items() if pair[0] != pair[1]},
        "metrics": {key: [a.metrics.get(key), b.metrics.get(key)] for key in a.metrics | b.metrics},
    }


def chosen(every: list[Listed], wanted: str) -> Listed:
    """By name (the latest of that name), id or number."""
    for key in ("name", "run", "number"):
        if found := [run for run in every if str(getattr(run, key)) == wanted]:
            return found[-1]
    raise InputError(f"No run is called {wanted}.{nearest(wanted, [run.name for run in every if run.name])}")
