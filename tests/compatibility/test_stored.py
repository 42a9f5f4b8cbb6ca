"""What the released tfmill stored opens whole."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tfmill
from tests import clusters, making
from tests.compatibility.usage import RECIPES, SAMPLES
from tests.processes import BIN, forked
from tests.serving.server.hosting import b64, hosted
from tfmill.base import events

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("released")]
CONTAINER = {"env": os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}}


@pytest.fixture
def stored(released, monkeypatch, tmp_path):
    """Summaries and schedules hold absolute paths, so tests work in the folder itself, which is put back after."""
    shutil.copytree(released.home, tmp_path / "backup")
    monkeypatch.chdir(released.home)
    yield released
    shutil.rmtree(released.home)
    shutil.move(tmp_path / "backup", released.home)


def alike(new, old):
    return all(new[key] == pytest.approx(value, abs=1e-4) for key, value in old.items())


@pytest.mark.parametrize("name", RECIPES)
def test_a_work_folder_answers_rolls_back_and_gates_and_starts_a_new_model(name, stored, cli):
    work = f"tfmill-work/{name}"
    old_runs = stored.answer(f"runs {work}")
    assert [run | old for run, old in zip(tfmill.runs(work), old_runs, strict=True)] == tfmill.runs(work)
    shutil.rmtree("restored")  # nothing says that tfmill wrote it, so it would not be replaced
    (answer,) = cli("predict", work, *SAMPLES[name].split(), "--json").json
    assert alike(answer, *stored.answer(f"predict {work} {SAMPLES[name]}"))
    scores = tfmill.evaluate(work, name, split="test")["metrics"]
    assert alike(scores, stored.answer(f"evaluate {work} {name} --split test")["metrics"])

    assert tfmill.rollback(work) == {"model": str(Path(work, "serving/3").resolve()), "version": 3, "restored": 1}
    assert making.card(f"{work}/serving/3")["metrics"] == old_runs[0]["metrics"]
    assert tfmill.lineage(work)["run"] == old_runs[0]["run"]

    still = ["train.warm_start=true", "train.epochs=1", "train.optimizer=sgd", "train.learning_rate=1e-9"]
    result = cli("run", f"{name}.toml", *(f"--set={one}" for one in [*still, "gate.tolerance=5"]), "--json")
    assert (result.json["status"], Path(result.json["model"]).name) == ("pushed", "4")
    assert [check for check in result.json["checks"] if "version 3's" in check["text"]]
    new, old = (making.weights(f"{work}/serving/{number}")[:2000] for number in (4, 1))
    np.testing.assert_allclose(new, old, atol=1e-4)


@pytest.mark.parametrize("work", ["history", "tfmill-work/spans"])
def test_runs_that_were_refused_failed_rolled_back_or_in_spans_are_listed_whole(work, stored, cli):
    files = sorted(Path(work).glob("runs/*/summary.json"))
    listed = tfmill.runs(work)
    assert [run | json.loads(file.read_text()) for run, file in zip(listed, files, strict=True)] == listed
    assert len(cli("runs", work).out.splitlines()) == len(files) + 1


def test_a_work_folder_of_spans_takes_a_new_span(stored):
    making.class_folders("spans/span-3", counts=[("", 30)], seed=3)
    summary = tfmill.run("spans", settings={"train.model": "linear", "data.settle_seconds": 0, "gate.tolerance": 1})
    assert (Path(summary["model"]).name, len(summary["spans"])) == ("2", 3)


@pytest.mark.parametrize("name", RECIPES)
def test_records_are_read_counted_and_replaced(name, stored):
    counts = stored.answer(f"convert {name} --out records/{name}")["examples"]
    for split, count in counts.items():
        assert sum(len(batch[0]) for batch in tfmill.dataset(f"records/{name}", split)) == count
    listing = tfmill.inspect(f"records/{name}")
    assert listing | stored.answer(f"inspect records/{name}") == listing
    assert tfmill.convert(name, f"records/{name}")["examples"] == counts


def test_a_recipe_means_what_it_meant(stored):
    for name in RECIPES:
        old = stored.answer(f"run {name}.toml --name first")["settings"]
        settings = json.loads(tfmill.load_recipe(f"{name}.toml").to_json())["settings"]
        assert {key: settings[key] for key in old} == old


def test_tflite_files_answer_as_they_did(stored, cli):
    commands = [command for command in stored.seen["commands"] if ".tflite" in command]
    assert len(commands) == 3
    for command in commands:
        restored = Path("restored/0.png").read_bytes()
        if "--out" in command:
            Path("restored/0.png").unlink()
        assert alike(*cli(*command.split(), "--json").json, *stored.answer(command))
        assert Path("restored/0.png").read_bytes() == restored


@pytest.mark.parametrize("name", ["shapes", "pairs"])
def test_a_pushed_version_is_exported_and_served(name, stored, tmp_path):
    work, sample = f"tfmill-work/{name}", SAMPLES[name].split()[0]
    result = tfmill.export(work, "onnx,keras", out=tmp_path / "out")
    assert (result["warnings"], [one["agreement"] for one in result["exports"].values()]) == ([], [1, 1])
    with hosted(work) as server:
        assert server.upload(sample).ok
        assert server.post(json={"instances": [b64(Path(sample))]}).ok


def test_a_checkpoint_is_resumed_from(stored):
    class Interrupts(events.Listener):
        def row(self, cells):
            raise KeyboardInterrupt

    first = stored.answer("run shapes.toml --name first")
    with pytest.raises(KeyboardInterrupt), events.listening(Interrupts()):
        tfmill.run("shapes.toml", workdir="resumed")
    (checkpoints,) = Path("resumed/steps/Trainer").glob("*/checkpoints")
    shutil.rmtree(checkpoints)
    shutil.copytree(Path(first["steps"]["Trainer"]["folder"], "checkpoints"), checkpoints)
    assert tfmill.inspect(checkpoints)["total_tensors"] > 0
    summary = tfmill.run("shapes.toml", workdir="resumed")
    assert summary["steps"]["Trainer"]["resumed_from_step"] == 24
    assert (making.weights(summary["model"]) == making.weights(first["model"])).all()


def test_a_crontab_line_runs_and_can_be_removed(stored, cli, monkeypatch):
    (command,) = re.findall(r"^0 0 \* \* \* (.*)", Path("table").read_text(), re.MULTILINE)
    assert subprocess.run(["sh", "-c", command], cwd="/").returncode == 0
    assert [run["status"] for run in tfmill.runs("scheduled")] == ["pushed"]
    monkeypatch.setenv("PATH", f"{stored.home}/bin:{os.environ['PATH']}")
    assert cli("schedule", "shapes.toml", "--workdir", "scheduled", "--remove", "--json").json["action"] == "removed"


@pytest.mark.parametrize(
    ("name", "play"),
    [("vertex", clusters.play_vertex), ("kubeflow", clusters.play_kubeflow), ("cron-job", clusters.play_cron_job)],
)
def test_a_compiled_specs_commands_push_a_model(name, play, stored):
    os.remove("net.py")  # it travels inside the spec
    play(json.loads(Path(f"{name}.json").read_text()), CONTAINER, forked)
    (run,) = tfmill.runs(f"root/{name}")
    assert (run["status"], Path(run["report"]).exists()) == ("pushed", True)
    old_steps = list(stored.answer("run shapes.toml --name first")["steps"])[:9]
    assert [step for step in run["steps"] if step in old_steps] == old_steps
