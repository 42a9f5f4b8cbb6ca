"""tfmill in a process of its own.

`start` and `call` run a fresh interpreter, which takes five to ten seconds to import TFX. `start_forked` and `fork`
spare that, so prefer them unless the test is about start-up or imports.
"""

import contextlib
import json
import multiprocessing.forkserver
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
COMMAND = (sys.executable, "-m", "tfmill")


def start(*arguments, **options):
    """Starts `tfmill ARGUMENTS --json`. The options are those of `Popen`."""
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments), "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def finish(process, status=0):
    """Waits for the exit status `status`, and returns the JSON that the process printed, and its stderr."""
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
    """Runs a command that must succeed, and returns its stdout."""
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


def start_forked(*arguments, **options):
    """As `start`, with the options of `fork`."""
    return fork("python", "-m", "tfmill", *arguments, "--json", **options)


def forked(*command, **options):
    """As `call`, with the commands and options of `fork`."""
    process = fork(*command, **options)
    out, err = process.communicate()
    assert process.returncode == 0, out + err
    return out


def fork(*command, env=None, cwd=".", setup=""):
    """Starts a Python program in a fork of a process that has loaded the libraries of tests/preloaded.py.

    Args:
        *command: Either `python -m MODULE` or a script's path, and then the arguments.
        env: All of its environment variables; by default, those of this process.
        cwd: Its current folder.
        setup: Python code that it runs first.

    Returns:
        An object that `finish` and `wait_for` take like a `Popen`.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.preloaded"])
    with contextlib.chdir(ROOT):  # where the server finds that module
        multiprocessing.forkserver.ensure_running()
    output_folder = tempfile.TemporaryDirectory()
    environment = dict(os.environ if env is None else env)
    arguments = (list(map(str, command)), environment, os.path.abspath(cwd), setup, output_folder.name)
    child = context.Process(target=_run_as_main, args=arguments)
    child.start()
    return _Fork(child, output_folder)


class _Fork:
    """As much of `Popen` as the tests use."""

    def __init__(self, child, output_folder):
        self._child = child
        self._output_folder = output_folder
        self.pid = child.pid

    @property
    def returncode(self):
        return self._child.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self):
        self._child.kill()

    def communicate(self, timeout=600):
        self._child.join(timeout)
        if self.returncode is None:
            self.kill()
            raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
        with self._output_folder as folder:
            return Path(folder, "1").read_text(), Path(folder, "2").read_text()


def _run_as_main(command, environment, cwd, setup, output_folder):
    assert "tests.preloaded" in sys.modules and "tfmill" not in sys.modules
    for descriptor in (1, 2):
        os.dup2(os.open(f"{output_folder}/{descriptor}", os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # tests that a shell runs in the background ignore it
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    exec(setup, {})
    if command[:2] == ["python", "-m"]:
        sys.argv = command[2:]
        runpy.run_module(command[2], run_name="__main__", alter_sys=True)
    else:
        sys.argv = command
        runpy.run_path(command[0], run_name="__main__")
