"""The command that says where a version came from."""

import argparse
import json
from typing import Any

from tfmill import api
from tfmill.base import some, text
from tfmill.cli.common import Outcome, command, either, option, table


@command(
    "show what made a version, or which versions some data went into",
    option("model", metavar="MODEL", help="a version, a serving folder or a work folder"),
    either(
        option("--span", metavar="NAME", help="list the versions that this span went into"),
        option("--file", metavar="PATH", help="list the versions that this file went into"),
    ),
)
def lineage(arguments: argparse.Namespace) -> Outcome:
    found: Any = api.lineage(arguments.model, span=arguments.span, file=arguments.file)
    if "versions" not in found:
        return Outcome(found, list(map(text.printable, _story(found))))
    rows = [["?" if count is None else f"{count:,}" for count in one.values()] for one in found["versions"]]
    lines = table([["version", "examples trained on", "examples scored on"], *rows])
    return Outcome(found, lines if rows else ["It went into no version."])


def _story(found: dict[str, Any]) -> list[str]:
    from tfmill.config.recipe import Recipe

    defaults, data = json.loads(json.dumps(Recipe.build("", "", {}).settings())), found["data"]
    chosen = {key: one for key, one in found["settings"].items() if one != defaults.get(key) and key != "data.path"}
    counts = ", ".join(f"{count:,} {split}" for split, count in data["examples"].items())
    steps = [
        [one["step"], one["key"], f"reused from run {one['made_in']}" * (one["made_in"] != found["run"])]
        for one in found["steps"]
    ]
    parts = {
        "Version": [f"{found['version']}, pushed {found['pushed']}"],
        "Restores": [f"version {found['restores']}, which is described here"] * bool(found["restores"]),
        "Start": [f"the weights of version {found['started_from']}"] * bool(found["started_from"]),
        "Run": [found["run"]],
        "Data": [f"{data['path']} ({counts})", f"fingerprint {data['fingerprint']}"],
        "Spans": [some(found["spans"], 30)] * bool(found["spans"]),
        "Settings": _assigned(chosen) or ["the defaults"],
        "Tuned": _assigned(found["hyperparameters"]),
        "Backbone": [f"{one['name']} at {one['revision']}" for one in filter(None, [found["backbone"]])],
        "Code": table([[name, digest] for name, digest in found["code"].items()]),
        "Libraries": [", ".join(f"{name} {version}" for name, version in found["libraries"].items())],
        "Steps": table(steps),
    }
    return [f"{'' if at else title:<10}{line}" for title, lines in parts.items() for at, line in enumerate(lines)]


def _assigned(settings: dict[str, object]) -> list[str]:
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]
