import json
import os
import shutil
import signal
import subprocess
import sys
import urllib.parse
from pathlib import Path

import pytest

import tfmill
from tests import making
from tests.clusters import RECIPE, documents, flags
from tests.making import NET, NET_HELPER, put
from tfmill.cloud import vertex_api
from tfmill.config import shipping
from tfmill.config.settings import Cloud
from tfmill.pipelines import dag, node
from tfmill.pipelines.schedulers.cron import CronSchedule

EVERY_STEP = {"tune__trials": 2, "infer__path": "gs://bucket/new", "transform__preprocessing": "net.py:build"}
TWO_L4 = {"train__workers": 2, "cloud__accelerator": "NVIDIA_L4"}


@pytest.fixture(autouse=True)
def _recipe(_own_folder):
    put("r.toml", RECIPE)
    put("net.py", NET)
    put("helper.py", NET_HELPER)


@pytest.mark.parametrize(("runner", "accelerator"), [("vertex", "NVIDIA_L4"), ("kubeflow", "nvidia.com/gpu")])
def test_a_spec_loads_in_kfp_and_holds_nothing_of_this_machine(runner, accelerator, cli, tmp_path):
    from kfp import components

    assert (
        cli("compile", "r.toml", "--runner", runner, *flags(cloud__accelerator=accelerator, **EVERY_STEP)).status == 0
    )
    text = Path("pipeline.yaml").read_text()
    spec = components.load_component_from_file("pipeline.yaml").pipeline_spec
    assert len(spec.root.dag.tasks) == len(dag.STEPS)
    assert not any(task.caching_options.enable_cache for task in spec.root.dag.tasks.values())
    assert not any(path in text for path in (str(tmp_path), sys.prefix, str(Path(tfmill.__file__).parent)))
    executors = json.loads(text)["deploymentSpec"]["executors"]
    resources = {name: str(executor["container"]["resources"]) for name, executor in executors.items()}
    accelerated = sorted(name.lower() for name, limits in resources.items() if accelerator in limits)
    assert (len(accelerated), "trainer" in accelerated[0], "tuner" in accelerated[1]) == (2, True, True)
    assert all("24" in limits for limits in resources.values())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data__path": "photos"}, "not where a cluster can reach it"),
        ({"infer__path": "photos"}, "infer.path, "),
        ({"name": "My_Parts"}, "lower-case letters"),
        ({"cloud__pipeline_root": "/mnt/root"}, "The pipeline's root"),
        ({"cloud__pipeline_root": "file:///mnt/root"}, "takes only gs:// there. Give --pipeline-root a bucket"),
        ({"cloud__pipeline_root": "s3://bucket/root"}, "takes only gs://"),
        ({"cloud__volume": "disk"}, "no cloud.volume"),
        ({"train__model": "large.py:build"}, "Install the bulk of it in the image"),
        ({**TWO_L4, "cloud__machine_type": "n1-highmem-8"}, "Leave cloud.machine_type out to get g2-standard-8"),
        ({**TWO_L4, "cloud__accelerator_count": 16}, "one of 1, 2, 4, 8"),
        ({"train__model": "gone.py:build"}, "No such file"),
        ({"cloud__accelerator": "nvidia.com/gpu"}, "NVIDIA_L4"),
        ({"cloud__network": "inner"}, "projects/NUMBER/global/networks/NAME"),
    ],
)
def test_what_would_fail_in_the_cluster_is_refused_at_compile_time(settings, message, cli):
    put("large.py", NET + "#" * 100_000)
    result = cli("compile", "r.toml", "--runner", "vertex", *flags(**settings))
    assert (result.status, message in result.err, Path("pipeline.yaml").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("runner", "settings", "message"),
    [
        ("kubeflow", {"cloud__pipeline_root": "file:///work/root"}, "set cloud.volume and --workdir /work/NAME"),
        ("kubeflow", {"cloud__pipeline_root": "minio://b/r", "data__path": "s3://b/d"}, "only one S3 server"),
        ("kubeflow", {"data__path": "/work/photos"}, "below /work with cloud.volume"),
        ("kubeflow", {"train__workers": 2, "cloud__accelerator": "nvidia.com/gpu"}, "a GPU of its own"),
        ("kubernetes", {"cloud__pipeline_root": "file:///work"}, "would vanish"),
        ("kubernetes", {"cloud__pipeline_root": "file:///workshop", "cloud__volume": "disk"}, "would vanish"),
    ],
)
def test_what_would_fail_in_a_pod_is_refused(runner, settings, message, cli):
    command = ("schedule", "--cron", "@daily") if runner == "kubernetes" else ("compile",)
    result = cli(*command, "r.toml", "--runner", runner, "--out", "out", *flags(**settings))
    assert (result.status, message in result.err, Path("out").exists()) == (2, True, False)


