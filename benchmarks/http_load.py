"""Measures `tfmill serve` under 16 clients on loopback: with and without batching, and across changes of version."""

import argparse
import asyncio
import base64
import collections
import contextlib
import itertools
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measuring import print_row, run_tfmill
from tfmill.io import files
from tfmill.store import publishing, versions
from tfmill.store.workdir import Workdir

CLIENTS = 16
_ROUNDS = 3  # after one to warm up
_SECONDS_PER_ROUND = 3
_REQUESTS_PER_VERSION = 4000
_MAX_IMAGES = 10_000
_POLL_SECONDS = 0.05


class Response(NamedTuple):
    status: int
    version: int
    seconds: float


@contextlib.contextmanager
def running_server(model: Path, *flags: str, python: str | Path = sys.executable, **options: Any) -> Iterator[int]:
    """Runs `tfmill serve` with that interpreter, and yields its port. `options` are for `subprocess.Popen`."""
    command = [python, "-m", "tfmill", "serve", model, "--port=0", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options) as server:
        assert server.stderr
        try:
            matches = (re.match(r"Serving.*?:(\d+)/", line) for line in server.stderr)
            yield next(int(match[1]) for match in matches if match)
        finally:
            server.terminate()


def raw_request(image: Path) -> bytes:
    """Returns a whole HTTP request. A client library would take more of the shared cores than the server does."""
    body = json.dumps({"instances": [{"b64": base64.b64encode(image.read_bytes()).decode()}]})
    head = f"POST /v1/models/model:predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


async def send_until(
    is_done: Callable[[], bool], port: int, requests: Iterable[bytes], responses: list[Response], clients: int = CLIENTS
) -> None:
    """Has each client send one request after another, and appends to `responses` as they arrive."""
    endless_requests = itertools.cycle(requests)

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while not is_done():
            started = time.perf_counter()
            writer.write(next(endless_requests))
            head = await reader.readuntil(b"\r\n\r\n")
            status_line, *header_lines = head.decode().strip().split("\r\n")
            headers = dict(line.split(": ", 1) for line in header_lines)
            await reader.readexactly(int(headers["Content-Length"]))
            status = int(status_line.split()[1])
            responses.append(Response(status, int(headers["X-Model-Version"]), time.perf_counter() - started))
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))


def run_round(port: int, requests: Iterable[bytes], seconds: float, clients: int = CLIENTS) -> tuple[float, float]:
    """Returns the requests per second, and the median latency in seconds."""
    responses: list[Response] = []
    started = time.perf_counter()
    asyncio.run(send_until(lambda: time.perf_counter() > started + seconds, port, requests, responses, clients))
    throughput = len(responses) / (time.perf_counter() - started)
    assert {response.status for response in responses} == {200}
    return throughput, statistics.median(response.seconds for response in responses)


def compare_batching(workdir: Path, requests: list[bytes]) -> None:
    """Prints the throughput and latency of two servers, which take turns."""
    with running_server(workdir) as batched, running_server(workdir, "--max-batch=1") as unbatched:
        ports = {"batching": batched, "--max-batch=1": unbatched}
        rounds: dict[str, list[tuple[float, float]]] = {title: [] for title in ports}
        for _ in range(1 + _ROUNDS):
            for title, port in ports.items():
                rounds[title].append(run_round(port, requests, _SECONDS_PER_ROUND))
    for title, results in rounds.items():
        throughputs, latencies = zip(*results[1:], strict=True)
        milliseconds = 1000 * statistics.median(latencies)
        print_row(title, f"{statistics.median(throughputs):,.0f} a second", f"{milliseconds:.1f} ms")


def resident_gigabytes(port: int) -> float:
    """Returns the server's memory, as its own metrics report it."""
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        metrics = response.read().decode()
    return float(re.findall(r"\nprocess_resident_memory_bytes (.*)", metrics)[0]) / 2**30


def push_again(workdir: Path) -> None:
    """Publishes the first version again, in the way that the Pusher does."""
    first = versions.all_versions(workdir / "serving")[0]
    publishing.publish(Workdir(workdir), files.list_files(first.folder), first.card, first.provenance)


def roll_back(workdir: Path) -> None:
    """Restores the first version."""
    run_tfmill("rollback", workdir, "1")


async def change_versions_under_load(workdir: Path, port: int, requests: list[bytes]) -> None:
    """Prints, for four pushes and four rollbacks, how soon each was served and what it cost."""
    responses: list[Response] = []
    done = asyncio.Event()
    clients = asyncio.create_task(send_until(done.is_set, port, requests, responses))

    async def seconds_until_served() -> float:
        started = time.monotonic()
        newest = versions.locate(workdir).number
        while responses[-1].version != newest:
            await asyncio.sleep(_POLL_SECONDS)
        return time.monotonic() - started

    async def report(title: str, first_response: int, delay: float) -> None:
        enough = len(responses) + _REQUESTS_PER_VERSION
        while len(responses) < enough and not clients.done():
            await asyncio.sleep(_POLL_SECONDS)
        slowest = max(response.seconds for response in responses[first_response:])
        memory = await asyncio.to_thread(resident_gigabytes, port)
        count = f"{len(responses):,} requests"
        print_row(title, f"{delay:.1f} s", f"slowest {slowest:.2f} s", count, f"{memory:.2f} GB")

    await report("start", first_response=0, delay=0)
    for _ in range(4):
        for title, change in (("push", push_again), ("rollback", roll_back)):
            first_response = len(responses)
            await asyncio.to_thread(change, workdir)
            await report(title, first_response, await seconds_until_served())
    done.set()
    await clients
    print_row("statuses", dict(collections.Counter(response.status for response in responses)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path, help="a classifier's work folder, which is not changed")
    parser.add_argument("images", type=Path, help="a folder of images to send")
    arguments = parser.parse_args()

    requests = [raw_request(image) for image in sorted(arguments.images.rglob("*.*"))[:_MAX_IMAGES]]
    compare_batching(arguments.workdir, requests)
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(arguments.workdir, Path(scratch, "work"), ignore=shutil.ignore_patterns("steps"))
        with running_server(copy) as port:
            asyncio.run(change_versions_under_load(copy, port, requests))


if __name__ == "__main__":
    main()
