"""A work folder's past: its runs, and how two of them differ."""

import os
from typing import Any

from tfmill.core.base import files
from tfmill.core.base.errors import InputError, nearest, some
from tfmill.core.store import summary
from tfmill.core.store.summary import Summary
from tfmill.core.store.workdir import MARKER, Workdir
from tfmill.pipelines.recipe_files import WORK

Location = str | os.PathLike[str]


def workdir(location: Location | None) -> Workdir:
    """The one named, or else the only one here."""
    if location is None:
        found = [str(marker.parent) for marker in sorted(files.path(WORK).glob(f"*/{MARKER}"))]
        if len(found) != 1:
            raise InputError(f"Name the work folder. Here there are: {some(found) or 'none'}.")
        location = found[0]
    if not (files.path(location) / MARKER).exists():
        raise InputError(f"{location} is not a tfmill work folder.")
    return Workdir.at(str(location))


def runs(location: Location | None) -> list[Summary]:
    oldest_first = reversed(list(summary.newest_first(workdir(location))))
    return [
        run | {"number": number, "version": int(run["model"].rpartition("/")[2]) if run["model"] else None}
        for number, run in enumerate(oldest_first, 1)
    ]


def compare(every: list[Summary], first: str, second: str) -> dict[str, Any]:
    both = [_chosen(every, first), _chosen(every, second)]

    def side_by_side(part: str) -> dict[str, list[Any]]:
        return {key: [run[part].get(key) for run in both] for key in both[0][part] | both[1][part]}

    return {
        "runs": [run["name"] or run["run"] for run in both],
        "status": [run["status"] for run in both],
        "same_data": both[0]["fingerprint"] == both[1]["fingerprint"],
        "settings": {key: pair for key, pair in side_by_side("settings").items() if pair[0] != pair[1]},
        "metrics": side_by_side("metrics"),
    }


def _chosen(every: list[Summary], wanted: str) -> Summary:
    """By name (the latest of that name), id or number."""
    for key in ("name", "run", "number"):
        if found := [run for run in every if str(run[key]) == wanted]:
            return found[-1]
    raise InputError(f"No run is called {wanted}.{nearest(wanted, [run['name'] for run in every if run['name']])}")