@pytest.mark.parametrize("out", ["r.toml", "net.py"])
def test_a_spec_never_replaces_the_users_own_files(out, cli):
    before = Path(out).read_text()
    result = cli("compile", "r.toml", "--runner", "kubeflow", "--out", out)
    assert (result.status, "did not write it" in result.err, Path(out).read_text()) == (2, True, before)


def test_s3_data_on_vertex_is_warned_of(cli):
    result = cli("compile", "r.toml", "--runner", "vertex", *flags(data__path="s3://bucket/parts"))
    assert (result.status, "no keys for s3://" in result.err) == (0, True)


def test_kubeflows_steps_get_the_volume_and_the_keys_to_its_store(platform, cli):
    places = flags(cloud__pipeline_root="minio://mlpipeline/r", cloud__volume="disk", data__path="/work/photos")
    command = "r.toml", "--runner", "kubeflow", *places, *platform.flags, "--json"
    assert cli("compile", *command, "--workdir", "/work/parts").json["workdir"] == "file:///work/parts"
    assert cli("compile", *command).json["workdir"] == "s3://mlpipeline/r/parts"
    spec, extras = documents("pipeline.yaml")
    steps = extras["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    assert steps.keys() == spec["deploymentSpec"]["executors"].keys()
    for name, step in steps.items():
        (mount,) = step["pvcMount"]
        (secret,) = step["secretAsEnv"]
        container = spec["deploymentSpec"]["executors"][name]["container"]
        assert (mount["constant"], mount["mountPath"]) == ("disk", "/work")
        assert secret["secretName"] == "mlpipeline-minio-artifact"
        assert secret["keyToEnv"][0] == {"secretKey": "accesskey", "envVar": "AWS_ACCESS_KEY_ID"}
        assert container["env"] == [{"name": "AWS_ENDPOINT_URL", "value": "http://minio-service.kubeflow:9000"}]
    cli("submit", *command)
    assert platform.all("runs")[0]["pipeline_spec"]["platform_spec"] == extras


class Platform:
    """Keeps the collections that Vertex AI and Kubeflow have, as far as their clients need."""

    def __init__(self):
        self.posted = []
        self.kept = {}
        self.refusal = None

    def __call__(self, method, path, body):
        path = urllib.parse.urlsplit(path).path
        if self.refusal and not path.endswith("healthz"):
            return 403, json.dumps({"error": {"code": 403, "message": self.refusal}}).encode()
        return self.answer(method, path, path.rpartition("/")[2], json.loads(body or "{}"))

    def answer(self, method, path, last, body):
        done = {"name": "operation", "done": True, "response": {"@type": "type.googleapis.com/google.protobuf.Empty"}}
        reply = {}
        if method == "POST":
            self.posted.append((path, body))
            name = f"{path.removeprefix('/v1/')}/{len(self.posted)}"
            ids = dict.fromkeys(("run_id", "recurring_run_id", "experiment_id"), str(len(self.posted)))
            reply = self.kept[f"{path}/{len(self.posted)}"] = ({"name": name} if "/v1/" in path else ids) | body
            if last == "models:upload":
                kind = "type.googleapis.com/google.cloud.aiplatform.v1.UploadModelResponse"
                reply = done | {"response": {"@type": kind, "model": "models/parts"}}
        elif method == "DELETE":
            del self.kept[path]
            reply = done if "/v1/" in path else {}
        elif "/models/" in path:
            return (200, json.dumps({"name": path[4:]}).encode()) if self.posted else (404, b'{"error": {"code": 404}}')
        elif last != "healthz":
            items = [item for key, item in self.kept.items() if key.startswith(f"{path}/")]
            reply = {last.replace("recurringruns", "recurringRuns"): items} if items else {}
        return 200, json.dumps(reply).encode()

    def all(self, collection):
        return [item for key, item in self.kept.items() if f"/{collection}/" in key]


@pytest.fixture
def platform():
    served = Platform()
    with making.serving(served) as address:
        served.address = address
        served.flags = flags(cloud__endpoint=address)
        yield served


def test_submit_sends_vertex_the_job_that_the_recipe_describes(platform, cli):
    result = cli("submit", "r.toml", "--runner", "vertex", *platform.flags, "--json")
    ((path, job),) = platform.posted
    assert path == "/v1/projects/my-project/locations/europe-west4/pipelineJobs"
    assert (job["serviceAccount"][:7], job["network"]) == ("runner@", "projects/12/global/networks/inner")
    assert job["runtimeConfig"]["gcsOutputDirectory"] == "gs://bucket/root"
    assert result.json == {"job": f"{path[4:]}/1", "runner": "vertex", "workdir": "gs://bucket/root/parts"}


def test_submit_starts_a_kubeflow_run(platform, cli):
    assert cli("submit", "r.toml", "--runner", "kubeflow", *platform.flags, "--json").json["job"] == "2"
    (run,) = platform.all("runs")
    assert (run["experiment_id"], len(run["pipeline_spec"]["root"]["dag"]["tasks"])) == ("1", len(dag.STEPS) - 2)


@pytest.mark.parametrize("runner", ["vertex", "kubeflow"])
def test_an_error_reply_is_passed_on(runner, platform, cli):
    platform.refusal = "Permission denied on my-project"
    result = cli("submit", "r.toml", "--runner", runner, *platform.flags)
    assert (result.status, platform.refusal in result.err, "Details" in result.err) == (1, True, False)


@pytest.mark.parametrize(
    ("runner", "collection", "expected"),
    [
        ("vertex", "schedules", "'cron': 'TZ=Europe/Paris 30 4 * * 1-5'"),
        ("kubeflow", "recurringruns", "'cron': '0 30 4 * * 1-5'"),
    ],
)
def test_a_schedule_is_created_updated_and_removed_without_duplicates(runner, collection, expected, platform, cli):
    command = (
        "schedule",
        "r.toml",
        "--runner",
        runner,
        *platform.flags,
        *flags(cloud__time_zone="Europe/Paris"),
        "--json",
    )
    actions = [
        cli(*command, "--cron", cron, "--time-zone", "Europe/Paris").json["action"]
        for cron in ("@daily", "30 4 * * MON-FRI")
    ]
    (schedule,) = platform.all(collection)
    assert expected in str(schedule)
    actions += [cli(*command, "--remove").json["action"] for _ in range(2)]
    assert (actions, platform.all(collection)) == (["created", "updated", "removed", "absent"], [])


@pytest.mark.parametrize(
    ("cron", "zone"),
    [("0 3 * * *", "Paris")]
    + [
        (cron, None)
        for cron in (
            "0 3 * *",
            "61 3 * * *",
            "0 3 * * *;id",
            "0 3 * mon *",
            "0 3 L * *",
            "0 3 * * 1#2",
            "15/10 * * * *",
            "0 3 * * 5-1",
        )
    ],
)
def test_a_bad_time_is_refused(cron, zone):
    with pytest.raises(tfmill.InputError):
        CronSchedule.parse(cron, zone)


@pytest.mark.parametrize(
    ("cron", "shared"),
    [
        ("0 3 * * 1-7", "0 3 * * 0,1,2,3,4,5,6"),
        ("0 3 * * fri-sun", "0 3 * * 0,5,6"),
        ("0 3 * * 7", "0 3 * * 0"),
        ("0 0 30 2 *", "0 0 30 2 *"),
        ("10-40/15 */2 1,17 JAN-jul sun-tue", "10-40/15 */2 1,17 1-7 0-2"),
    ],
)
def test_a_cron_expression_is_spelt_as_every_scheduler_reads_it(cron, shared):
    assert CronSchedule.parse(cron, None).cron == shared


def test_a_crontab_keeps_its_other_lines_and_gets_one_that_runs(cli, tmp_path, monkeypatch):
    making.crontab(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    command = ("schedule", put("it's 100%/$(x).doc", b"").parent, "--workdir", "work 50%")
    for cron in ("@daily", "5 3 * * *"):
        assert cli(*command, "--cron", cron, "--set", "train.epochs=7").status == 0
    backup, line = (line for line in Path("table").read_text().splitlines() if line[0] != "#")
    assert (backup, line[:10]) == ("0 1 * * * backup", "5 3 * * * ")
    assert tfmill.load_recipe("work 50%/scheduled.toml").train.epochs == 7
    Path("it's 100%").rename("moved")
    assert subprocess.run(["sh", "-c", line[10:].replace("\\%", "%")], cwd="/").returncode == 2
    assert f"No such file or folder: {tmp_path}/it's 100%" in Path("work 50%/logs/last-tick.txt").read_text()
    Path("moved").rename("it's 100%")
    assert "system's time zone" in cli(*command, "--cron", "@daily", "--time-zone", "Pacific/Chatham").err
    cli(*command, "--remove")
    assert Path("table").read_text() == "0 1 * * * backup\n"


def test_under_cronie_a_time_zone_holds_for_our_line_alone(cli, tmp_path, monkeypatch):
    making.crontab(tmp_path)
    Path("bin/crontab").write_text(Path("bin/crontab").read_text().replace("-l)", "-V) echo cronie 1.7;; -l)"))
    put("table", "CRON_TZ=Asia/Tokyo\n0 1 * * * backup\n")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    assert cli("schedule", "digits", "--cron", "@daily", "--time-zone", "Pacific/Chatham").status == 0
    *_, our_zone, line, restored_zone = (line for line in Path("table").read_text().splitlines() if line[0] != "#")
    assert (our_zone, line[:10], restored_zone) == ("CRON_TZ=Pacific/Chatham", "0 0 * * * ", "CRON_TZ=Asia/Tokyo")


def test_versions_go_to_the_model_registry_as_versions_of_one_model(platform, rerun):
    settings = {
        "cloud": {"project": "p", "endpoint": platform.address, "model_registry": "parts", "serving_image": "i"}
    }
    model = rerun(settings)["model"]
    prebuilt = {"serving_image": "example.invalid/vertex-ai/prediction/tf2-cpu.2-15"}
    vertex_api.register(Cloud(**settings["cloud"] | prebuilt), Path(model))
    (_, first), (_, second) = platform.posted
    container, folder = first["model"]["containerSpec"], Path(first["model"]["artifactUri"])
    assert (first["modelId"], os.listdir(folder), making.snapshot(folder / "1")) == (
        "parts",
        ["1"],
        making.snapshot(model),
    )
    assert (container["ports"], container["predictRoute"]) == ([{"containerPort": 8080}], "/v1/models/model:predict")
    assert {"--rest_api_port=8080", "--model_name=model"} < set(container["args"])
    assert (second["model"]["artifactUri"], [*second["model"]["containerSpec"]]) == (model, ["imageUri"])
    assert second["parentModel"] == "projects/p/locations/us-central1/models/parts"


@pytest.mark.parametrize(
    ("cloud", "is_vertex"),
    [
        (Cloud(runner="kubeflow", endpoint="https://kubeflow.example.invalid"), False),
        (Cloud(runner="kubeflow", endpoint="http://ml-pipeline:8888"), False),
        (Cloud(endpoint="https://kubeflow.example.invalid/a.googleapis.com"), False),
        (Cloud(endpoint="http://localhost:8080", namespace="team"), False),
        (Cloud(runner="kubernetes", endpoint="aiplatform-private.p.googleapis.com:443"), True),
    ],
)
def test_vertexs_calls_never_go_to_kubeflow(cloud, is_vertex):
    assert vertex_api.address(cloud) == (cloud.endpoint if is_vertex else "us-central1-aiplatform.googleapis.com")


class CustomJob:
    """Answers each poll with the next status, and then with success."""

    def __init__(self, *polls):
        self.polls = list(polls)
        self.posted = []

    def __call__(self, method, path, body):
        job = {"name": "projects/p/locations/us-central1/customJobs/1", "state": "JOB_STATE_RUNNING"}
        if method == "POST":
            self.posted.append((urllib.parse.urlsplit(path).path.rpartition("/")[2], json.loads(body)))
        elif not self.polls:
            job |= {"state": "JOB_STATE_SUCCEEDED", "endTime": "2026-01-01T00:00:00Z"}
        elif (status := self.polls.pop(0)()) != 200:
            return status, json.dumps({"error": {"code": status}}).encode()
        return 200, json.dumps(job).encode()


def test_a_custom_job_gets_its_accelerators_machine_and_outlasts_an_outage(monkeypatch):
    monkeypatch.setattr(vertex_api, "_POLL_SECONDS", 0)
    with making.serving(job := CustomJob(lambda: 503, lambda: 429, lambda: 200, lambda: 502)) as address:
        vertex_api.run_workers(
            Cloud(project="p", endpoint=address, accelerator="NVIDIA_L4", accelerator_count=2), 2, []
        )
    ((_, body),) = job.posted
    assert {pool["machineSpec"]["machineType"] for pool in body["jobSpec"]["workerPoolSpecs"]} == {"g2-standard-24"}


def test_a_custom_job_is_cancelled_when_polling_fails(monkeypatch):
    monkeypatch.setattr(vertex_api, "_POLL_SECONDS", 0)
    with making.serving(job := CustomJob(lambda: 403)) as address, pytest.raises(tfmill.TfmillError, match="403"):
        vertex_api.run_workers(Cloud(project="p", endpoint=address), 2, [])
    assert [name for name, _ in job.posted] == ["customJobs", "1:cancel"]


@pytest.mark.slow
def test_a_custom_job_is_cancelled_on_sigterm():
    with making.serving(job := CustomJob(lambda: parent.terminate() or 200, *[lambda: 200] * 1000)) as address:
        code = f"""
from tfmill.cloud import vertex_api
from tfmill.config.settings import Cloud
vertex_api._POLL_SECONDS = 0.1
vertex_api.run_workers(Cloud(project="p", endpoint={address!r}), 2, [])
"""
        parent = subprocess.Popen([sys.executable, "-c", code])
        assert parent.wait() == -signal.SIGTERM
    assert [name for name, _ in job.posted] == ["customJobs", "1:cancel"]


@pytest.mark.slow
def test_a_model_is_not_pushed_over_a_version_that_it_was_never_compared_with(rerun, pushed):
    steps = rerun(making.LINEAR, push=False)["steps"]
    shutil.copytree(pushed.workdir / "serving", "work/serving")
    channels = {"examples": "ExampleGen", "model": "Trainer", "blessing": "Evaluator", "exports": "Exporter"}
    state = json.dumps({channel: steps[step]["folder"] for channel, step in channels.items()})
    packed = shipping.pack(tfmill.load_recipe(pushed.data, workdir="work", settings=making.FAST | making.LINEAR))
    with pytest.raises(tfmill.TfmillError, match="Version 1 was pushed after this run's model was evaluated"):
        node.main("Pusher", packed, state, "state")
    assert os.listdir("work/serving") == ["1"]
