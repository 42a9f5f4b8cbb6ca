"""The step cache: what a change reruns, and what is done about damaged outputs."""

import json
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
from tfmill.modalities.image import heif
from tfmill.store import reuse
from tfmill.store.results import Result

UNTIL_TRAINER = {"ExampleGen", "StatisticsGen", "ExampleValidator", "Transform"}


@pytest.fixture
def run(pushed):
    """Runs on a copy of the pushed run's data and work folder."""
    shutil.copytree(pushed.data, "data")
    shutil.copytree(pushed.workdir, "work")
    return lambda **settings: tfmill.run("data", workdir="work", settings=FAST | {"gate.tolerance": 1} | settings)


def write_weights(folder):
    put(folder / "inner/weights", b"weights")
    return Result()


def version_numbers():
    return sorted(folder.name for folder in Path("work/serving").iterdir())


def test_nothing_changed_pushes_nothing_and_then_needs_no_pipeline(run, pushed, monkeypatch):
    os.utime(next(Path("data").rglob("*.png")))
    put("data/.DS_Store", b"")
    assert cached(run()) >= UNTIL_TRAINER | {"Trainer"}
    monkeypatch.delattr("tfmill.pipelines.runners.local._launch")
    summary = run()
    assert (summary["status"], summary["metrics"], version_numbers()) == ("unchanged", pushed.summary["metrics"], ["1"])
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
    fingerprints = set()
    for change in changes:
        change()
        fingerprints.add(fetch.fingerprint(Data("data")))
    assert len(fingerprints) == len(changes)


def test_large_data_at_rest_is_not_read_again_by_the_next_run_unless_it_changed(monkeypatch):
    def next_run():
        hashing._memo.cache_clear()
        reads.clear()
        return fetch.fingerprint(Data("data")), reads.copy()

    def noting_hash(file, name, real_hash=hashing._hash):
        reads.append(name)
        return real_hash(file, name)

    file = put("data/a/1.png", bytes(2**24))
    reads = []
    monkeypatch.setattr(hashing, "_hash", noting_hash)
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
    assert (a["status"], version_numbers()) == ("pushed", ["1", "2", "3"])
    assert cached(a) >= UNTIL_TRAINER | {"Trainer"}
    assert making.card(a["model"])["key"] == making.card("work/serving/1")["key"] != making.card(b["model"])["key"]


@pytest.mark.slow
def test_a_new_test_image_is_scored_without_training(run):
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
    folder = Path("step").resolve()
    said = []
    monkeypatch.setattr(events.Listener, "say", lambda self, message: said.append(message))
    reuse.obtain(folder, Result, write_weights)
    assert reuse.obtain(shutil.copytree(folder, folder.with_name("copy")), Result, write_weights).cached
    harm(folder / "inner/weights")
    assert not reuse.obtain(folder, Result, write_weights).cached
    assert (folder / "inner/weights").read_bytes() == b"weights"
    (message,) = said
    assert message.startswith("Damaged")
    assert f"{folder}/inner/weights" in message


def test_an_untouched_output_is_not_read_again(monkeypatch):
    folder = Path("step").resolve()
    reuse.obtain(folder, Result, write_weights)
    monkeypatch.delattr(hashing, "hash_files")
    assert reuse.find(folder, Result)


def test_the_hash_that_model_cards_keep_stays_the_same():
    put("model/weights", b"weights")
    assert hashing.hash_files("model", ["weights"])[0].hex() == "96092a8da4fef7a5203b2b4baebebe8b"


@pytest.mark.slow
@pytest.mark.parametrize("harm", [making.cut, making.garble])
def test_a_damaged_serving_model_is_pushed_again_and_never_rolled_back_to(run, pushed, harm):
    assert run()["status"] == "unchanged"
    harm(next(Path("work/serving/1/variables").glob("*.data-*")))
    summary = run()
    assert (summary["status"], version_numbers(), "Trainer" in cached(summary)) == ("pushed", ["1", "2"], True)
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
    assert (run()["status"], version_numbers()) == ("pushed", ["2"])


def test_another_version_of_tfmill_reuses_nothing(monkeypatch):
    before = reuse.key("same")
    monkeypatch.setattr(reuse, "libraries", lambda real=reuse.libraries: real() | {"tfmill": "99"})
    assert reuse.key("same") != before


def test_the_heic_decoder_is_among_the_libraries_that_a_key_covers(monkeypatch):
    """With it, files are read that were skipped."""
    monkeypatch.setattr("importlib.metadata.version", lambda name: "1")
    assert heif.PACKAGE in reuse.libraries.__wrapped__()


def test_an_output_of_a_newer_format_is_not_reused():
    folder = Path("step").resolve()
    reuse.obtain(folder, Result, write_weights)
    marker = json.loads((folder / "step.json").read_text())
    put(folder / "step.json", json.dumps(marker | {"format": 2}))
    assert reuse.find(folder, Result) is None
