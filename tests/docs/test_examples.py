"""The examples in the docs work. `tests/docs/__init__.py` says how a page marks them."""

import contextlib
import importlib.util
import json
import os
import re
import shutil
import tomllib
from pathlib import Path

import pytest

import tfmill
from tests import making
from tests.docs import pages, samples
from tests.docs.terminal import Terminal
from tests.processes import BIN
from tfmill import cli as command_line
from tfmill.config.recipe import KEYS
from tfmill.pipelines import recipe_files

_DATA_LANGUAGES = ("text", "csv")
_CHECKED_LANGUAGES = ("sh", "python", "toml", "json")
_SECTIONS = "|".join({key.partition(".")[0] for key in KEYS})
_FILE_EXTENSIONS = ("csv", "txt", "json", "py", "tsv", "md", "yaml")  # train.csv is not a key

_PAGES_THAT_RUN = [page for page in pages.PAGES if any(block.is_run for block in pages.blocks(page))]
# In the other pages, `data` is also a variable.
_PAGES_ABOUT_RECIPES = [page for page in pages.PAGES if page.stem not in ("architecture", "plugins", "reference-api")]
each_page = pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.stem)


@each_page
def test_no_block_is_skipped_without_a_reason(page):
    assert "```" not in pages.prose(page)
    for block in pages.blocks(page):
        assert set(block.marks) <= set(pages.MARKS), block.place
        assert all(block.marks.values()), f"{block.place}: a mark needs its reason or value after a colon"
        if block.language in _DATA_LANGUAGES:
            assert not re.search(r"^(\$ |tfmill [a-z]+ )", block.code, re.MULTILINE), f"{block.place}: use an sh block"
        elif block.language not in _CHECKED_LANGUAGES:
            assert block.language and "not run" in block.marks, f"{block.place}: unknown language"


@each_page
def test_every_command_setting_and_recipe_is_valid(page):
    for block in pages.blocks(page):
        block.save_if_named()
        with _noting(block.place):
            _check_block(block)
    for code in pages.inline_code(page):
        with _noting(f"{page.name}: `{code}`"):
            _check_inline_command(code)


@pytest.mark.parametrize("page", _PAGES_ABOUT_RECIPES, ids=lambda page: page.stem)
def test_every_key_that_is_named_exists(page):
    matches = [re.fullmatch(rf"((?:{_SECTIONS})\.(\w+))([.= ].*)?", code) for code in pages.inline_code(page)]
    named_keys = {match[1] for match in matches if match and match[2] not in _FILE_EXTENSIONS}
    assert named_keys - KEYS.keys() == set()


@pytest.mark.slow
@pytest.mark.parametrize("page", _PAGES_THAT_RUN, ids=lambda page: page.stem)
def test_the_examples_run(page, terminal):
    for block in pages.blocks(page):
        terminal.run(block)


@pytest.fixture(scope="module")
def sample_folder(tmp_path_factory):
    """The samples, with a model of photos/. They are made in `current`, since a work folder records its data's path."""
    parent = tmp_path_factory.mktemp("docs")
    (parent / "current").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(parent / "current")
        patch.setenv("TFMILL_CACHE", str(parent / "cache"))
        samples.make_all()
        assert tfmill.run("photos", settings=samples.tiny_settings("photos"))["status"] == "pushed"
    return (parent / "current").rename(parent / "samples")


@pytest.fixture
def terminal(sample_folder, cli, monkeypatch, tmp_path):
    folder = shutil.copytree(sample_folder, sample_folder.with_name("current"))
    making.crontab(tmp_path)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PWD", str(folder))
    monkeypatch.setenv("HOME", str(tmp_path))  # the `tfx` command writes there
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{BIN}:{os.environ['PATH']}")
    with Terminal(cli, monkeypatch) as opened:
        yield opened
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(folder)


@contextlib.contextmanager
def _noting(place):
    try:
        yield
    except (Exception, SystemExit) as error:  # argparse exits
        raise AssertionError(f"{place}: {error!r}") from error


def _check_block(block):
    if block.language == "sh":
        for line in [*block.setup, *block.lines()]:
            for arguments in pages.tfmill_commands(line):
                _check_command(arguments)
            for module in re.findall(r"-m ((?:benchmarks|tfmill)\.[\w.]+)", line):
                assert importlib.util.find_spec(module), f"no module {module}"
    elif block.language == "python":
        compile(block.code, block.place, "exec")
    elif block.language == "json":
        json.loads(block.code)
    elif block.language == "toml":
        tables = tomllib.loads(block.code)
        if "not a recipe" not in block.marks:
            Path("shown.toml").write_text(block.code)
            tfmill.load_recipe("shown.toml", settings={} if "path" in tables.get("data", {}) else {"data.path": "a"})


def _check_command(arguments):
    parsed = command_line.parser().parse_args(arguments)
    target = getattr(parsed, "target", None) or ""
    _check_settings(getattr(parsed, "set", []), target if target.endswith(".toml") and Path(target).exists() else None)


def _check_settings(assignments, recipe_file=None):
    tfmill.load_recipe(recipe_file, settings=recipe_files.parse_overrides(assignments))


def _check_inline_command(code):
    if not re.search(r"--set +(?!KEY=)", code):
        return
    if code.startswith("--set"):
        _check_command(["run", *pages.words(code)])
    for arguments in pages.tfmill_commands(code):
        _check_command(arguments)
