"""Listens, and serves until it is told to stop."""

import asyncio
import contextlib
import ipaddress
import re
import signal
import socket
import threading
from typing import TYPE_CHECKING, NamedTuple

from tfmill.core.base import InputError, events, files, heap
from tfmill.core.server import admission
from tfmill.core.store import versions

if TYPE_CHECKING:
    from aiohttp import web

    from tfmill.core.server.routes import Routes

_GRACE, _SENDING = 20, 4  # seconds for the open requests to finish, and for their replies; Kubernetes allows 30


class Options(NamedTuple):
    host: str
    port: int
    name: str
    max_batch: int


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
                from tfmill.core.server.following import Follower
                from tfmill.core.server.routes import Routes
            follower, stop = Follower(model), threading.Event()
        threading.Thread(target=follower.follow, args=[stop], daemon=True).start()
        try:
            asyncio.run(_until_signalled(Routes(follower, options.name, options.max_batch), listening, options.name))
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
    if not ipaddress.ip_address(address[0]).is_loopback:
        events.listener().warn(f"This server has no sign-in. Whoever can reach {host} can use the model.")
    return listening


async def started(routes: "Routes", listening: socket.socket) -> "web.AppRunner":
    from aiohttp import web

    application = web.Application()
    application.router.add_route("*", r"/{path:[\s\S]*}", routes.handle)
    runner = web.AppRunner(application, access_log=None, handler_cancellation=True, shutdown_timeout=_SENDING)
    await runner.setup()
    await web.SockSite(runner, listening, backlog=1024).start()
    return runner


async def stopped(routes: "Routes", runner: "web.AppRunner") -> None:
    """aiohttp's own shutdown reads no more, so a body that is still arriving would be lost."""
    for site in runner.sites:
        await site.stop()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(routes.drain(), _GRACE)
    await runner.cleanup()


async def _until_signalled(routes: "Routes", listening: socket.socket, name: str) -> None:
    stop, (host, port, *_) = asyncio.Event(), listening.getsockname()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    runner = await started(routes, listening)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    events.listener().say(f"Serving   {url}/ for the page, and {url}/v1/models/{name}:predict. Ctrl-C stops it.")
    await stop.wait()
    await stopped(routes, runner)
