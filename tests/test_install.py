"""tfmill installed outside the checkout, and run by TFX's own command."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.making import class_folders, put

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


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
