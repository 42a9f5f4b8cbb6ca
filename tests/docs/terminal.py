"""Runs a page's blocks as a reader would, but in this process where it can, which saves importing TFX each time."""

import contextlib
import json
import os
import re
import subprocess

import tfmill
from tests.docs import pages, samples
from tests.processes import COMMAND
from tfmill import cli as command_line
from tfmill.config.recipe import Recipe
from tfmill.pipelines import recipe_files

_SERVER_IN_DOCS = "localhost:8501"
_MOST_TRIALS = 2


class Terminal(contextlib.ExitStack):
    """One reader's shell and Python session. Leaving it stops the servers that it started."""

    def __init__(self, cli, monkeypatch):
        super().__init__()
        self._cli = cli
        self._monkeypatch = monkeypatch
        self._variables = {"__name__": "__main__"}
        self._server_address = None

    def run(self, block: pages.Block) -> None:
        for line in block.setup:
            self._expect(block, line, 0)
        block.save_if_named()
        if not block.is_run:
            return
        if block.language == "python":
            self._run_python(block)
            return
        *earlier_lines, last_line = block.lines()
        for line in earlier_lines:
            self._expect(block, line, 0)
        self._expect(block, last_line, int(block.marks.get("exit", 0)))

    def _run_python(self, block):
        with self._monkeypatch.context() as patch:
            patch.setattr(tfmill, "run", _with_tiny_settings(tfmill.run))
            patch.setattr(tfmill, "load_recipe", _with_tiny_settings(tfmill.load_recipe))
            exec(compile(block.code, block.place, "exec"), self._variables)

    def _expect(self, block, line, expected_status):
        status, output = self._run_line(line)
        assert status == expected_status, f"{block.place}: `{line}` exited with {status}:\n{output[-3000:]}"

    def _run_line(self, line):
        program, *arguments = [os.path.expandvars(word) for word in pages.words(line)]
        _refuse_other_hosts(program, arguments)
        if program == "export":
            for assignment in arguments:
                self._monkeypatch.setenv(*assignment.split("=", 1))
            return 0, ""
        if program == "tfmill" and arguments[0] == "serve":
            return self._serve([argument for argument in arguments if argument != "&"])
        if program == "tfmill" and not any(map(pages.is_operator, arguments)):
            result = self._cli(*arguments, *(_tiny_flags(arguments) if arguments[0] == "run" else []))
            return result.status, result.err + result.out
        return self._run_in_bash(line)

    def _run_in_bash(self, line):
        if "curl" in pages.words(line):
            assert self._server_address, f"`{line}` needs a `tfmill serve` earlier on its page."
            assert _SERVER_IN_DOCS in line, f"`{line}` must call {_SERVER_IN_DOCS}."
            line = line.replace(_SERVER_IN_DOCS, self._server_address)
        # By itself, curl exits with 0 after an HTTP error.
        script = f'curl() {{ command curl --fail-with-body --noproxy "*" "$@"; }}\n{line}'
        result = subprocess.run(["bash", "-o", "pipefail", "-c", script], capture_output=True, text=True, timeout=300)
        return result.returncode, result.stderr + result.stdout

    def _serve(self, arguments):
        command = [*COMMAND, *arguments, "--host", "127.0.0.1", "--port", "0"]
        server = self.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        self.callback(server.kill)
        output = ""
        for line in server.stderr:
            output += line
            address = re.search(r"http://(127\.0\.0\.1:\d+)/", line)
            if address:
                self._server_address = address[1]
                return 0, output
        return server.wait() or 1, output


def _refuse_other_hosts(program, arguments):
    if [program, *arguments[:1]] == ["tfmill", "compile"]:  # it only writes addresses into a file
        return
    addresses = [word for word in arguments if "://" in word and _SERVER_IN_DOCS not in word]
    needs_a_cluster = [program, *arguments[:1]] == ["tfmill", "submit"]
    assert not addresses and not needs_a_cluster, f"Mark this block as not run, since it needs a network: {arguments}"


def _missing_settings(recipe: Recipe) -> dict[str, object]:
    """The tiny settings, except those that the page's own recipe sets. A search is always cut short."""
    defaults = tfmill.load_recipe(".").settings()  # a folder sets nothing but the data
    settings = recipe.settings()
    tiny_settings = samples.tiny_settings(recipe.data.path)
    if recipe.data.path.startswith("builtin:") or recipe.train.model == "forest":
        del tiny_settings["train.epochs"]
    missing = {key: value for key, value in tiny_settings.items() if settings.get(key) == defaults.get(key)}
    if any(key.startswith("tune.") for key in settings):
        missing["tune.trials"] = _MOST_TRIALS
    return missing


def _tiny_flags(arguments):
    parsed = command_line.parser().parse_args(arguments)
    recipe = tfmill.load_recipe(parsed.target, settings=recipe_files.parse_overrides(parsed.set))
    return [f"--set={key}={json.dumps(value)}" for key, value in _missing_settings(recipe).items()]


def _with_tiny_settings(function):
    def call(target=None, *, settings=None, **options):
        return function(target, settings=samples.tiny_settings("") | (settings or {}), **options)

    return call
