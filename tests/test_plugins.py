"""Another package adds a source, a task and an export format through entry points."""

import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.making import FAST_FLAGS, cached, class_folders, put
from tests.processes import BIN, ROOT, call, finish, start
from tfmill import TfmillError, plugins
from tfmill.base import registry


def gauge(level):
    """Filled from the top, in 64 steps."""
    return np.where(np.arange(64) < level * 0.64, 200, 30).astype(np.uint8).reshape(8, 8)


@pytest.mark.slow
def test_the_pipeline_runs_through_an_installed_packages_source_task_and_format(tmp_path):
    call(
        BIN / "pip",
        "install",
        "--no-build-isolation",
        "--target",
        "site",
        "--no-index",
        shutil.copytree(ROOT / "tests/plugin", tmp_path / "plugin"),
    )
    random = np.random.default_rng(0)
    for number, level in enumerate(random.uniform(0, 100, 150).round(1)):
        put(
            f"data/{number}.gauge",
            f"{level}\n".encode() + (gauge(level) + random.integers(0, 9, (8, 8), np.uint8)).tobytes(),
        )

    def tfmill(*arguments, status=0):
        return finish(start(*arguments, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}), status)[0]

    run = ("run", "data", "--set", "export.formats=frozen,tflite", "--set", "gate.max.error=12")
    summary = tfmill(*run)
    assert (summary["status"], summary["task"], summary["metrics"]["error"] < 5) == ("pushed", "level", True)
    assert [one["agreement"] for one in summary["exports"].values()] == [1, 1]
    assert Path(summary["model"], "assets.extra/frozen/saved_model.pb").exists()
    assert all(part in Path(summary["report"]).read_text() for part in ("Largest miss", "highest: "))
    (answer,) = tfmill("predict", summary["model"], put("70.png", gauge(70)))
    assert answer["level"] == pytest.approx(70, abs=8)

    with Path("site/gauges/frozen.py").open("a") as stream:
        stream.write("\n")
    assert set(summary["steps"]) - cached(tfmill(*run)) == {"Exporter", "Report"}
    assert tfmill("run", class_folders("shapes"), *FAST_FLAGS, "--set", "export.formats=frozen")["status"] == "pushed"
    assert "install that package" in finish(start("predict", summary["model"], "70.png"), 2)[0]["error"]


def test_the_names_that_type_checkers_see_are_those_that_resolve():
    declared = re.findall(r"from (\S+) import \w+ as (\w+)", Path(plugins.__file__).read_text())
    assert sorted(name for _, name in declared) == sorted(plugins.__all__)
    for module, name in declared:
        assert getattr(plugins, name) is getattr(importlib.import_module(module), name)


def test_a_reader_a_target_and_a_task_are_defined_without_tensorflow():
    code = "import gauges.source, gauges.target, gauges.task, sys; assert 'tensorflow' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT / "tests/plugin", check=False).returncode == 0


@pytest.mark.parametrize(
    ("name", "reference", "message"),
    [
        ("ours", "gone:Thing", "has ours twice: gone:Thing and json:JSONDecoder"),
        ("theirs", "gone:Thing", "Cannot load theirs.*gone"),
        ("needy", "datetime:date", "Cannot load needy.*missing required argument"),
    ],
)
def test_an_entry_point_that_clashes_or_is_broken_is_named(name, reference, message, monkeypatch, tmp_path):
    put("p-1.dist-info/METADATA", "Name: p\nVersion: 1\n")
    put("p-1.dist-info/entry_points.txt", f"[test.{name}]\n{name} = {reference}\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(TfmillError, match=message):
        registry.Registry(f"test.{name}", "The thing", {"ours": "json:JSONDecoder"}).get(name)
