import argparse

from tfmill import api
from tfmill.cli.commands import common
from tfmill.cli.commands.common import Outcome
from tfmill.cli.console import Console

HELP = "only write the TFRecords"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--out", required=True, metavar="DIR", help="gets a folder of shards for each split")
    common.add_settings(parser)


def main(arguments: argparse.Namespace, console: Console) -> Outcome:
    result = api.convert(arguments.data, arguments.out, settings=common.settings(arguments))
    return Outcome(
        result,
        f"Wrote     {sum(result['examples'].values()):,} records to {result['out']}\n"
        f"Next      in Python: tfmill.dataset({arguments.out!r}, 'train')",
    )
