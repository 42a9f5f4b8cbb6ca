"""tfmill as a real process."""

import json
import multiprocessing
import os
import runpy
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


def forked(*command, env, cwd="."):
    """Like `call` for `python -m`, but forked from a process that has TFX loaded, which saves ten seconds each time."""
    assert command[:2] == ("python", "-m")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tfx.v1", "tfx.orchestration.kubeflow.v2.container.kubeflow_v2_entrypoint_utils"])
    child = context.Process(target=_as_main, args=(list(map(str, command[2:])), dict(env), os.path.abspath(cwd)))
    child.start()
    child.join()
    assert child.exitcode == 0, Path(cwd, "forked.log").read_text()


def _as_main(arguments, environment, folder):
    assert "tfmill" not in sys.modules
    os.chdir(folder)
    os.dup2(os.open("forked.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv = arguments
    runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
