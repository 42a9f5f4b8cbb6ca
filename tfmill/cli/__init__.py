"""The `tfmill` command: parses, runs one command, and turns whatever happens into a message and an exit status."""

import argparse
import atexit
import contextlib
import json
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence

from tfmill import stack
from tfmill.base import TfmillError, events, secret
from tfmill.base.release import VERSION
from tfmill.cli import cloud, data, history, inspect, lineage, models, run, serve
from tfmill.cli.common import Outcome
from tfmill.cli.console import Console
from tfmill.io import files
from tfmill.workarounds.deferring import deferring

COMMANDS = [run.run, data.init, data.check, data.convert, models.predict, models.explain, models.evaluate]
COMMANDS += [serve.serve, models.export, inspect.inspect, history.runs, history.rollback, lineage.lineage]
COMMANDS += [cloud.compile, cloud.submit, cloud.schedule]
_FULL = ("No space left on device", "disk is full", "Disk quota exceeded", "File too large", "disk I/O error")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="tfmill", description="From raw files to a checked, pushed SavedModel.")
    top.add_argument("--version", action="version", version=f"tfmill {VERSION}")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    for help, options, function in COMMANDS:
        command = commands.add_parser(function.__name__, help=help, description=help)
        for add in options:
            add(command)
        command.add_argument("--json", action="store_true", help="print one JSON value on stdout")
        command.add_argument("--verbose", action="store_true", help="show the libraries' logs")
        command.set_defaults(main=function)
    return top


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    with Console(arguments.verbose) as console, events.listening(console):
        try:
            with files.explained():
                outcome: Outcome = arguments.main(arguments)
        except (Exception, KeyboardInterrupt) as error:
            message, status = _explain(error, console, arguments.verbose)
            for line in f"Error     {message}".split("\n"):
                console.say(line)
            outcome = Outcome({"status": "failed", "error": message}, [], status)
        with contextlib.suppress(BrokenPipeError):
            if arguments.json:
                console.raw(json.dumps(outcome.value))
            else:
                console.result(outcome.lines)
    return outcome.status


def _explain(error: BaseException, console: Console, verbose: bool) -> tuple[str, int]:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted. The same command carries on from here.", 1
    trace = "".join(traceback.format_exception(error))
    if any(sign in trace for sign in _FULL):
        return "The disk is full, or a limit on it was reached. Free some space; the same command carries on.", 1
    if isinstance(error, ImportError):
        error = stack.broken(str(error))
    if isinstance(error, TfmillError):
        return str(error), error.exit_status
    with contextlib.suppress(OSError):
        print(secret.scrubbed(trace), file=sys.stderr, flush=True)
    where = [] if verbose else [f"Details: {console.log or 'run again with --verbose'}"]
    return str(TfmillError(f"{type(error).__name__}: {str(error).strip()[-1500:]}", *where)), 1


class _ScrubbedRecord(logging.LogRecord):
    """Beam logs its options, and HTTP clients their URLs."""

    def getMessage(self) -> str:
        return secret.scrubbed(super().getMessage())


def entry() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.setLogRecordFactory(_ScrubbedRecord)
    with deferring():  # only here, where the process is ours
        status = main()
    # Tearing TensorFlow and Beam down takes over a second, prints noise, and can crash a finished run.
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    atexit._run_exitfuncs()
    os._exit(status)
