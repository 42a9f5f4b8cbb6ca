import argparse

from tfmill import api
from tfmill.cli.commands import common
from tfmill.cli.commands.common import Outcome, typed
from tfmill.cli.console import Console

HELP = "write a commented recipe that fits the data"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--out", metavar="FILE", help="the recipe to write (default: NAME.toml)")
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")
    common.add_settings(parser)


def main(arguments: argparse.Namespace, console: Console) -> Outcome:
    from tfmill import stack

    settings = common.settings(arguments)
    recipe = api.load_recipe(arguments.data, settings=settings)
    with stack.checked():
        from tfmill.api import starting

        result = starting.write(recipe, set(settings), arguments.out, arguments.force)
    file = typed(result["recipe"])
    return Outcome(result, f"Found     {result['found']}\nWrote     {file}\nNext      tfmill run {file}")
