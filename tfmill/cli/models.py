"""`tfmill predict`, `explain`, `evaluate` and `export`: the commands that use a pushed model."""

import argparse
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from tfmill import api
from tfmill.base import InputError, counted, events
from tfmill.cli.commands import DATA, MODEL, SET, Option, Outcome, command, overrides
from tfmill.cli.formatting import score_lines
from tfmill.serving import prediction_table


@command(
    "predict on image or audio files with a pushed model",
    Option(
        "model",
        metavar="MODEL",
        help="a work folder, its serving folder, one version in it, or an exported .tflite, .onnx or .keras file",
    ),
    Option("files", nargs="+", metavar="FILE", help="the input files, or folders of them"),
    Option("--out", metavar="DIR", help="the output folder for masks, restored images, or images with their boxes"),
    Option("--csv", metavar="FILE", help="write the predictions to this CSV file instead of printing them"),
    Option(
        "--times", action="store_true", help="for audio of any length: a row for each window or word, with its times"
    ),
)
def predict(arguments: argparse.Namespace) -> Outcome:
    predictions = api.predict(
        arguments.model, arguments.files, out=arguments.out, csv=arguments.csv, times=arguments.times
    )
    status = _report_errors(predictions)
    if arguments.csv is not None:
        row_count = sum(1 for _ in prediction_table.lines(predictions))
        return Outcome(predictions, [f"Wrote     {counted(row_count, 'rows')} to {arguments.csv}"], status)
    return Outcome(predictions, _prediction_lines(predictions), status)


@command(
    "write saliency maps: heat maps of the parts of images or spectrograms that a classifier's predictions rest on",
    MODEL,
    Option("files", nargs="+", metavar="FILE", help="the images or clips, or folders of them"),
    Option("--out", required=True, metavar="DIR", help="the output folder for the heat maps"),
)
def explain(arguments: argparse.Namespace) -> Outcome:
    predictions = api.explain(arguments.model, arguments.files, out=arguments.out)
    status = _report_errors(predictions)
    return Outcome(predictions, _prediction_lines(predictions), status)


def _report_errors(predictions: Sequence[Mapping[str, object]]) -> int:
    """Names each input that could not be used, and returns the exit status."""
    failures = [prediction for prediction in predictions if "error" in prediction]
    for failure in failures:
        events.listener().say(f"Error     {failure['path']}: {failure['error']}")
    return InputError.exit_status if failures else 0


def _prediction_lines(predictions: Sequence[Mapping[str, object]]) -> list[str]:
    lines = []
    for prediction in predictions:
        if "error" not in prediction:
            fields = [_field_text(key, value) for key, value in prediction.items()]
            lines.append("  ".join(field for field in fields if field))
    return lines


def _field_text(key: str, value: object) -> str:
    """One field of a prediction. It is empty for what only `--json` shows, such as every class's probability."""
    if isinstance(value, dict):
        if key != "shares":  # of a mask: the fraction of its pixels in each class
            return ""
        return ", ".join(f"{name} {fraction:.2%}" for name, fraction in value.items() if fraction)
    if key == "anomalous":
        return key if value else "good"
    if isinstance(value, bool):
        return key if value else ""
    if key in ("height", "width", "words"):
        return ""
    if key == "detections" and isinstance(value, list):
        counts = Counter(detection["label"] for detection in value)
        return ", ".join(f"{count:,} {label}" for label, count in counts.most_common()) or "no object"
    if isinstance(value, list):
        return prediction_table.format_labels(value) or "no tag"
    if key in prediction_table.TIME_COLUMNS:
        return f"{value:.2f}"
    if isinstance(value, float):
        return prediction_table.format_number(value) if key == "value" else f"{value:.4f}"
    return str(value)


@command(
    "compute a pushed model's metrics on labelled data",
    MODEL,
    DATA,
    Option(
        "--split",
        help="the split to score: train, val, test or all (default: the held-out split, or all if the data has none)",
    ),
    SET,
)
def evaluate(arguments: argparse.Namespace) -> Outcome:
    result = api.evaluate(arguments.model, arguments.data, split=arguments.split, settings=overrides(arguments))
    _warn(result["warnings"])
    title = f"Scored    {counted(result['examples'], 'examples')} ({result['split']}); the ranges are 95% intervals"
    return Outcome(result, [title, *score_lines(result["metrics"], result["intervals"])])


@command(
    "convert a pushed model to other formats, and check each against the SavedModel",
    MODEL,
    Option(
        "--format",
        required=True,
        action="append",
        metavar="NAME",
        help="the format to write: onnx, keras, tflite, tflite-int8, tfjs or a plug-in's; may be repeated",
    ),
    Option("--out", required=True, metavar="DIR", help="the output folder for the exported files"),
    Option(
        "--data",
        metavar="DATA",
        help="labelled data to check the export on, and to calibrate tflite-int8 (default: the work folder's records)",
    ),
    SET,
)
def export(arguments: argparse.Namespace) -> Outcome:
    formats = ",".join(arguments.format)  # each may itself be a list with commas
    result = api.export(arguments.model, formats, out=arguments.out, data=arguments.data, settings=overrides(arguments))
    _warn(result["warnings"])
    lines = []
    for exported in result["exports"].values():
        lines += [f"Checked   {exported['text']}", f"Wrote     {exported['file']}"]
    return Outcome(result, lines)


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        events.listener().warn(warning)
