"""The command that answers over HTTP."""

import argparse
import os

from tfmill import stack
from tfmill.cli.common import Outcome, command, option


@command(
    "answer over HTTP with the newest pushed version, as TF Serving does",
    option("model", metavar="MODEL", help="a work folder or a serving folder to follow, or one version"),
    option("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1, this machine alone)"),
    option(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a name that clients may use, beside localhost",
    ),
    option("--port", type=int, default=8501, help="default: 8501; 0 takes a free one"),
    option("--name", default="model", help="the model's name in /v1/models/NAME (default: model)"),
    option("--max-batch", type=int, default=64, metavar="N", help="instances that may share a run (default: 64)"),
)
def serve(arguments: argparse.Namespace) -> Outcome:
    if not arguments.verbose:  # or each bad request would add to a log that nobody reads
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
    stack.check()
    from tfmill.serving.server import running

    options = running.Options(arguments.host, arguments.port, arguments.name, arguments.max_batch, arguments.allow_host)
    version = running.serve(arguments.model, options)
    return Outcome({"status": "stopped", "version": version}, [f"Stopped   at version {version}"])
