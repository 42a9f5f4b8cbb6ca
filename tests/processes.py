"""tfmill as a real process."""

import json
import subprocess
import sys
import time

COMMAND = (sys.executable, "-m", "tfmill")


def start(*arguments, **options):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments), "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def finish(process, status=0):
    """The JSON that it printed, and its stderr."""
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == status, err
    return json.loads(out), err


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)
