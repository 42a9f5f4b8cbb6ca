"""Listens, and serves until it is told to stop."""

import asyncio
import contextlib
import ipaddress
import re
import signal
import socket
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from tfmill.base import InputError, events
from tfmill.io import files
from tfmill.serving.server import admission, connections
from tfmill.store import versions
from tfmill.workarounds import heap

if TYPE_CHECKING:
    from aiohttp import web

    from tfmill.serving.server.routes import Routes

_BACKLOG = 1024
_GRACE, _SENDING = 20, 4  # seconds for the open requests to finish, and for their replies; Kubernetes allows 30


class Options(NamedTuple):
    host: str
    port: int
    name: str
    max_batch: int
    allowed_hosts: Sequence[str] = ()


class Started(NamedTuple):
    runner: "web.AppRunner"
    server: asyncio.Server


def serve(model: files.Location, options: Options) -> int:
    """Returns the version that it served last."""
    if not re.fullmatch(r"[\w.-]+", options.name, re.ASCII):
        raise InputError(f"--name is part of a URL, so it takes letters, digits, _, . and -, not {options.name!r}.")
    if not 1 <= options.max_batch <= admission.INSTANCES:
        raise InputError(f"--max-batch must be from 1 to {admission.INSTANCES}, not {options.max_batch}.")
    versions.home(model)
    with _listening(options.host, options.port) as listening:
        with events.listener().progress("Loading", None):
            with heap.loading():
                from tfmill.serving.server.following import Follower
                from tfmill.serving.server.routes import Routes
            follower, stop = Follower(model), threading.Event()
        threading.Thread(target=follower.follow, args=[stop], daemon=True).start()
        is_open = not (_is_loopback(listening) or options.allowed_hosts)
        hosts = None if is_open else [options.host, *options.allowed_hosts]
        routes = Routes(follower, options.name, options.max_batch, hosts)
        try:
            asyncio.run(_until_signalled(routes, listening, options.name))
        finally:
            stop.set()
    return follower.live.number


def _listening(host: str, port: int) -> socket.socket:
    if not 0 <= port < 2**16:
        raise InputError(f"--port must be from 0 to 65535, not {port}.")
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 first
        listening = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise InputError(f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port.") from error
    if not _is_loopback(listening):
        events.listener().warn(f"This server has no sign-in. Whoever can reach {host} can use the model.")
    return listening


def _is_loopback(listening: socket.socket) -> bool:
    return ipaddress.ip_address(listening.getsockname()[0]).is_loopback


async def started(routes: "Routes", listening: socket.socket) -> Started:
    from aiohttp import web

    open_now = connections.Connections(connections.most())

    async def handle(request: web.Request) -> web.Response:
        with open_now.in_use(cast(asyncio.Transport, request.transport)):
            return await routes.handle(request)

    application = web.Application()
    application.router.add_route("*", r"/{path:[\s\S]*}", handle)
    patience: dict[str, Any] = {"shutdown_timeout": _SENDING, "keepalive_timeout": admission.IDLE_SECONDS}
    runner = web.AppRunner(application, access_log=None, handler_cancellation=True, **patience)
    await runner.setup()
    protocol = cast(Callable[[], asyncio.Protocol], runner.server)
    server = await asyncio.get_running_loop().create_server(
        lambda: open_now.watched(protocol()), sock=listening, backlog=connections.ACCEPTED_AT_ONCE
    )
    listening.listen(_BACKLOG)  # asyncio uses its one number for both
    return Started(runner, server)


async def stopped(routes: "Routes", running: Started) -> None:
    """aiohttp's own shutdown reads no more, so a body that is still arriving would be lost."""
    running.server.close()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(routes.drain(), _GRACE)
    await running.runner.cleanup()


async def _until_signalled(routes: "Routes", listening: socket.socket, name: str) -> None:
    stop, (host, port, *_) = asyncio.Event(), listening.getsockname()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    running = await started(routes, listening)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    events.listener().say(f"Serving   {url}/ for the page, and {url}/v1/models/{name}:predict. Ctrl-C stops it.")
    await stop.wait()
    await stopped(routes, running)
