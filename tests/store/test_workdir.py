"""Which folders become work folders, and what is cleared from them."""

from pathlib import Path

import pytest

import tfmill
from tests.making import put
from tfmill.store import retention, reuse
from tfmill.store.results import Result
from tfmill.store.workdir import Workdir


def test_retention_keeps_the_last_used_outputs_and_every_version():
    workdir = Workdir.at("work")
    for name in "abcdea":
        reuse.obtain(workdir.steps / "Trainer" / name, Result, lambda folder: Result())
    for number in range(1, 8):
        put(workdir.serving / str(number) / "saved_model.pb", b"graph")
    put(workdir.steps / "ExampleGen/killed/part.tfrecord", b"half")
    retention.clear(workdir, [str(workdir.steps / "Trainer/b")])
    assert sorted(folder.name for folder in workdir.steps.glob("*/*")) == ["a", "b", "d", "e"]
    assert len(list(workdir.serving.iterdir())) == 7


def test_a_work_folder_whose_name_is_not_utf_8_is_refused(pushed):
    with pytest.raises(tfmill.InputError, match=r"UTF-8, which .*caf\? is not"):
        tfmill.run(pushed.data, workdir="caf\udce9")
    assert not Path("caf\udce9").exists()


def test_a_folder_that_is_not_ours_is_not_taken_over(pushed):
    put("project/logs/2020.log", "precious")
    with pytest.raises(tfmill.InputError, match="not a tfmill work folder"):
        tfmill.run(pushed.data, workdir="project")
