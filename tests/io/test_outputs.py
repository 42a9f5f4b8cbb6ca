"""No command replaces a file that tfmill did not write, or that has been changed since."""

import shutil
from pathlib import Path

import pytest

from tests.clusters import RECIPE
from tests.making import put
from tfmill import InputError
from tfmill.io.outputs import Outputs


def test_only_our_own_unchanged_file_is_replaced():
    file = Path("out/a.csv").resolve()
    for content in (b"first", b"second"):
        Outputs("--csv").write(file, content)
    assert [(entry.name, entry.read_bytes()) for entry in file.parent.iterdir()] == [("a.csv", b"second")]
    file.write_bytes(b"corrected")
    with pytest.raises(InputError, match="another --csv"):
        Outputs("--csv").write(file, b"third")
    assert file.read_bytes() == b"corrected"


def test_a_copy_under_another_name_is_the_users_and_the_same_content_loses_nothing():
    Outputs("--out").write(Path("a").resolve(), b"ours")
    kept = Path(shutil.copy("a", "kept")).resolve()
    with pytest.raises(InputError):
        Outputs("--out").write(kept, b"other")
    Outputs("--out").write(kept, b"ours")


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("compile r.toml --runner kubeflow", "pipeline.yaml"),
        ("schedule r.toml --runner kubernetes --cron @daily --out job.yaml", "job.yaml"),
        ("inspect {model} --tensor whiten/kernel --save w.npy", "w.npy"),
        ("inspect {records} --pictures seen --count 1", "seen/*"),
        ("predict {model} {image} --csv answers.csv", "answers.csv"),
        ("explain {model} {image} --out heat", "heat/*"),
    ],
)
def test_each_command_replaces_its_own_file_and_keeps_a_changed_one(command, file, cli, pushed):
    put("r.toml", RECIPE.replace('train.model = "net.py:build"', ""))
    places = {"records": pushed.summary["steps"]["ExampleGen"]["folder"], "image": min(pushed.data.glob("test/*/*"))}
    words = command.format(model=pushed.summary["model"], **places).split()
    assert [cli(*words).status for _ in range(2)] == [0, 0]
    (written,) = Path().glob(file)
    changed = written.read_bytes() + b"\n"
    written.write_bytes(changed)
    assert (cli(*words).status, written.read_bytes()) == (2, changed)
