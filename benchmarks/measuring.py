"""Times a whole command, and takes its peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple


class Measured(NamedTuple):
    seconds: float
    gigabytes: float  # the peak resident size of its largest process
    output: Any  # the JSON on its last line, if any


def measure(*arguments: str | Path, statuses: tuple[int, ...] = (0,)) -> Measured:
    """Runs Python with these arguments."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.monotonic()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.monotonic() - started, os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode not in statuses:
            sys.exit(f"{arguments} ended with status {process.returncode}:\n{err.read()[-3000:]}")
        last = ["", *out.read().splitlines()][-1]
    return Measured(seconds, usage.ru_maxrss / 2**20, json.loads(last) if last.startswith("{") else None)


def tfmill(*arguments: str | Path, statuses: tuple[int, ...] = (0,)) -> Measured:
    return measure("-m", "tfmill", *arguments, "--json", statuses=statuses)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
