import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfmill
from tests import making
from tests.making import FAST, cached, put
from tfmill.base import events
from tfmill.config.settings import Data
from tfmill.data.formats import fetch
from tfmill.io import hashing
from tfmill.store import retention, reuse
from tfmill.store.results import Result
from tfmill.store.workdir import Workdir

UNTIL_TRAINER = {"ExampleGen", "StatisticsGen", "ExampleValidator", "Transform"}


@pytest.fixture
def run(pushed):
    """Runs on a copy of the pushed run's data and work folder."""
    shutil.copytree(pushed.data, "data")
    shutil.copytree(pushed.workdir, "work")
    return lambda **settings: tfmill.run("data", workdir="work", settings=FAST | {"gate.tolerance": 1} | settings)


def versions():
    return sorted(folder.name for folder in Path("work/serving").iterdir())


def test_nothing_changed_pushes_nothing_and_then_needs_no_pipeline(run, pushed, monkeypatch):
    os.utime(next(Path("data").rglob("*.png")))
    put("data/.DS_Store", b"")
    assert cached(run()) >= UNTIL_TRAINER | {"Trainer"}
    monkeypatch.delattr("tfmill.pipelines.runners.local._launch")
    summary = run()
    assert (summary["status"], summary["metrics"], versions()) == ("unchanged", pushed.summary["metrics"], ["1"])
    assert summary["model"] == str(Path("work/serving/1").resolve())
    assert cached(summary) == set(summary["steps"])


def test_every_kind_of_change_to_the_data_is_noticed():
    def edit_in_place():
        before = os.stat("data/a/1.png")
        put("data/a/1.png", b"ONE")
        os.utime("data/a/1.png", ns=(before.st_atime_ns, before.st_mtime_ns))

    put("data/a/1.png", b"one")
    put("data/b/2.png", b"two")
    changes = [
        lambda: None,
        lambda: put("data/a/3.png", b"three"),
        edit_in_place,
        lambda: os.rename("data/a/1.png", "data/b/1.png"),
        lambda: os.remove("data/b/2.png"),
    ]
    prints = [(change(), fetch.fingerprint(Data("data")))[1] for change in changes]
    assert len(set(prints)) == len(changes)


def test_large_data_at_rest_is_not_read_again_by_the_next_run_unless_it_changed(monkeypatch):
    def next_run():
        hashing._memo.cache_clear()
        reads.clear()
        return fetch.fingerprint(Data("data")), reads.copy()

    file, reads, real = put("data/a/1.png", bytes(2**24)), [], hashing._hash
    monkeypatch.setattr(hashing, "_hash", lambda file, name: (reads.append(name), real(file, name))[1])
    monkeypatch.setattr(hashing, "_LONGEST_TICK", 10**12)
    first, _ = next_run()
    assert next_run() == (first, ["a/1.png"])  # too fresh to be trusted
    monkeypatch.setattr(hashing, "_LONGEST_TICK", 0)
    assert [next_run(), next_run()] == [(first, ["a/1.png"]), (first, [])]
    put("data/a/2.png", b"new")
    grown, read = next_run()
    assert (grown != first, read) == (True, ["a/2.png"])
    before = file.stat()
    put(file, b"x" * 2**24)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    edited, read = next_run()
    assert (edited not in (first, grown), read) == (True, ["a/1.png"])


@pytest.mark.slow
def test_a_to_b_and_back_serves_a_again_without_training(run):
    moved = next(Path("data/train/bars").iterdir())
    moved.rename(f"data/train/dots/{moved.name}")
    b = run()
    assert (b["status"], cached(b)) == ("pushed", {"SchemaGen"})  # the schema is the kept one
    Path(f"data/train/dots/{moved.name}").rename(moved)
    a = run()
    assert (a["status"], versions()) == ("pushed", ["1", "2", "3"])
    assert cached(a) >= UNTIL_TRAINER | {"Trainer"}
    assert making.card(a["model"])["key"] == making.card("work/serving/1")["key"] != making.card(b["model"])["key"]


@pytest.mark.slow
def test_a_new_test_picture_is_scored_without_training(run):
    put("data/test/bars/new.png", making.shape("bars", np.random.default_rng(9)))
    summary = run()
    assert cached(summary) & {"ExampleGen", "Transform", "Trainer", "Evaluator"} == {"Transform", "Trainer"}
    assert (summary["status"], summary["examples"]["eval"]) == ("unchanged", 37)


@pytest.mark.slow
def test_a_users_file_and_the_modules_it_imports_rerun_the_trainer_alone(run):
    put("widths.py", "WIDTH = 8\n")
    put(
        "net.py",
        "import keras\nfrom widths import WIDTH\ndef build(input_shape, num_classes):\n"
        "    layers = keras.layers\n"
        "    return keras.Sequential([layers.Flatten(), layers.Dense(WIDTH), layers.Dense(num_classes)])\n",
    )
    first = run(**{"train.model": "net.py:build"})
    put("widths.py", "WIDTH = 9\n")
    second = run(**{"train.model": "net.py:build"})
    assert cached(first) >= UNTIL_TRAINER
    assert cached(second) == cached(first)
    assert [making.card(r["model"])["parameters"] for r in (first, second)] == [433 * n + 3 * n + 3 for n in (8, 9)]


