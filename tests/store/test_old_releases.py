"""What earlier releases stored opens today, and predicts what it predicted then. old_releases/ holds it."""

import functools
import importlib.util
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfmill
from tests import clusters, making
from tests.processes import BIN, forked
from tests.serving.server.hosting import b64, hosted
from tests.store import old_releases
from tests.store.old_releases import DATASETS, FIRST_RELEASE, OLD_HOME, SECOND_RELEASE, Release
from tfmill.base import events
from tfmill.store import given_model, results, reuse

RUNNERS = {"vertex": clusters.play_vertex, "kubeflow": clusters.play_kubeflow, "kubernetes": clusters.play_cron_job}
each_release = pytest.mark.parametrize("release", DATASETS, indirect=True)
each_dataset = pytest.mark.parametrize(
    ("release", "name"), [(commit, name) for commit, names in DATASETS.items() for name in names], indirect=["release"]
)


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    return functools.cache(lambda commit: old_releases.unpack(commit, tmp_path_factory.mktemp(commit)))


@pytest.fixture
def release(request, unpacked, tmp_path):
    """All that a commit stored, in the current folder."""
    return Release.copy(request.param, unpacked(request.param), tmp_path)


def assert_includes(new, old):
    """Asserts that `new` has all that `old` has, with numbers nearly equal. It may have more keys, at any depth."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_includes(new[key], value)
    elif isinstance(old, list):
        for new_entry, old_entry in zip(new, old, strict=True):
            assert_includes(new_entry, old_entry)
    else:
        assert new == (pytest.approx(old, rel=1e-6, abs=1e-4) if isinstance(old, float) else old)


def assert_predicts_as_before(release, label, cli):
    """Runs one of the old `predict` commands again. Images may differ by rounding, in one value of a hundred."""
    arguments = release.command(label)
    old_images = {}
    if "--out" in arguments:
        out = Path(arguments[-1])
        old_images = {file: np.asarray(Image.open(file), int) for file in out.glob("*.png")}
        assert old_images
        shutil.rmtree(out)  # nothing may say that tfmill wrote it, and then it is not replaced
    assert_includes(cli(*arguments, "--json").json, release.printed(label))
    for file, old_pixels in old_images.items():
        difference = np.abs(np.asarray(Image.open(file), int) - old_pixels)
        assert difference.max() <= 1
        assert difference.mean() < 0.01


def kernels(model):
    """Its kernels' values in order. Batch norm's statistics are left out, since they move at any learning rate."""
    import tensorflow as tf

    variables = tf.saved_model.load(model).variables
    return np.concatenate([np.ravel(variable) for variable in variables if variable.shape.rank > 1])


def crontab_command(name):
    (command,) = re.findall(rf"^0 0 \* \* \* (.*/scheduled/{name}/.*)", Path("table").read_text(), re.MULTILINE)
    return command


@each_dataset
def test_a_version_predicts_and_scores_as_it_did(release, name, cli):
    assert_predicts_as_before(release, f"predict {name}", cli)
    scores = tfmill.evaluate(f"work/{name}", f"data/{name}", split="test")
    assert_includes(scores["metrics"], release.printed(f"evaluate {name}")["metrics"])


@each_release
def test_tflite_files_predict_as_they_did(release, cli):
    for model in ("classification model.tflite", "classification model-int8.tflite", "restoration model.tflite"):
        assert_predicts_as_before(release, f"predict {model}", cli)


@each_release
def test_each_work_folder_lists_its_runs_and_traces_its_version(release):
    for name in DATASETS[release.commit]:
        old_runs = release.printed(f"runs {name}")
        assert_includes(tfmill.runs(f"work/{name}"), old_runs)
        lineage = tfmill.lineage(f"work/{name}")
        assert lineage["run"] == old_runs[0]["run"]
        assert lineage["data"]["path"] == str(release.home / "data" / name)
        assert "Trainer" in [step["step"] for step in lineage["steps"]]


@each_release
def test_runs_of_every_status_and_on_spans_are_listed_whole(release, cli):
    statuses = set()
    for work in ("work/history", "work/spans"):
        summaries = [json.loads(file.read_text()) for file in sorted(Path(work).glob("runs/*/summary.json"))]
        assert_includes(tfmill.runs(work), summaries)
        assert len(cli("runs", work).out.splitlines()) == len(summaries) + 1
        statuses |= {summary["status"] for summary in summaries}
    assert statuses == {"pushed", "rolled back", "unchanged", "passed", "refused", "failed"}


@pytest.mark.parametrize("release", [FIRST_RELEASE], indirect=True)
def test_keys_that_this_release_does_not_know_are_listed_and_rolled_back(release):
    history = Path("work/history")
    for file in (*history.glob("runs/*/summary.json"), *history.glob("serving/*/assets.extra/model_card.json")):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"unknown": 1}))
    assert {run["unknown"] for run in tfmill.runs(history)} == {1}
    assert making.card(tfmill.rollback(history, version=2)["model"])["unknown"] == 1


@each_release
def test_a_rollback_restores_an_old_version_under_a_new_number(release, cli):
    old_run = release.printed("pushed again")
    restored = tfmill.rollback("work/history", version=2)
    assert restored == {"model": str(release.home / "work/history/serving/4"), "version": 4, "restored": 2}
    assert making.card(restored["model"])["metrics"] == old_run["metrics"]
    assert tfmill.lineage("work/history")["run"] == old_run["run"]
    assert tfmill.runs("work/history")[-1]["status"] == "rolled back"
    assert_predicts_as_before(release, "predict history", cli)


@each_dataset
def test_records_are_read_inspected_and_replaced(release, name):
    counts = release.printed(f"convert {name}")["examples"]
    for split, count in counts.items():
        assert sum(len(batch[0]) for batch in tfmill.dataset(f"records/{name}", split)) == count
    assert_includes(tfmill.inspect(f"records/{name}"), release.printed(f"inspect {name}"))
    assert tfmill.convert(f"data/{name}", f"records/{name}")["examples"] == counts


@each_release
def test_recipes_and_scheduled_recipes_mean_what_they_meant(release):
    for name in DATASETS[release.commit]:
        old_settings = release.printed(f"run {name}")["settings"]
        for file in (f"{name}.toml", f"scheduled/{name}/scheduled.toml"):
            assert_includes(json.loads(tfmill.load_recipe(file).to_json())["settings"], old_settings)


@each_release
def test_crontab_lines_name_a_valid_command_and_can_be_removed(release, cli, monkeypatch):
    monkeypatch.setenv("PATH", f"{release.home}/bin:{os.environ['PATH']}")
    for name in DATASETS[release.commit]:
        arguments = shlex.split(crontab_command(name).partition(" > ")[0])
        assert arguments[2:5] == ["-m", "tfmill", "run"]
        assert Path(arguments[5]).is_file()
        old_workdir = OLD_HOME / "scheduled" / name  # a line is found by a hash of this
        assert (
            cli("schedule", f"{name}.toml", "--workdir", old_workdir, "--remove", "--json").json["action"] == "removed"
        )
    assert Path("table").read_text() == "0 1 * * * backup\n"


@each_release
def test_the_modules_that_compiled_specs_name_exist(release):
    specs = sorted(Path("specs").glob("*.json"))
    assert len(specs) == len(RUNNERS) * len(DATASETS[release.commit])
    for spec in specs:
        modules = set(re.findall(r'"-m",\s*"([\w.]+)"', spec.read_text()))
        assert modules, spec
        assert all(map(importlib.util.find_spec, modules)), spec


@each_release
def test_every_step_output_opens(release):
    kinds = {kind.STEP: kind for kind in results.Result.__subclasses__()}
    markers = list(Path("work").glob("*/steps/*/*/step.json"))
    assert markers
    for marker in markers:
        assert reuse.find(marker.parent, kinds[marker.parents[1].name]), marker


@pytest.mark.parametrize("release", [SECOND_RELEASE], indirect=True)
def test_a_trainers_output_can_be_a_baseline(release):
    (trained,) = Path("work/classification/steps/Trainer").iterdir()
    baseline = given_model.version_at(trained)
    assert baseline.provenance.is_known
    assert baseline.card.layout["bits"] == 16


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "name"),
    [
        *((FIRST_RELEASE, name) for name in DATASETS[FIRST_RELEASE]),
        (SECOND_RELEASE, "classification"),
        (SECOND_RELEASE, "segmentation"),
        (SECOND_RELEASE, "audio"),
    ],
    indirect=["release"],
)
def test_a_new_run_starts_from_the_old_weights_is_gated_against_them_and_rolls_back(release, name, cli):
    barely_moving = {"train.warm_start": True, "train.epochs": 1, "train.optimizer": "sgd", "train.learning_rate": 1e-9}
    settings = barely_moving | {"train.callbacks": [], "export.formats": [], "gate.tolerance": 5}
    summary = tfmill.run(f"{name}.toml", workdir=f"work/{name}", settings=settings)
    assert summary["status"] == "pushed"
    assert Path(summary["model"]).name == "2"
    assert [check for check in summary["checks"] if "version 1's" in check["text"]]
    new_weights, old_weights = (kernels(f"work/{name}/serving/{number}")[:2000] for number in (2, 1))
    np.testing.assert_allclose(new_weights, old_weights, atol=1e-4)

    assert tfmill.rollback(f"work/{name}")["restored"] == 1
    assert_predicts_as_before(release, f"predict {name}", cli)


@pytest.mark.slow
@pytest.mark.parametrize("release", [FIRST_RELEASE], indirect=True)
def test_a_work_folder_of_spans_takes_a_new_span(release):
    making.class_folders("data/spans/span-3", counts=[("", 30)], seed=3)
    settings = {"train.model": "linear", "data.settle_seconds": 0, "gate.tolerance": 1}
    summary = tfmill.run("data/spans", workdir="work/spans", settings=settings)
    assert Path(summary["model"]).name == "2"
    assert len(summary["spans"]) == 3


@pytest.mark.slow
@each_release
@pytest.mark.parametrize("name", ["classification", "restoration"])
def test_a_version_is_exported_and_served(release, name):
    exported = tfmill.export(f"work/{name}", "onnx,keras", out="exported")
    assert exported["warnings"] == []
    assert [export["agreement"] for export in exported["exports"].values()] == [1, 1]
    sample = Path(release.command(f"predict {name}")[2])
    with hosted(f"work/{name}") as server:
        assert server.upload(sample).ok
        assert server.post(json={"instances": [b64(sample)]}).ok


@pytest.mark.slow
@each_release
def test_training_resumes_from_an_old_checkpoint(release):
    class Interrupts(events.Listener):
        def row(self, cells):
            raise KeyboardInterrupt

    def run():
        return tfmill.run("classification.toml", workdir="resumed", settings={"export.formats": []})

    with pytest.raises(KeyboardInterrupt), events.listening(Interrupts()):
        run()
    (checkpoints,) = Path("resumed/steps/Trainer").glob("*/checkpoints")
    (old_checkpoints,) = Path("work/classification/steps/Trainer").glob("*/checkpoints")
    shutil.rmtree(checkpoints)
    shutil.copytree(old_checkpoints, checkpoints)
    assert tfmill.inspect(checkpoints)["total_tensors"] > 0
    summary = run()
    (index,) = old_checkpoints.glob("step-*.index")
    assert summary["steps"]["Trainer"]["resumed_from_step"] == int(index.stem.removeprefix("step-"))
    assert (making.weights(summary["model"]) == making.weights("work/classification/serving/1")).all()


@pytest.mark.slow
@pytest.mark.parametrize("release", [FIRST_RELEASE], indirect=True)
def test_a_crontab_line_pushes_a_model(release):
    assert subprocess.run(["sh", "-c", crontab_command("classification")], cwd="/").returncode == 0
    assert [run["status"] for run in tfmill.runs("scheduled/classification")] == ["pushed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "runner"),
    [*((FIRST_RELEASE, runner) for runner in RUNNERS), (SECOND_RELEASE, "vertex")],
    indirect=["release"],
)
def test_a_compiled_specs_commands_push_a_model(release, runner):
    for name in ("net.py", "helper.py", "rounding.py"):
        os.remove(name)  # they travel inside the spec
    container = {"env": os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}}
    RUNNERS[runner](release.local_spec("classification", runner), container, forked)
    (run,) = tfmill.runs("root/classification")
    assert run["status"] == "pushed"
    assert Path(run["report"]).exists()
    old_steps = [step for step in release.printed("run classification")["steps"] if step != "Report"]
    assert [step for step in run["steps"] if step in old_steps] == old_steps
