import argparse
from typing import Any

from tfmill import api
from tfmill.cli.commands.common import Outcome
from tfmill.cli.console import Console

HELP = "ask a pushed model about files"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a version, a serving folder, a work folder or a .tflite file")
    parser.add_argument("files", nargs="+", metavar="FILE", help="files, or folders of them")
    parser.add_argument("--out", metavar="DIR", help="where restored pictures go")


def main(arguments: argparse.Namespace, console: Console) -> Outcome:
    answers = api.predict(arguments.model, arguments.files, out=arguments.out)
    failed = [answer for answer in answers if "error" in answer]
    for answer in failed:
        console.say(f"Error     {answer['path']}: {answer['error']}")
    lines = ["  ".join(map(_shown, answer.values())) for answer in answers if "error" not in answer]
    return Outcome(answers, "\n".join(lines), 2 if failed else 0)


def _shown(value: Any) -> str:
    return f"{value:.4f}" if isinstance(value, float) else str(value).replace("\n", "\\n")
