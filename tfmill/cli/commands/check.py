import argparse
from typing import Any

from tfmill import api
from tfmill.cli.commands import common
from tfmill.cli.commands.common import Outcome
from tfmill.cli.console import Console

HELP = "check the data's health, without training"
_ROWS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA")
    common.add_settings(parser)


def main(arguments: argparse.Namespace, console: Console) -> Outcome:
    health = api.check(arguments.data, settings=common.settings(arguments))
    console.skipped(health["skipped"])
    return Outcome(health, "\n".join(_lines(health)), 2 if health["stops"] else 0)


def _lines(health: dict[str, Any]) -> list[str]:
    counts = health.get("counts", {})
    rows = [[name, *(f"{split[name]:,}" for split in counts.values())] for name in (health["classes"] or [])[:_ROWS]]
    rows += [["..."] * len(rows[0])] if len(health["classes"] or []) > _ROWS else []
    lines = [
        common.table([["", *health["examples"]], *rows, ["all", *(f"{n:,}" for n in health["examples"].values())]])
    ]
    for kind in ("sizes", "formats", "seconds", "rates"):
        if kind in health:
            lines.append(f"{kind.capitalize():<10}" + ", ".join(f"{key}: {n:,}" for key, n in health[kind].items()))
    if "alphabet" in health:
        lines.append(f"Alphabet  {''.join(health['alphabet'])!r}")
    lines += [f"Warning   {note}" for note in health["warnings"]]
    lines += [
        f"{'STOP' if kind in health['stops'] else 'Finding':<10}{text}" for kind, text in health["findings"].items()
    ]
    if health["findings"]:
        return [*lines, "Next      --json lists every item"]
    return lines + ["No findings."] * (not health["warnings"])
