"""`tfmill serve`: predictions over HTTP."""

import argparse

from tfmill import stack
from tfmill.cli.commands import Option, Outcome, command
from tfmill.workarounds import fast_exit, lazy_imports


@command(
    "serve predictions over HTTP with TF Serving's REST API, from the newest pushed version",
    Option(
        "model",
        metavar="MODEL",
        help="a work folder or a serving folder, whose new versions are loaded as they appear; or one version",
    ),
    Option("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1, this machine only)"),
    Option(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a host name by which clients may reach the server, besides localhost; may be repeated",
    ),
    Option("--port", type=int, default=8501, help="the port to listen on; 0 picks a free one (default: 8501)"),
    Option("--name", default="model", help="the model's name in the URL /v1/models/NAME (default: model)"),
    Option(
        "--max-batch",
        type=int,
        default=64,
        metavar="N",
        help="the largest batch that waiting requests are merged into (default: 64)",
    ),
)
def serve(arguments: argparse.Namespace) -> Outcome:
    if not arguments.verbose:
        fast_exit.discard_stderr()  # or each bad request would add to a log that nobody reads
    stack.check()
    from tfmill.serving.server import running

    options = running.Options(
        host=arguments.host,
        port=arguments.port,
        name=arguments.name,
        max_batch=arguments.max_batch,
        allowed_hosts=arguments.allow_host,
    )
    with lazy_imports.deferring():
        version = running.serve(arguments.model, options)
    return Outcome({"status": "stopped", "version": version}, [f"Stopped   at version {version}"])
