import argparse

from tfmill import api
from tfmill.cli.commands import common
from tfmill.cli.commands.common import Outcome
from tfmill.cli.console import Console
from tfmill.core.base.errors import InputError

HELP = "serve an earlier version again, as the next number"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("version", nargs="*", metavar="[DIR] VERSION", help="default: the one before")
    common.add_workdir(parser)


def main(arguments: argparse.Namespace, console: Console) -> Outcome:
    workdir, rest = common.workdir_and_rest(arguments, arguments.version)
    if rest[1:] or not all(map(str.isdecimal, rest)):
        raise InputError(f"Give a work folder, a version's number, or both; not {' '.join(rest)}.")
    result = api.rollback(workdir, version=int(rest[0]) if rest else None)
    return Outcome(result, f"Pushed    {result['model']}, a copy of version {result['restored']}")
