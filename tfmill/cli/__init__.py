"""The `tfmill` command: parses the arguments, runs one command, and reports with a message and an exit status."""

import argparse
import contextlib
import json
import logging
import signal
import sys
import traceback
from collections.abc import Sequence

from tfmill import stack
from tfmill.base import TfmillError, events, questions, secret
from tfmill.base.release import VERSION
from tfmill.cli import cloud, data, history, inspect, lineage, models, run, serve
from tfmill.cli.commands import Outcome
from tfmill.cli.console import Console
from tfmill.io import files
from tfmill.workarounds import fast_exit, heap

# In the order of `tfmill --help`.
COMMANDS = [
    run.run,
    data.init,
    data.check,
    data.convert,
    models.predict,
    models.explain,
    models.evaluate,
    serve.serve,
    models.export,
    inspect.inspect,
    history.runs,
    history.rollback,
    lineage.lineage,
    cloud.compile,
    cloud.submit,
    cloud.schedule,
]

# Python, TensorFlow and SQLite each raise their own kind of error for a full disk, so it is recognized by its text.
_DISK_FULL_PHRASES = (
    "No space left on device",
    "disk is full",
    "Disk quota exceeded",
    "File too large",
    "disk I/O error",
)
_MAX_ERROR_CHARACTERS = 1500


def parser() -> argparse.ArgumentParser:
    """Builds the parser of all commands. The reference of commands is generated from it."""
    root = argparse.ArgumentParser(
        prog="tfmill", description="Train, evaluate and serve a TensorFlow model from raw image or audio files."
    )
    root.add_argument("--version", action="version", version=f"tfmill {VERSION}", help="print the version and exit")
    subparsers = root.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        subparser = subparsers.add_parser(command.name, help=command.help, description=command.help)
        for option in command.options:
            option.add_to(subparser)
        subparser.add_argument("--json", action="store_true", help="print the result as one JSON value on stdout")
        subparser.add_argument(
            "--verbose", action="store_true", help="show the logs of TensorFlow, TFX and the other libraries"
        )
        subparser.set_defaults(main=command.main)
    return root


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command in this process.

    Args:
        argv: The arguments after `tfmill`. By default, those of the process.

    Returns:
        The exit status: 0 for success, 2 if the data or the settings are at fault, 3 if a model failed a check, and
        1 for any other failure.
    """
    arguments = parser().parse_args(argv)
    typed = ["tfmill", *(sys.argv[1:] if argv is None else argv)]
    with Console(arguments.verbose) as console, events.listening(console), questions.asked_by(typed):
        outcome = _run_command(arguments, console)
        with contextlib.suppress(BrokenPipeError):
            if arguments.json:
                console.print_raw(json.dumps(outcome.value))
            else:
                console.print_result(outcome.lines)
    return outcome.status


def entry() -> None:
    """The `tfmill` executable: `main`, with the changes that only suit a process of our own. It does not return."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.setLogRecordFactory(_ScrubbedRecord)
    heap.expect_exit()
    fast_exit.exit_without_teardown(main())


def _run_command(arguments: argparse.Namespace, console: Console) -> Outcome:
    try:
        with files.explaining_path_errors():
            outcome: Outcome = arguments.main(arguments)
    except (Exception, KeyboardInterrupt) as error:
        message, status = _message_and_status(error, console, arguments.verbose)
        for line in f"Error     {message}".split("\n"):
            console.say(line)
        return Outcome({"status": "failed", "error": message}, [], status)
    return outcome


def _message_and_status(error: BaseException, console: Console, verbose: bool) -> tuple[str, int]:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted. The same command carries on from here.", 1
    trace = "".join(traceback.format_exception(error))
    if any(phrase in trace for phrase in _DISK_FULL_PHRASES):
        return "The disk is full, or a limit on it was reached. Free some space; the same command carries on.", 1
    if isinstance(error, ImportError):
        error = stack.install_error(str(error))
    if isinstance(error, TfmillError):
        return str(error), error.exit_status

    # An error that nobody foresaw. Without --verbose, stderr is the log file.
    with contextlib.suppress(OSError):
        print(secret.redact(trace), file=sys.stderr, flush=True)
    lines = [f"{type(error).__name__}: {str(error).strip()[-_MAX_ERROR_CHARACTERS:]}"]
    if not verbose:
        lines.append(f"Details: {console.log or 'run again with --verbose'}")
    return str(TfmillError(*lines)), 1


class _ScrubbedRecord(logging.LogRecord):
    """A log record without secrets. Beam logs its options, and HTTP clients log their URLs."""

    def getMessage(self) -> str:
        return secret.redact(super().getMessage())
