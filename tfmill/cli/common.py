"""What several commands share."""

import argparse
import functools
import os
import shlex
from collections.abc import Callable
from typing import Any, NamedTuple

from tfmill.base import figures, text


class Outcome(NamedTuple):
    value: Any  # what --json prints
    lines: list[str]
    status: int = 0


Option = Callable[[argparse._ActionsContainer], object]


class Command(NamedTuple):
    help: str
    options: tuple[Option, ...]
    main: Callable[[argparse.Namespace], Outcome]


def command(help: str, *options: Option) -> Callable[[Callable[[argparse.Namespace], Outcome]], Command]:
    """Makes a function the command of its name."""
    return functools.partial(Command, help, options)


def option(*names: str, **how: Any) -> Option:
    return lambda parser: parser.add_argument(*names, **how)


def either(*options: Option, required: bool = False) -> Option:
    def add(parser: argparse._ActionsContainer) -> object:
        group = parser.add_mutually_exclusive_group(required=required)
        return [option(group) for option in options]

    return add


DATA = option("data", metavar="DATA")
SET = option("--set", action="append", default=[], metavar="KEY=VALUE", help="override a recipe's key")
WORKDIR = option("--workdir", metavar="DIR", help="the work folder (default: tfmill-work/NAME)")


def overrides(arguments: argparse.Namespace) -> dict[str, object]:
    from tfmill.pipelines import recipe_files

    return recipe_files.parse_overrides(arguments.set)


def typed(path: str) -> str:
    """A path as it would be typed into a shell here."""
    near = os.path.relpath(path) if os.path.isabs(path) else path
    return shlex.quote(path if near.startswith(("..", "-")) else near)


def score_lines(metrics: dict[str, float], intervals: dict[str, list[float]]) -> list[str]:
    rows = table([[name, figures.with_interval(value, intervals.get(name))] for name, value in metrics.items()])
    return [f"{'' if at else 'Score':<10}{row}" for at, row in enumerate(rows)]


def table(rows: list[list[Any]]) -> list[str]:
    cells = [[text.printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
