"""`tfmill serve` under 16 clients on loopback. Arguments: a classifier's work folder, and a folder of its images."""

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
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import measuring
from tfmill.io import files
from tfmill.store import publishing, versions
from tfmill.store.workdir import Workdir

CLIENTS, ROUNDS, EACH_ROUND = 16, 3, 3000
Seen = list[tuple[int, int, float]]  # each request's status, version and seconds


@contextlib.contextmanager
def serving(work: Path, *options: str) -> Iterator[int]:
    command = [sys.executable, "-m", "tfmill", "serve", str(work), "--port=0", *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        try:
            yield next(int(found[1]) for line in server.stderr if (found := re.match(r"Serving.*?:(\d+)/", line)))
        finally:
            server.terminate()


def requests(pictures: Path) -> list[bytes]:
    """Written out, since a client library would take more of the shared cores than the server does."""
    each = (base64.b64encode(file.read_bytes()).decode() for file in sorted(pictures.rglob("*.*"))[:10_000])
    head = "POST /v1/models/model:predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{}"
    return [head.format(len(body := json.dumps({"instances": [{"b64": one}]})), body).encode() for one in each]


async def load(port: int, sent: list[bytes], seen: Seen, is_done: Callable[[], bool]) -> None:
    turns = itertools.cycle(sent)

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while not is_done():
            started = time.perf_counter()
            writer.write(next(turns))
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = dict(line.split(": ", 1) for line in lines)
            await reader.readexactly(int(headers["Content-Length"]))
            seen.append((int(first.split()[1]), int(headers["X-Model-Version"]), time.perf_counter() - started))
        writer.close()

    await asyncio.gather(*(client() for _ in range(CLIENTS)))


def rate(port: int, sent: list[bytes]) -> tuple[float, float]:
    seen, started = Seen(), time.perf_counter()
    asyncio.run(load(port, sent, seen, lambda: len(seen) >= EACH_ROUND))
    assert {status for status, _, _ in seen} == {200}
    return len(seen) / (time.perf_counter() - started), statistics.median(seconds for _, _, seconds in seen)


def gigabytes(port: int) -> float:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
        return float(re.findall(r"\nprocess_resident_memory_bytes (.*)", reply.read().decode())[0]) / 2**30


def push(work: Path) -> None:
    """The same model again, by the pipeline's own way of publishing."""
    first = versions.every(work / "serving")[0]
    publishing.publish(Workdir(work), files.below(first.folder), first.card, first.provenance)


async def across_changes(port: int, sent: list[bytes], work: Path) -> None:
    seen, done = Seen(), asyncio.Event()
    clients = asyncio.create_task(load(port, sent, seen, done.is_set))
    changes = {"push": lambda: push(work), "rollback": lambda: measuring.tfmill("rollback", work, "1")}
    for name, change in [("start", None), *list(changes.items()) * 4]:
        before, waited = len(seen), 0.0
        if change:
            await asyncio.to_thread(change)
            started, number = time.monotonic(), versions.locate(work).number
            while seen[-1][1] != number:
                await asyncio.sleep(0.05)
            waited = time.monotonic() - started
        settled = len(seen)
        while len(seen) < settled + 4000 and not clients.done():
            await asyncio.sleep(0.05)
        slowest, memory = max(seconds for _, _, seconds in seen[before:]), await asyncio.to_thread(gigabytes, port)
        measuring.row(
            name, f"{waited:.1f} s", f"slowest {slowest:.2f} s", f"{len(seen):,} requests", f"{memory:.2f} GB"
        )
    done.set()
    await clients
    measuring.row("statuses", dict(collections.Counter(status for status, _, _ in seen)))


if __name__ == "__main__":
    given, sent = Path(sys.argv[1]), requests(Path(sys.argv[2]))
    with serving(given) as batching, serving(given, "--max-batch=1") as single:
        rounds = [[rate(port, sent) for port in (batching, single)] for _ in range(1 + ROUNDS)][1:]
    for name, each in zip(("batching", "--max-batch=1"), zip(*rounds, strict=True), strict=True):
        throughput, latency = map(statistics.median, zip(*each, strict=True))
        measuring.row(name, f"{throughput:,.0f} a second", f"{1000 * latency:.1f} ms")
    with tempfile.TemporaryDirectory() as home:
        work = shutil.copytree(given, Path(home, "work"), ignore=shutil.ignore_patterns("steps"))
        with serving(work) as port:
            asyncio.run(across_changes(port, sent, work))
