"""Real servers on loopback, and a proxy that watches or breaks their requests. `make test-servers` installs them."""

import contextlib
import http.client
import http.server
import json
import os
import socket
import subprocess
import tempfile
import threading
import time
import urllib.parse
import urllib.request
import uuid

import fsspec
import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def process(*command, ready=lambda: True, **options):
    """`ready` is tried until it returns something true without an OSError."""
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options) as started,
    ):
        try:
            until(ready, lambda: started.poll() is None, lambda: log.seek(0) or log.read()[-1000:])
            yield started
        finally:
            started.kill()


def until(condition, may_still=lambda: True, explain=str):
    deadline = time.monotonic() + 120
    while True:
        with contextlib.suppress(OSError):
            result = condition()
            if result:
                return result
        assert may_still() and time.monotonic() < deadline, explain()
        time.sleep(0.1)


def listening(port):
    return lambda: not socket.create_connection(("127.0.0.1", port)).close()


def send(method, url, body=None):
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"}, method=method)
    with urllib.request.urlopen(request, timeout=10) as reply:
        return reply.status


@contextlib.contextmanager
def environment(**variables):
    """fsspec keeps its clients, which read these once."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        yield
    fsspec.get_filesystem_class("s3").clear_instance_cache()


@contextlib.contextmanager
def seaweedfs(folder):
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    address = f"http://127.0.0.1:{ports['s3.port']}"
    options = ["-s3", "-ip=127.0.0.1", f"-dir={folder}", "-s3.port.iceberg=0", "-master.telemetry=false"]
    options += ["-volume.max=500", "-master.volumeSizeLimitMB=256", *(f"-{k}={port}" for k, port in ports.items())]

    keys = {"AWS_ACCESS_KEY_ID": "made-up", "AWS_SECRET_ACCESS_KEY": "made-up"}  # which the server reads too
    with (
        environment(AWS_ENDPOINT_URL=address, AWS_EC2_METADATA_DISABLED="true", **keys),
        process("weed", "server", *options, ready=listening(ports["s3.port"])),
    ):
        yield address


def new_bucket():
    name = f"b{uuid.uuid4().hex[:12]}"
    fsspec.filesystem("s3").mkdir(name)
    return f"s3://{name}"


@contextlib.contextmanager
def fake_gcs():
    """Yields the bucket gs://bucket. Without these variables, gcsfs asks Google's own servers."""
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    options = f"-scheme=http -host=127.0.0.1 -port={port} -backend=memory -external-url={address} -log-level=error"
    variables = {"STORAGE_EMULATOR_HOST": address, "FSSPEC_GS_TOKEN": "anon"}
    with (
        process(
            "fake-gcs-server",
            *options.split(),
            ready=lambda: send("POST", f"{address}/storage/v1/b", json.dumps({"name": "bucket"}).encode()),
        ),
        environment(GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false", **variables),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setitem(fsspec.config.conf, "gs", {"token": "anon"})
        yield "gs://bucket"


class Proxy(http.server.ThreadingHTTPServer):
    """In front of the S3 server. `meddle(method, path)` may return a status to fail with, or "cut"."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.behind = os.environ["AWS_ENDPOINT_URL"]
        self.requests = []
        self.meddle = lambda method, path: None
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients get killed."""


class _Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = (self.command, urllib.parse.unquote(self.path))
        self.server.requests.append(request)
        fault = self.server.meddle(*request)
        if isinstance(fault, int):
            self.send_error(fault)
            return
        with contextlib.closing(http.client.HTTPConnection(self.server.behind.removeprefix("http://"))) as behind:
            behind.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            reply = behind.getresponse()
            content = reply.read()
        self.send_response_only(reply.status)
        headers = {"Content-Length": str(len(content))} | dict(reply.getheaders())
        for name in headers.keys() - {"Transfer-Encoding"}:
            self.send_header(name, headers[name])
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault else content)
        self.close_connection = bool(fault)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay

    def log_message(self, *arguments):
        pass
