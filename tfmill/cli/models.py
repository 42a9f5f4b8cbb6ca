"""The commands that ask a pushed model."""

import argparse
from collections.abc import Mapping, Sequence
from itertools import starmap

from tfmill import api
from tfmill.base import counted, events
from tfmill.cli.common import DATA, SET, Outcome, command, option, overrides, score_lines
from tfmill.serving import prediction_table


@command(
    "ask a pushed model about files",
    option("model", metavar="MODEL", help="a version, a serving folder, a work folder or an exported file"),
    option("files", nargs="+", metavar="FILE", help="files, or folders of them"),
    option("--out", metavar="DIR", help="where restored images and masks go"),
    option("--csv", metavar="FILE", help="write the answers there as a table"),
)
def predict(arguments: argparse.Namespace) -> Outcome:
    outcome = _answered(api.predict(arguments.model, arguments.files, out=arguments.out, csv=arguments.csv))
    wrote = f"Wrote     {counted(len(outcome.value), 'rows')} to {arguments.csv}"
    return outcome if arguments.csv is None else outcome._replace(lines=[wrote])


@command(
    "write a heat map of where a classifier looked",
    option("model", metavar="MODEL", help="a version, a serving folder or a work folder"),
    option("files", nargs="+", metavar="FILE", help="images, or folders of them"),
    option("--out", required=True, metavar="DIR", help="where the heat maps go"),
)
def explain(arguments: argparse.Namespace) -> Outcome:
    return _answered(api.explain(arguments.model, arguments.files, out=arguments.out))


def _answered(answers: Sequence[Mapping[str, object]]) -> Outcome:
    failed = [answer for answer in answers if "error" in answer]
    for answer in failed:
        events.listener().say(f"Error     {answer['path']}: {answer['error']}")
    lines = ["  ".join(filter(None, starmap(_shown, answer.items()))) for answer in answers if "error" not in answer]
    return Outcome(answers, lines, 2 if failed else 0)


def _shown(key: str, value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {share:.2%}" for name, share in value.items() if share) if key == "shares" else ""
    if isinstance(value, bool):
        return key if value else ""
    if isinstance(value, list):
        return prediction_table.listed_tags(value) or "no tag"
    if key == "value":
        return prediction_table.number(value)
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


@command(
    "write a pushed model in another format",
    option("model", metavar="MODEL", help="a version, a serving folder or a work folder"),
    option("--format", required=True, action="append", metavar="NAME", help="onnx, keras, tflite, tflite-int8, tfjs"),
    option("--out", required=True, metavar="DIR", help="where the files go"),
    option("--data", metavar="DATA", help="examples to check on (default: the work folder's held-out records)"),
    SET,
)
def export(arguments: argparse.Namespace) -> Outcome:
    formats, settings = ",".join(arguments.format), overrides(arguments)
    result = api.export(arguments.model, formats, out=arguments.out, data=arguments.data, settings=settings)
    for warning in result["warnings"]:
        events.listener().warn(warning)
    lines = [
        line for one in result["exports"].values() for line in (f"Checked   {one['text']}", f"Wrote     {one['file']}")
    ]
    return Outcome(result, lines)
