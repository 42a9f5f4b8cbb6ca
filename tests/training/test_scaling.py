import json
import os
import time
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfmill
from tests import making, making_targets
from tests.estimators import objective_of
from tests.making import FAST_FLAGS, class_folders, converted
from tests.processes import finish, start, wait_for
from tests.servers import free_port
from tfmill import InputError, TfmillError
from tfmill.config.recipe import Recipe
from tfmill.config.settings import Train
from tfmill.data.records import shards
from tfmill.io.beam import beam_runner
from tfmill.store import reuse
from tfmill.store.results import Trained
from tfmill.training import hardware, launch
from tfmill.training.stepper import Stepper

PIXELS = {"mean": [120.0], "deviation": [60.0]}
BY_PIXEL = "import keras\ndef net(num_classes):\n    return keras.Sequential([keras.layers.Conv2D(num_classes, 1, activation='softmax')])\n"
TASKS = {
    "classification": (lambda: class_folders("data"), PIXELS),
    "tagging": (making_targets.tagged, PIXELS),
    "regression": (making_targets.measured, PIXELS),
    "segmentation": (making_targets.masked, PIXELS),
    "sound": (making_targets.sounded, {"mean": -5.0, "deviation": 4.0}),
    "restoration": (lambda: making.pairs("data"), PIXELS),
    "transcription": (lambda: making.speech("data"), {"mean": -5.0, "deviation": 4.0, "alphabet": " <az"}),
}


def two_steps(constants, strategy, static=False, **settings):
    """The losses of two steps on one global batch, and the rows that each replica read."""
    objective = objective_of(Recipe.build("", "", {"train": {"preset": "quick", **settings}}).train, constants, static)
    read = []
    make_batch = objective.batch
    objective.batch = lambda rows, *rest: (read.append(rows.tolist()), make_batch(rows, *rest))[1]
    keras.utils.set_random_seed(0)
    with strategy.scope():
        objective.setup()
        network, optimizer = objective.config.build(), keras.optimizers.SGD(0.01)
        optimizer.build(network.trainable_variables)
    network.optimizer = optimizer
    stepper = Stepper(strategy, objective, network, xla=static)
    batch = stepper.distribute(
        np.arange(8), np.random.default_rng(0).random((8, objective.RANDOM_NUMBERS), np.float32), 0
    )
    return [float(stepper(batch).mean) for _ in range(2)], read


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.slow
def test_the_step_gives_the_same_losses_under_xla_and_on_two_devices(task):
    make, constants = TASKS[task]
    converted(make())
    one, two = tf.distribute.OneDeviceStrategy("CPU:0"), hardware.set_up(Train(strategy="mirrored")).strategy
    plain, _ = two_steps(constants, one)
    assert plain[0] != plain[1]
    first, second = two_steps(constants, one, static=True)[0]
    assert first == pytest.approx(plain[0], rel=1e-4)
    assert second == pytest.approx(plain[1], rel=3e-2)  # XLA breaks a max-pool's ties differently in the gradient
    # Batch norm goes by each replica's part.
    own = {
        "restoration": None,
        "transcription": None,
        "segmentation": f"{making.put('own.py', BY_PIXEL).resolve()}:net",
    }
    settings = {"model": model} if (model := own.get(task, "dense")) else {}
    losses, read = two_steps(constants, two, **settings)
    assert losses == pytest.approx(two_steps(constants, one, **settings)[0] if settings else plain, rel=1e-4)
    assert read == [[0, 1, 2, 3], [4, 5, 6, 7]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train.strategy": "tpu"}, "has no TPU"),
        ({"train.strategy": "multi_worker"}, "needs TF_CONFIG"),
        ({"beam.runner": "DaskRunner"}, "needs beam.options.dask_client_address"),
        ({"beam.runner": "dataflow"}, "beam.options.project"),
    ],
)
def test_what_is_absent_or_unsafe_is_refused_before_any_work(settings, message):
    with pytest.raises(InputError, match=message):
        tfmill.run(workdir="work", settings=settings)
    assert not Path("work").exists()


