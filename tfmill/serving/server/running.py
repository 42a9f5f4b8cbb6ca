"""The server's life: it opens its port, loads the model, serves until it is signalled, and shuts down gracefully."""

import asyncio
import contextlib
import ipaddress
import re
import signal
import socket
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

from tfmill.base import InputError, events
from tfmill.io import files
from tfmill.serving.server import admission, connections
from tfmill.store import versions
from tfmill.workarounds import heap

if TYPE_CHECKING:
    from aiohttp import web

    from tfmill.serving.server.routes import Routes

_BACKLOG = 1024
# On shutdown. Together they stay within the 30 seconds that Kubernetes allows.
_DRAIN_SECONDS = 20  # for the open requests to finish
_SEND_SECONDS = 4  # for their responses


class Options(NamedTuple):
    """The flags of `tfmill serve`."""

    host: str
    port: int
    name: str
    max_batch: int
    allowed_hosts: Sequence[str] = ()


class RunningServer(NamedTuple):
    """What `start` returns, and `stop` takes."""

    routes: "Routes"
    runner: "web.AppRunner"
    server: asyncio.Server


def serve(model: files.Location, options: Options) -> int:
    """Serves a model until SIGINT or SIGTERM, and loads each new version as it appears.

    Args:
        model: A work folder, its serving folder, or one version.
        options: The address and the limits.

    Returns:
        The number of the version that was served last.

    Raises:
        InputError: An option is not valid, the address cannot be used, or no version can be served.
    """
    # All that can fail quickly comes before the slow imports.
    _check(options)
    versions.resolve_folder(model)
    with _open_socket(options.host, options.port) as server_socket:
        with events.listener().progress("Loading", None):
            with heap.freezing_imports():
                from tfmill.serving.server.following import Follower
                from tfmill.serving.server.routes import Routes
            follower = Follower(model)
        stop_following = threading.Event()
        threading.Thread(target=follower.follow, args=[stop_following], daemon=True).start()
        routes = Routes(follower, options.name, options.max_batch, _allowed_hosts(server_socket, options))
        try:
            asyncio.run(_serve_until_signalled(routes, server_socket, options.name))
        finally:
            stop_following.set()
    return follower.live.number


async def start(routes: "Routes", server_socket: socket.socket) -> RunningServer:
    """Starts to accept connections on the socket, in the running event loop."""
    from aiohttp import web

    open_connections = connections.Connections(connections.max_connections())

    async def handle(request: web.Request) -> web.Response:
        with open_connections.in_use(cast(asyncio.Transport, request.transport)):
            return await routes.handle(request)

    application = web.Application()
    application.router.add_route("*", r"/{path:[\s\S]*}", handle)  # every path, even one with a line break
    runner = web.AppRunner(
        application,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=_SEND_SECONDS,
        keepalive_timeout=admission.IDLE_SECONDS,
    )
    await runner.setup()
    new_protocol = cast(Callable[[], asyncio.Protocol], runner.server)
    server = await asyncio.get_running_loop().create_server(
        lambda: open_connections.track(new_protocol()), sock=server_socket, backlog=connections.ACCEPTED_AT_ONCE
    )
    server_socket.listen(_BACKLOG)  # asyncio uses its `backlog` both for this and for how many it accepts at once
    return RunningServer(routes, runner, server)


async def stop(running: RunningServer) -> None:
    """Accepts no more connections, lets the open requests finish, and closes the server."""
    running.server.close()
    # aiohttp's own shutdown reads no more, so a body that is still arriving would be lost.
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(running.routes.drain(), _DRAIN_SECONDS)
    await running.runner.cleanup()


def _check(options: Options) -> None:
    if not re.fullmatch(r"[\w.-]+", options.name, re.ASCII):
        raise InputError(f"--name is part of a URL, so it takes letters, digits, _, . and -, not {options.name!r}.")
    if not 1 <= options.max_batch <= admission.MAX_INSTANCES:
        raise InputError(f"--max-batch must be from 1 to {admission.MAX_INSTANCES}, not {options.max_batch}.")
    if not 0 <= options.port <= 65535:
        raise InputError(f"--port must be from 0 to 65535, not {options.port}.")


def _open_socket(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 first
        server_socket = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise InputError(f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port.") from error
    if not _is_loopback(server_socket):
        events.listener().warn(f"This server has no sign-in. Whoever can reach {host} can use the model.")
    return server_socket


def _is_loopback(server_socket: socket.socket) -> bool:
    return ipaddress.ip_address(server_socket.getsockname()[0]).is_loopback


def _allowed_hosts(server_socket: socket.socket, options: Options) -> list[str] | None:
    """A server that other machines can reach accepts any host name, unless --allow-host lists some."""
    if _is_loopback(server_socket) or options.allowed_hosts:
        return [options.host, *options.allowed_hosts]
    return None


async def _serve_until_signalled(routes: "Routes", server_socket: socket.socket, model_name: str) -> None:
    signalled = asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, signalled.set)
    running = await start(routes, server_socket)
    host, port = server_socket.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    events.listener().say(f"Serving   {url}/ for the page, and {url}/v1/models/{model_name}:predict. Ctrl-C stops it.")
    await signalled.wait()
    await stop(running)
