"""tfmill as a real process."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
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


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def checkout():
    """The working tree as a repository of its own."""
    names = call("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines()
    for name in (name for name in names if os.path.lexists(ROOT / name)):
        Path("repo", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path("repo", name), follow_symlinks=False)
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m."],
    ):
        call("git", *command, cwd="repo")
    return Path("repo").resolve()
