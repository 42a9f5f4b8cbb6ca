import argparse

from tfmill import api
from tfmill.commands import common
from tfmill.commands.common import Outcome
from tfmill.console import Console

HELP = "serve an earlier version again, as the next number"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("version", nargs="?", type=int, metavar="VERSION", help="default: the one before")
    common.add_workdir(parser)


def main(arguments: argparse.Namespace, console: Console) -> Outcome:
    result = api.rollback(arguments.workdir, version=arguments.version)
    return Outcome(result, f"Pushed    {result['model']}, a copy of version {result['restored']}")