def test_a_runner_that_loses_a_shard_is_caught(monkeypatch):
    real = shards.ShardWriter.write
    monkeypatch.setattr(shards.ShardWriter, "write", lambda self, shard: real(self, shard) if shard else None)
    with pytest.raises(TfmillError, match="Beam lost records"):
        converted(class_folders("data"))


def test_a_dataflow_job_is_built_from_the_recipe_without_being_sent(monkeypatch):
    import apache_beam as beam
    from apache_beam.internal.gcp import auth
    from apache_beam.io.gcp import gcsio
    from apache_beam.runners.dataflow.internal import apiclient

    monkeypatch.setattr(auth, "get_service_credentials", lambda *options: None)
    monkeypatch.setattr(gcsio.GcsIO, "is_soft_delete_enabled", lambda *path: False)
    options = {"project": "my-project", "region": "europe-west4", "temp_location": "gs://bucket/tmp", "dry_run": True}
    options |= {
        "sdk_container_image": "example.invalid/tfmill:1",
        "max_num_workers": 7,
        "job_name": "convert",
        "no_auth": True,
    }
    settings = Recipe.build("", "", {"beam": {"runner": "dataflow", "options": options}}).beam
    pipeline = beam_runner.pipeline(settings)
    _ = pipeline | beam_runner.spread(range(3)) | beam.Map(str)
    job = apiclient.Job(pipeline.options, pipeline.to_runner_api())
    assert type(pipeline.runner).__name__ == "DataflowRunner"
    assert (job.proto.name, job.options.get_all_options()["max_num_workers"]) == ("convert", 7)
    with pytest.raises(InputError, match="Did you mean max_num_workers"):
        beam_runner.options(Recipe.build("", "", {"beam": {"runner": "dataflow", "options": {"max_workers": 1}}}).beam)


def two_workers(*arguments):
    cluster = {kind: [f"127.0.0.1:{free_port()}"] for kind in ("master", "worker")}  # as Vertex AI may name them
    configs = (json.dumps({"cluster": cluster, "task": {"type": kind, "index": 0}}) for kind in cluster)
    return [start("run", "data", "--workdir", "work", *arguments, env=os.environ | {"TF_CONFIG": c}) for c in configs]


@pytest.mark.slow
def test_two_workers_fail_when_one_is_killed_and_then_resume_to_one_model():
    class_folders("data", counts=[("train", 41), ("test", 12)])
    arguments = ("--set", "train.preset=quick", "--set", "train.epochs=25")
    chief, other = two_workers(*arguments)
    wait_for(lambda: any(Path("work").glob("steps/Trainer/*/checkpoints/latest.json")), chief)
    other.kill()
    killed = time.monotonic()
    _, err = finish(chief, status=1)
    assert time.monotonic() - killed < 2 * launch.SILENCE
    assert "worker" in err.lower() and not Path("work/serving").exists()
    other.communicate()
    (summary, _), (helper, _) = map(finish, two_workers(*arguments))  # fails unless their weights end equal
    assert (summary["trained"]["strategy"], helper["status"]) == ("multi_worker, 2 workers", "helped")
    assert summary["steps"]["Trainer"]["resumed_from_step"] > 0
    assert summary["metrics"]["accuracy"] > 0.9
    assert [str(file) for file in Path("work/serving").rglob("saved_model.pb")] == ["work/serving/1/saved_model.pb"]
    assert [finish(worker)[0]["status"] for worker in two_workers(*arguments)] == ["unchanged"] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "setting", "title"),
    [
        ("classification", "train.devices=2", "mirrored, CPU devices: 2"),
        ("restoration", "train.workers=2", "multi_worker, 2 workers"),
        ("transcription", "train.workers=2", "multi_worker, 2 workers"),
    ],
)
def test_one_setting_scales_any_task(task, setting, title, cli):
    from_scratch = ("--set", "train.model=convolutions") if task == "transcription" else ()
    result = cli("run", TASKS[task][0](), *FAST_FLAGS, *from_scratch, "--set", setting, "--json")
    assert result.status in (0, 3), result.err
    assert result.json["trained"]["strategy"] == title
    first, *_, last = reuse.find(Path(result.json["steps"]["Trainer"]["folder"]), Trained).result.history
    assert last["loss"] < first["loss"]
