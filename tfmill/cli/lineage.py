"""`tfmill lineage`: where a version came from, and where data went."""

from __future__ import annotations

import argparse
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tfmill import api
from tfmill.base import short_list, text
from tfmill.cli.commands import MODEL, OneOf, Option, Outcome, command
from tfmill.cli.formatting import headed, table

if TYPE_CHECKING:
    from tfmill.api.tracing import Lineage, Step

_MAX_SPANS_SHOWN = 30


@command(
    "show the data, settings and code that made a version, or the versions that some data went into",
    MODEL,
    OneOf(
        Option("--span", metavar="NAME", help="list the versions that were trained or scored on this span of the data"),
        Option("--file", metavar="PATH", help="list the versions that were trained or scored on this file"),
    ),
)
def lineage(arguments: argparse.Namespace) -> Outcome:
    result: Any = api.lineage(arguments.model, span=arguments.span, file=arguments.file)
    if "versions" in result:
        return Outcome(result, _usage_lines(result["versions"]))
    return Outcome(result, [text.printable(line) for line in _lineage_lines(result)])


def _usage_lines(uses: list[dict[str, int | None]]) -> list[str]:
    if not uses:
        return ["It went into no version."]
    rows = [["?" if number is None else f"{number:,}" for number in use.values()] for use in uses]
    return table([["version", "examples trained on", "examples scored on"], *rows])


def _lineage_lines(lineage: Lineage) -> list[str]:
    data = lineage["data"]
    split_sizes = ", ".join(f"{count:,} {split}" for split, count in data["examples"].items())
    libraries = ", ".join(f"{name} {version}" for name, version in lineage["libraries"].items())

    lines = headed("Version", [f"{lineage['version']}, pushed {lineage['pushed']}"])
    if lineage["removed"]:
        lines += headed("Removed", ["by store.keep_versions, so it can no longer be served"])
    if lineage["restores"]:
        lines += headed("Restores", [f"version {lineage['restores']}, which is described here"])
    if lineage["started_from"]:
        lines += headed("Start", [f"the weights of version {lineage['started_from']}"])
    lines += headed("Run", [lineage["run"]])
    lines += headed("Data", [f"{data['path']} ({split_sizes})", f"fingerprint {data['fingerprint']}"])
    if lineage["spans"]:
        lines += headed("Spans", [short_list(lineage["spans"], _MAX_SPANS_SHOWN)])
    lines += headed("Settings", _assignments(_without_defaults(lineage["settings"])) or ["the defaults"])
    lines += headed("Tuned", _assignments(lineage["hyperparameters"]))
    if lineage["backbone"]:
        lines += headed("Backbone", [f"{lineage['backbone']['name']} at {lineage['backbone']['revision']}"])
    lines += headed("Code", table(list(lineage["code"].items())))
    lines += headed("Libraries", [libraries])
    lines += headed("Steps", table([_step_row(step, lineage["run"]) for step in lineage["steps"]]))
    return lines


def _without_defaults(settings: Mapping[str, object]) -> dict[str, object]:
    from tfmill.config.recipe import Recipe

    # The settings were stored as JSON, where a tuple becomes a list.
    defaults = json.loads(json.dumps(Recipe.build("", "", {}).settings()))
    return {key: value for key, value in settings.items() if value != defaults.get(key) and key != "data.path"}


def _assignments(settings: Mapping[str, object]) -> list[str]:
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]


def _step_row(step: Step, run: str) -> list[str]:
    origin = "" if step["made_in"] == run else f"reused from run {step['made_in']}"
    return [step["step"], step["key"], origin]
