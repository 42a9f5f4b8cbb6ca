"""A step's key covers the code that the step runs."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.making import FAST_FLAGS, cached, class_folders, put
from tests.processes import ROOT, call
from tfmill.store import code


def test_imports_are_followed_wherever_they_stand_but_not_those_for_types(monkeypatch, tmp_path):
    put("mine/__init__.py", "")
    put(
        "mine/a.py",
        "import json\nif TYPE_CHECKING:\n    from mine import types\ndef f():\n    from .sub.b import thing\n",
    )
    put("mine/sub/b.py", "try:\n    import mine.c\nfinally:\n    from tfmill.base.limits import CLASSES\n")
    for name in ("c", "types", "unused"):
        put(f"mine/{name}.py", "")
    monkeypatch.syspath_prepend(tmp_path)
    assert set(code.imported_modules(["mine.a:f"])) == {"mine.a", "mine.sub.b", "mine.c", "tfmill.base.limits"}


def test_importing_a_submodule_does_not_bring_all_that_its_package_imports():
    reached = code.imported_modules(["tfmill.training.starting"])
    assert "tfmill.tasks" in reached
    assert not {"tfmill.api", "tfmill.evaluation.gate.verdict"} & reached.keys()


def test_a_plug_in_depends_on_the_code_behind_the_public_names(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/plugin")
    reached = code.imported_modules(["gauges.model:LevelModel"])
    assert "tfmill.tasks.pooled.model" in reached
    assert "gauges.frozen" not in reached


@pytest.mark.slow
def test_an_edit_reruns_the_steps_that_run_that_code_and_no_others():
    shutil.copytree(ROOT / "tfmill", "site/tfmill")
    class_folders("data")

    def rerun(*edited):
        for name in edited:
            file = Path("site/tfmill", name)
            file.write_text(file.read_text() + "\n")
        arguments = ("-m", "tfmill", "run", "data", *FAST_FLAGS, "--json")
        summary = json.loads(call(sys.executable, *arguments, env=os.environ | {"PYTHONPATH": "site"}))
        return set(summary["steps"]) - cached(summary)

    assert "Trainer" in rerun()
    assert rerun() == set()
    assert rerun("report/templates/report.css") == {"Report"}
    assert rerun("report/sections.py", "report/closing.py", "components/report/component.py") == {"Report"}
    edits = (
        "tasks/classification/report.py",
        "evaluation/gate/verdict.py",
        "data/formats/folders.py",
    )
    assert rerun(*edits) == {"ExampleGen", "Evaluator", "Report"}
    assert rerun("models/convnet_blocks.py") == {
        "Trainer",
        "Evaluator",
        "Exporter",
        "Pusher",
        "Report",
    }
