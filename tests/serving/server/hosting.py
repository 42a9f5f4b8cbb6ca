"""The server in a thread of the tests' own process, and as a process of its own."""

import asyncio
import base64
import contextlib
import re
import socket
import threading
import time
from pathlib import Path
from typing import NamedTuple

import requests

from tests.processes import start
from tfmill.base import events
from tfmill.serving.server import running
from tfmill.serving.server.following import Follower
from tfmill.serving.server.routes import Routes

PREDICT = "/v1/models/model:predict"


class MessageLog(events.Listener):
    def __init__(self):
        self.lines = []

    def say(self, message):
        self.lines.append(message)

    def warn(self, message):
        self.lines.append(message)


class Server(NamedTuple):
    """A client of a running server. `messages` holds what the server has printed."""

    url: str
    follower: object = None
    messages: list | None = None

    @property
    def port(self):
        return int(self.url.rpartition(":")[2])

    def get(self, path):
        return requests.get(self.url + path, timeout=60)

    def post(self, path=PREDICT, **options):
        return requests.post(self.url + path, timeout=60, **options)

    def upload(self, *files):
        return self.post(files=[("file", (Path(file).name, Path(file).read_bytes())) for file in files])

    def version(self):
        return self.get("/healthz").json()["version"]

    def metric(self, name):
        match = re.search(rf"^{re.escape(name)} (.*)", self.get("/metrics").text, re.MULTILINE)
        return float(match[1]) if match else 0


def b64(content):
    """Bytes, or a file's, as the REST API takes them."""
    if not isinstance(content, bytes):
        content = content.read_bytes()
    return {"b64": base64.b64encode(content).decode()}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextlib.contextmanager
def hosted(model):
    """Yields a server in a thread of this process."""
    log = MessageLog()
    with events.listening(log):
        follower = Follower(model)
        routes = Routes(follower, "model", 64)
    loop = asyncio.new_event_loop()
    stop = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        threads = [threading.Thread(target=loop.run_forever), threading.Thread(target=follower.follow, args=[stop])]
        for thread in threads:
            thread.start()
        server = asyncio.run_coroutine_threadsafe(running.start(routes, server_socket), loop).result()
        try:
            yield Server(f"http://127.0.0.1:{server_socket.getsockname()[1]}", follower, log.lines)
        finally:
            asyncio.run_coroutine_threadsafe(running.stop(server), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            stop.set()
            for thread in threads:
                thread.join()
            loop.close()


@contextlib.contextmanager
def spawned(*arguments):
    """Yields the process, and the server with what it printed while it started."""
    with start("serve", *arguments) as process:
        try:
            messages = []
            for line in process.stderr:
                messages.append(line)
                if line.startswith("Serving"):
                    break
            assert messages[-1].startswith("Serving"), messages
            port = re.search(r":([0-9]+)/", messages[-1])[1]
            yield process, Server(f"http://127.0.0.1:{port}", messages=messages)
        finally:
            process.kill()
