"""The commands that ask a pushed model."""

import argparse

from tfmill import api
from tfmill.cli.common import DATA, SET, Outcome, command, option, overrides, score_lines
from tfmill.core.base import counted, events


@command(
    "ask a pushed model about files",
    option("model", metavar="MODEL", help="a version, a serving folder, a work folder or a .tflite file"),
    option("files", nargs="+", metavar="FILE", help="files, or folders of them"),
    option("--out", metavar="DIR", help="where restored pictures go"),
)
def predict(arguments: argparse.Namespace) -> Outcome:
    answers = api.predict(arguments.model, arguments.files, out=arguments.out)
    failed = [answer for answer in answers if "error" in answer]
    for answer in failed:
        events.listener().say(f"Error     {answer['path']}: {answer['error']}")
    lines = ["  ".join(map(_shown, answer.values())) for answer in answers if "error" not in answer]
    return Outcome(answers, lines, 2 if failed else 0)


def _shown(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else str(value)


@command(
    "score a pushed model on any data",
    option("model", metavar="MODEL", help="a version, a serving folder or a work folder"),
    DATA,
    option("--split", help="train, val, test or all (default: the held-out one, or all if none is)"),
    SET,
)
def evaluate(arguments: argparse.Namespace) -> Outcome:
    result = api.evaluate(arguments.model, arguments.data, split=arguments.split, settings=overrides(arguments))
    for warning in result["warnings"]:
        events.listener().warn(warning)
    scored = f"{counted(result['examples'], 'examples')} ({result['split']}); the ranges are 95% intervals"
    return Outcome(result, [f"Scored    {scored}", *score_lines(result["metrics"], result["intervals"])])
