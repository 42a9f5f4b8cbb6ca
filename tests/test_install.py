"""tfmill installed outside the checkout, and run by TFX's own command."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from tests.making import class_folders, put
from tests.processes import BIN, ROOT, call, checkout

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_tfmill_runs_when_installed(source):
    repo = checkout()
    target = f"git+file://{repo}"
    if source == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", repo)
        (target,) = Path("dist").glob("*.whl")
        assert {name.split("/")[0] for name in zipfile.ZipFile(target).namelist() if "dist-info" not in name} == {
            "tfmill"
        }
    call(BIN / "pip", "install", "--no-deps", "--no-build-isolation", "--target", "site", target)
    shutil.rmtree(repo)
    for name in ("components", "pipelines"):
        put(f"{name}/__init__.py", "raise ImportError('the user has a folder of this name')")
    environment = os.environ | {"PYTHONPATH": str(Path("site").resolve())}
    where = call(sys.executable, "-c", "import tfmill.pipelines as p; print(p.__file__)", env=environment)
    assert where.startswith(str(Path("site").resolve()))
    assert json.loads(call("site/bin/tfmill", "run", "--json", env=environment))["metrics"]["accuracy"] > 0.95


def test_the_tfx_command_runs_a_users_recipe(tmp_path):
    class_folders("photos")
    put("mine.toml", '[data]\npath = "photos"\n[train]\npreset = "quick"\nepochs = 3\n')
    environment = os.environ | {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "TFMILL_RECIPE": "mine.toml",
    }
    path = f"--pipeline_path={ROOT}/pipelines/tfx_local.py"
    call("tfx", "pipeline", "create", "--engine=local", path, env=environment)
    assert not Path("tfmill-work/mine/serving").exists()
    call("tfx", "run", "create", "--engine=local", "--pipeline_name=mine", env=environment)
    assert Path("tfmill-work/mine/serving/1/saved_model.pb").exists()
