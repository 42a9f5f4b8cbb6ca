import argparse

from tfmill import api
from tfmill.cli.commands import common
from tfmill.cli.commands.common import Outcome
from tfmill.cli.console import Console

HELP = "score a pushed model on any data"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a version, a serving folder or a work folder")
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--split", help="train, val, test or all (default: the held-out one, or all if none is)")
    common.add_settings(parser)


def main(arguments: argparse.Namespace, console: Console) -> Outcome:
    result = api.evaluate(arguments.model, arguments.data, split=arguments.split, settings=common.settings(arguments))
    console.skipped(result["skipped"])
    for warning in result["warnings"]:
        console.warn(warning)
    scored = f"{result['examples']:,} examples ({result['split']})"
    return Outcome(result, f"Scored    {scored}\nScore     {common.figures(result['metrics'])}")
