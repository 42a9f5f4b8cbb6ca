"""What several commands share."""

import argparse
import os
import shlex
from typing import Any, NamedTuple

from tfmill.core.base import text
from tfmill.core.store import workdir


class Outcome(NamedTuple):
    value: Any  # what --json prints
    text: str
    status: int = 0


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override a recipe's key")


def add_workdir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workdir", metavar="DIR", help="the work folder (default: tfmill-work/NAME)")


def workdir_and_rest(arguments: argparse.Namespace, given: list[str]) -> tuple[str | None, list[str]]:
    """The work folder may also come first among the plain arguments, as it does for predict."""
    if given and not arguments.workdir and ("/" in given[0] or os.path.isfile(f"{given[0]}/{workdir.MARKER}")):
        return given[0], given[1:]
    return arguments.workdir, given


def settings(arguments: argparse.Namespace) -> dict[str, Any]:
    from tfmill.pipelines import recipe_files

    return recipe_files.parse_overrides(arguments.set)


def typed(path: str) -> str:
    """A path as it would be typed into a shell here."""
    near = os.path.relpath(path) if os.path.isabs(path) else path
    return shlex.quote(path if near.startswith(("..", "-")) else near)


def figures(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())


def table(rows: list[list[Any]]) -> str:
    cells = [[text.printable(str(cell)).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
