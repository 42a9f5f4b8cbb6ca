"""tfmill installed outside the checkout, and run by TFX's own command."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from tests.making import class_folders, put, snapshot
from tests.processes import BIN, ROOT, call, checkout, forked

pytestmark = pytest.mark.slow


def install(source, target):
    """Returns the package's files as pip installs them."""
    call(BIN / "pip", "install", "--no-deps", "--no-build-isolation", "--no-compile", "--target", target, source)
    return snapshot(f"{target}/tfmill")


def test_tfmill_installs_alike_from_a_wheel_and_from_git_and_then_runs():
    repo = checkout()
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", repo)
    (wheel,) = Path("dist").glob("*.whl")
    packages = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name}
    assert packages == {"tfmill"}
    assert install(wheel, "site") == install(f"git+file://{repo}", "from-git")
    assert Path("site/bin/tfmill").read_text() == Path("from-git/bin/tfmill").read_text()

    shutil.rmtree(repo)
    for name in ("components", "pipelines"):
        put(f"{name}/__init__.py", "raise ImportError('the user has a folder of this name')")
    environment = os.environ | {"PYTHONPATH": str(Path("site").resolve())}
    location = call(sys.executable, "-c", "import tfmill.pipelines as p; print(p.__file__)", env=environment)
    assert location.startswith(str(Path("site").resolve()))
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
    forked(BIN / "tfx", "pipeline", "create", "--engine=local", path, env=environment)
    assert not Path("tfmill-work/mine/serving").exists()
    forked(BIN / "tfx", "run", "create", "--engine=local", "--pipeline_name=mine", env=environment)
    assert Path("tfmill-work/mine/serving/1/saved_model.pb").exists()