@pytest.mark.slow
def test_a_deleted_or_damaged_output_is_rebuilt(run):
    steps = run()["steps"]
    shutil.rmtree(steps["Transform"]["folder"])
    next(Path(steps["ExampleGen"]["folder"]).rglob("*.tfrecord")).write_bytes(b"")
    summary = run()
    assert set(summary["steps"]) - cached(summary) == {"ExampleGen", "Transform", "Report"}
    assert summary["status"] == "unchanged"


@pytest.mark.parametrize("harm", [Path.unlink, making.cut, making.garble])
def test_a_damaged_output_is_named_and_made_again(harm, monkeypatch):
    def build(folder):
        put(folder / "inner/weights", b"weights")
        return Result()

    folder, said = Path("step").resolve(), []
    monkeypatch.setattr(events.Listener, "say", lambda self, message: said.append(message))
    reuse.obtain(folder, Result, build)
    assert reuse.obtain(shutil.copytree(folder, folder.with_name("copy")), Result, build).cached
    harm(folder / "inner/weights")
    assert not reuse.obtain(folder, Result, build).cached
    assert (folder / "inner/weights").read_bytes() == b"weights"
    assert said == [f"Damaged   {folder}/inner/weights is missing or has changed, so its step runs again."]


def test_an_untouched_output_is_not_read_again(monkeypatch):
    reuse.obtain(folder := Path("step").resolve(), Result, lambda to: (put(to / "weights", b"weights"), Result())[1])
    monkeypatch.delattr(hashing, "of_files")
    assert reuse.find(folder, Result)


def test_the_hash_that_model_cards_keep_stays_the_same():
    put("model/weights", b"weights")
    assert hashing.of_files("model", ["weights"])[0].hex() == "96092a8da4fef7a5203b2b4baebebe8b"


@pytest.mark.slow
@pytest.mark.parametrize("harm", [making.cut, making.garble])
def test_a_damaged_serving_model_is_pushed_again_and_never_rolled_back_to(run, pushed, harm):
    assert run()["status"] == "unchanged"
    harm(next(Path("work/serving/1/variables").glob("*.data-*")))
    summary = run()
    assert (summary["status"], versions(), "Trainer" in cached(summary)) == ("pushed", ["1", "2"], True)
    assert (making.weights(summary["model"]) == making.weights(pushed.summary["model"])).all()
    assert run()["status"] == "unchanged"
    with pytest.raises(tfmill.InputError, match=r"1/variables/\S+ is missing or has changed"):
        tfmill.rollback("work", version=1)


@pytest.mark.slow
def test_a_model_that_is_trained_again_gets_a_verdict_of_its_own(run):
    making.garble(next(Path(run()["candidate"], "variables").glob("*.data-*")))
    shutil.rmtree("work/serving")
    summary = run()
    assert (summary["status"], cached(summary) & {"Trainer", "Evaluator", "Exporter"}) == ("pushed", set())


def test_a_deleted_serving_folder_is_pushed_again(run):
    run()
    shutil.rmtree("work/serving")
    assert (run()["status"], versions()) == ("pushed", ["2"])


def test_another_version_of_tfmill_reuses_nothing(monkeypatch):
    before = reuse.key("same")
    monkeypatch.setattr(reuse, "libraries", lambda real=reuse.libraries: real() | {"tfmill": "99"})
    assert reuse.key("same") != before


def test_retention_keeps_the_last_used_outputs_and_every_version():
    workdir = Workdir.at("work")
    for name in "abcdea":
        reuse.obtain(workdir.steps / "Trainer" / name, Result, lambda folder: Result())
    for number in range(1, 8):
        put(workdir.serving / str(number) / "saved_model.pb", b"graph")
    put(workdir.steps / "ExampleGen/killed/part.tfrecord", b"half")
    retention.clear(workdir, [str(workdir.steps / "Trainer/b")])
    assert sorted(folder.name for folder in workdir.steps.glob("*/*")) == ["a", "b", "d", "e"]
    assert len(versions()) == 7


def test_a_work_folder_whose_name_is_not_utf_8_is_refused(pushed):
    with pytest.raises(tfmill.InputError, match=r"UTF-8, which .*caf\? is not"):
        tfmill.run(pushed.data, workdir="caf\udce9")
    assert not Path("caf\udce9").exists()


def test_a_folder_that_is_not_ours_is_not_taken_over(pushed):
    put("project/logs/2020.log", "precious")
    with pytest.raises(tfmill.InputError, match="not a tfmill work folder"):
        tfmill.run(pushed.data, workdir="project")
