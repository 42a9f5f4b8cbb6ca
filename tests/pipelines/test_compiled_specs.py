"""Each task's own container command, run as a process from the installed wheel."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tfmill
from tests import making, servers
from tests.clusters import RECIPE, documents, flags, play_kubeflow, play_vertex
from tests.making import NET, NET_HELPER, class_folders, put
from tests.processes import BIN, ROOT, call, checkout, finish, fork, forked
from tfmill import cli as command_line
from tfmill.cloud import vertex_api
from tfmill.io import files
from tfmill.store import lock

pytestmark = pytest.mark.slow


@pytest.fixture
def image(tmp_path):
    """Gives the environment of a container that has the wheel installed."""
    call(BIN / "pip", "install", "--no-deps", "--no-build-isolation", "--target", "site", checkout())
    Path("container").mkdir()
    installed = {"PYTHONPATH": str(tmp_path / "site"), "PATH": f"{BIN}:{os.environ['PATH']}"}
    return lambda **variables: {"env": os.environ | installed | variables, "cwd": "container"}


def compiled(cli, command, root, data, **settings):
    files.copy(class_folders("data"), files.path(data.replace("minio:", "s3:")))
    put("mine/r.toml", RECIPE)
    put("mine/net.py", NET)
    put("mine/helper.py", NET_HELPER)
    put(
        "mine/own.py",
        'import tensorflow_transform as tft\ndef f(inputs):\n    return {"image": -tft.scale_to_0_1(inputs["image"])}',
    )
    where = ("--pipeline-root", root, *flags(data__path=data, train__epochs=5, **settings))
    assert cli(*command[:1], "mine/r.toml", *command[1:], *where, "--out", "spec.json").status == 0
    shutil.rmtree("mine")
    return documents("spec.json")


def every_step(data):
    return {
        "tune__space__learning_rate": "0.01,1e-9",
        "transform__preprocessing": "mine/own.py:f",
        "infer__path": f"{data}/test",
    }


def pushes_a_model_and_then_picks_up_new_data(play, spec, image, bucket):
    def mostly_forked(*command, **image):
        """The Trainer starts as in a container, with nothing imported."""
        is_trainer = any(str(part).endswith(("Trainer", "trainer.component.Executor")) for part in command)
        (call if is_trainer else forked)(*command, **image)

    play(spec, image, forked)
    files.copy(class_folders("more", counts=[("train", 5)], seed=1), files.path(f"{bucket}/data"))
    play(spec, image, mostly_forked)
    first, second = tfmill.runs(f"{bucket}/root/parts")
    assert [(run["status"], run["examples"]["train"]) for run in (first, second)] == [("pushed", 120), ("pushed", 135)]
    assert "version 1's" in second["checks"][1]["text"]
    assert files.path(second["report"]).exists()
    assert (second["trained"]["hyperparameters"], second["inference"]["scored"]) == ({"learning_rate": 0.01}, 36)
    lineage = tfmill.lineage(f"{bucket}/root/parts")
    assert (lineage["run"], [step["step"] for step in lineage["steps"]]) == (second["run"], list(second["steps"]))
    assert set(lineage["code"]) == {"tfmill", "net.py:build", "own.py:f"}
    assert not lock.looks_held(files.path(f"{bucket}/root/parts"))


@pytest.mark.servers
@pytest.mark.first
def test_vertexs_spec_runs_on_cloud_storage(image, cli):
    with servers.fake_gcs() as bucket:
        (spec,) = compiled(
            cli, ("compile", "--runner", "vertex"), f"{bucket}/root", f"{bucket}/data", **every_step(f"{bucket}/data")
        )
        pushes_a_model_and_then_picks_up_new_data(play_vertex, spec, image(), bucket)
        assert tfmill.rollback(f"{bucket}/root/parts")["version"] == 3


@pytest.mark.servers
@pytest.mark.first
def test_kubeflows_spec_runs_on_its_own_s3_server(image, cli, bucket):
    minio = bucket.replace("s3:", "minio:")
    address = {"cloud__env__AWS_ENDPOINT_URL": os.environ["AWS_ENDPOINT_URL"]}
    spec, _ = compiled(
        cli,
        ("compile", "--runner", "kubeflow"),
        f"{minio}/root",
        f"{minio}/data",
        **address,
        **every_step(f"{minio}/data"),
    )
    (env,) = {json.dumps(executor["container"]["env"]) for executor in spec["deploymentSpec"]["executors"].values()}
    variables = {entry["name"]: entry["value"] for entry in json.loads(env)}
    assert variables["AWS_ENDPOINT_URL"] == os.environ["AWS_ENDPOINT_URL"]
    pod = image(**variables)
    pushes_a_model_and_then_picks_up_new_data(play_kubeflow, spec, pod, bucket)


@pytest.mark.servers
def test_a_cron_jobs_command_runs_and_a_refusal_fails_it(image, cli, bucket):
    from kubernetes_validate import validate

    command = ("schedule", "--runner", "kubernetes", "--cron", "0 3 * * *", "--time-zone", "Asia/Tokyo")
    settings = {"gate__max__accuracy": 0, "cloud__volume": "work", "cloud__service_account": "runner"}
    (job,) = compiled(cli, command, f"{bucket}/root", f"{bucket}/data", **settings)
    validate(job, "1.32", strict=True)
    assert (job["spec"]["timeZone"], job["spec"]["concurrencyPolicy"]) == ("Asia/Tokyo", "Forbid")
    (container,) = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    summary, _ = finish(fork(*container["command"], **image()), status=3)
    assert summary["status"] == "refused"


def test_several_workers_on_vertex_train_in_a_custom_job(pushed, monkeypatch, tmp_path):
    from tfmill.config import shipping
    from tfmill.training import launch
    from tfmill.training.job import Job

    def vertex(method, path, body):
        pools = json.loads(body)["jobSpec"]["workerPoolSpecs"]
        commands = [pool["containerSpec"]["command"] for pool in pools for _ in range(int(pool["replicaCount"]))]
        configs = launch._on_loopback(len(commands))
        workers = [
            subprocess.Popen([sys.executable, *c[1:]], env=os.environ | {"TF_CONFIG": config})
            for c, config in zip(commands, configs, strict=True)
        ]
        state = "JOB_STATE_FAILED" if any(worker.wait() for worker in workers) else "JOB_STATE_SUCCEEDED"
        return 200, json.dumps({"name": "job", "state": state, "endTime": "2026-01-01T00:00:00Z"}).encode()

    monkeypatch.setattr(vertex_api, "_POLL_SECONDS", 0)
    with making.serving(vertex) as address:
        settings = making.FAST | {"train.workers": 2, "cloud": {"project": "p", "endpoint": address, "image": "i"}}
        recipe = shipping.pack(tfmill.load_recipe(pushed.data, settings=settings))
        job = Job(
            recipe,
            pushed.summary["steps"]["ExampleGen"]["folder"],
            {"mean": [120.0], "deviation": [60.0]},
            str(tmp_path / "model"),
        )
        assert launch.run_on_vertex(job, tmp_path / "jobs").strategy == "multi_worker, 2 workers"
    assert Path("model/Format-Serving/saved_model.pb").exists()


def test_the_tfx_command_creates_the_vertex_pipeline(tmp_path):
    put("r.toml", RECIPE.replace('train.model = "net.py:build"', ""))
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": str(tmp_path), "TFMILL_RECIPE": "r.toml"}
    forked(
        BIN / "tfx",
        "pipeline",
        "create",
        "--engine=vertex",
        f"--pipeline_path={ROOT}/pipelines/tfx_vertex.py",
        env=environment,
    )
    assert "gs://bucket/root/parts" in (tmp_path / "tfx/vertex/parts/pipeline.json").read_text()


def test_the_manifests_fit_kubernetes_schema_and_the_image_is_pinned_and_not_root():
    import yaml
    from kubernetes_validate import validate

    manifests = [
        document
        for file in ROOT.glob("deploy/**/kubernetes*.yaml")
        for document in yaml.safe_load_all(file.read_text())
    ]
    assert len(manifests) >= 2
    for document in manifests:
        validate(document, "1.32", strict=True)
    lines = (ROOT / "deploy/Dockerfile").read_text().splitlines()
    assert [line for line in lines if line.startswith("USER")][-1] == "USER 65532:65532"
    call(BIN / "hadolint", ROOT / "deploy/Dockerfile")
    call(BIN / "check-jsonschema", "--builtin-schema", "compose-spec", *ROOT.glob("deploy/*/compose.yaml"))
    deployments = [document for document in manifests if document["kind"] == "Deployment"]
    (serve,) = (deployment for deployment in deployments if deployment["metadata"]["name"] == "tfmill-serve")
    (container,) = serve["spec"]["template"]["spec"]["containers"]
    compose = yaml.safe_load((ROOT / "deploy/serve/compose.yaml").read_text())["services"]["serve"]
    for command in (container["command"], compose["command"]):
        assert command_line.parser().parse_args(command[1:]).port == container["ports"][0]["containerPort"]
