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


class Heard(events.Listener):
    def __init__(self):
        self.lines = []
        self.say = self.warn = self.lines.append


class Server(NamedTuple):
    url: str
    follower: object = None
    heard: list | None = None

    def get(self, path):
        return requests.get(self.url + path, timeout=60)

    def post(self, path=PREDICT, **options):
        return requests.post(self.url + path, timeout=60, **options)

    def upload(self, *files):
        return self.post(files=[("file", (Path(file).name, Path(file).read_bytes())) for file in files])

    def version(self):
        return self.get("/healthz").json()["version"]

    def measure(self, name):
        found = re.search(rf"^{re.escape(name)} (.*)", self.get("/metrics").text, re.MULTILINE)
        return float(found[1]) if found else 0


def b64(content):
    return {"b64": base64.b64encode(content if isinstance(content, bytes) else content.read_bytes()).decode()}


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextlib.contextmanager
def hosted(model):
    with events.listening(heard := Heard()):
        routes = Routes(follower := Follower(model), "model", 64)
    loop, stop = asyncio.new_event_loop(), threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listening:
        threads = [threading.Thread(target=loop.run_forever), threading.Thread(target=follower.follow, args=[stop])]
        for thread in threads:
            thread.start()
        runner = asyncio.run_coroutine_threadsafe(running.started(routes, listening), loop).result()
        try:
            yield Server(f"http://127.0.0.1:{listening.getsockname()[1]}", follower, heard.lines)
        finally:
            asyncio.run_coroutine_threadsafe(running.stopped(routes, runner), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            stop.set()
            for thread in threads:
                thread.join()
            loop.close()


@contextlib.contextmanager
def spawned(*arguments):
    """Yields the process, and the server with what it said while it started."""
    with start("serve", *arguments) as process:
        try:
            said = []
            for line in process.stderr:
                said.append(line)
                if line.startswith("Serving"):
                    break
            assert said[-1].startswith("Serving"), said
            yield process, Server(f"http://127.0.0.1:{re.search(r':([0-9]+)/', said[-1])[1]}", None, said)
        finally:
            process.kill()
