"""How a command is declared, and the options that several commands share."""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple


class Outcome(NamedTuple):
    """What a command returns.

    Attributes:
        value: What `--json` prints.
        lines: What is printed without `--json`.
        status: The exit status.
    """

    value: Any
    lines: list[str]
    status: int = 0


class Option:
    """A flag or a positional argument. It takes what `ArgumentParser.add_argument` takes, and `help` is required."""

    def __init__(self, *names: str, help: str, **keywords: Any) -> None:
        self.names = names
        self.keywords: dict[str, Any] = {"help": help, **keywords}

    def add_to(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(*self.names, **self.keywords)


class OneOf:
    """Options that exclude each other."""

    def __init__(self, *options: Option, required: bool = False) -> None:
        self._options = options
        self._required = required

    def add_to(self, parser: argparse.ArgumentParser) -> None:
        group = parser.add_mutually_exclusive_group(required=self._required)
        for option in self._options:
            group.add_argument(*option.names, **option.keywords)


Main = Callable[[argparse.Namespace], Outcome]


class Command(NamedTuple):
    name: str
    help: str
    options: tuple[Option | OneOf, ...]
    main: Main


def command(help: str, *options: Option | OneOf) -> Callable[[Main], Command]:
    """Makes a function into the command of its name. To take effect, it must be listed in `tfmill.cli.COMMANDS`.

    Args:
        help: One sentence for `tfmill --help` and the reference.
        *options: The command's arguments and flags. Every command also gets `--json` and `--verbose`.
    """
    return lambda main: Command(main.__name__, help, options, main)


DATA = Option("data", metavar="DATA", help="the data: a folder, a file, a URL or a recipe")
MODEL = Option("model", metavar="MODEL", help="a work folder, its serving folder, or one version in it")
SET = Option(
    "--set",
    action="append",
    default=[],
    metavar="KEY=VALUE",
    help="set a recipe key, such as train.epochs=10; may be repeated",
)
WORKDIR = Option(
    "--workdir", metavar="DIR", help="the work folder, which holds the runs and versions (default: tfmill-work/NAME)"
)


def overrides(arguments: argparse.Namespace) -> dict[str, object]:
    """The recipe keys that `--set` gives, with their values."""
    from tfmill.pipelines import recipe_files

    return recipe_files.parse_overrides(arguments.set)
