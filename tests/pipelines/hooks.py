"""Webhooks on loopback."""

import contextlib
import json
import socketserver
import threading
from dataclasses import dataclass, field

from tests.making import serving


@dataclass
class Hook:
    address: str = ""
    status: int = 200
    calls: list = field(default_factory=list)

    @property
    def settings(self):
        return {"notify.webhook": self.address}

    @property
    def flags(self):
        return ("--set", f"notify.webhook={self.address}")

    @property
    def statuses(self):
        return [call["status"] for call in self.calls]


@contextlib.contextmanager
def listening():
    hook = Hook()

    def answer(method, path, body):
        hook.calls.append(json.loads(body))
        return hook.status, b""

    with serving(answer) as address:
        hook.address = f"{address}/secret"
        yield hook


@contextlib.contextmanager
def trickling(start):
    """Sends `start`, and then a byte every 50 ms for a minute."""
    done = threading.Event()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):
                self.request.recv(2**16)
                self.request.sendall(start)
                for _ in range(1200):
                    if done.wait(0.05):
                        return
                    self.request.sendall(b"x")

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            done.set()
            server.shutdown()
