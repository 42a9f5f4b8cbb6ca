"""A secret is used, and written nowhere."""

import base64
import hashlib
import json
import os
import pickle
import shutil
from pathlib import Path

import pytest

import tfmill
from tests import making
from tests.clusters import RECIPE, documents, flags
from tests.making import put
from tfmill.base import secret
from tfmill.cloud import secret_manager
from tfmill.config import secrecy, shipping
from tfmill.io.beam import beam_runner

HOOK = "https://hooks.example.invalid/MADEUP-HOOK"
SECRETS = {
    "data.path": "https://me:MADEUP-PASSWORD@example.invalid/a.zip?X-Amz-Signature=MADEUP-SIGNATURE",
    "data.checksum": f"sha256:{'0' * 64}",
    "notify.webhook": HOOK,
    "beam.options.s3_secret_access_key": "MADEUP-KEY",
    "beam.options.environment_config": '{"command": "x", "env": {"PASSWORD": "MADEUP-INSIDE"}}',
}
FLAGS = [f"--set={key}={value}" for key, value in SECRETS.items()]


def files_with_secrets(folder):
    return [str(file) for file in Path(folder).rglob("*") if file.is_file() and b"MADEUP" in file.read_bytes()]


def test_no_way_of_showing_or_storing_a_recipe_reveals_a_secret():
    recipe = tfmill.load_recipe(SECRETS["data.path"], settings=SECRETS)
    shown = [recipe, recipe.settings(), recipe.to_json(), shipping.pack(recipe), pickle.dumps(recipe)]
    assert "MADEUP" not in repr(shown)
    assert (recipe.name, recipe.data.path) == ("a", "https://example.invalid/a.zip")
    with pytest.raises(TypeError):
        json.dumps(recipe.notify.webhook)
    again = shipping.unpack(recipe.to_json())
    assert (again.notify.webhook.value(), again.data.private_url.value()) == (HOOK, SECRETS["data.path"])
    assert beam_runner.options(again.beam).get_all_options()["s3_secret_access_key"] == "MADEUP-KEY"


@pytest.mark.parametrize("url", ["https://me:MADEUP/x@example.invalid/a.zip", "s3://me:/MADEUP/x@bucket/photos"])
def test_a_password_with_a_slash_is_refused_and_not_repeated(url):
    with pytest.raises(tfmill.InputError, match="password") as refusal:
        tfmill.load_recipe(url)
    assert "MADEUP" not in str(refusal.value) + secret.redact(f"Cannot reach {url}")
    assert not secret.has_private_url("https://example.invalid:8443/photos@2x.zip")


def test_a_secret_is_known_by_a_word_at_the_end_of_its_name():
    names = ["PGPASSWORD", "GITHUBTOKEN", "TOKENIZERS_PARALLELISM", "MONKEY"]
    assert [secrecy.is_secret(f"cloud.env.{name}", "x") for name in names] == [True, True, False, False]


def test_a_secret_may_be_left_to_a_variable_which_must_be_set(monkeypatch):
    recipe = tfmill.load_recipe(settings={"notify.webhook": "env:HOOK"})
    with pytest.raises(tfmill.InputError, match="variable HOOK, which is not set"):
        recipe.check_secrets()
    monkeypatch.setenv("HOOK", HOOK)
    assert recipe.notify.webhook.value() == HOOK


@pytest.mark.parametrize(
    "settings",
    [
        {"notify.webhook": "hooks.example.invalid/MADEUP-MISTYPED"},
        {"infer.path": "https://me:MADEUP-1@example.invalid/new.zip"},
        {"workdir": "s3://key:MADEUP-2@bucket/work"},
    ],
)
def test_a_refusal_does_not_repeat_the_secret(settings):
    with pytest.raises(tfmill.InputError) as refusal:
        tfmill.load_recipe(settings=settings)
    assert "MADEUP" not in str(refusal.value)


@pytest.mark.parametrize(
    "location", ["https://example.invalid/a.zip?download=1", "s3://bucket/what?.png", "/a/b@c", "hf://a/b@1"]
)
def test_an_ordinary_location_stays_as_it_is(location):
    assert secret.public_url(location) == location


def test_a_download_gets_the_whole_url_and_its_failure_keeps_none_of_it(cli):
    data = making.class_folders("a", counts=[("", 2)])
    packed = Path(shutil.make_archive("a", "zip", data)).read_bytes()
    requested = []

    def respond(method, path, body):
        requested.append(path)
        return (200, packed) if "MADEUP-RIGHT" in path else (403, b"")

    checksum = f"--set=data.checksum=sha256:{hashlib.sha256(packed).hexdigest()}"
    with making.serving(respond) as address:
        url = address.replace("//", "//me:MADEUP-PASSWORD@")
        hook = f"--set=notify.webhook={address}/MADEUP-HOOK"
        failed = cli("run", f"{url}/a.zip?signature=MADEUP-WRONG", checksum, hook, "--workdir=work", "--verbose")
        assert cli("convert", f"{url}/a.zip?signature=MADEUP-RIGHT", checksum, "--out=work/records").status == 0
    assert requested == ["/a.zip?signature=MADEUP-WRONG", "/MADEUP-HOOK", "/a.zip?signature=MADEUP-RIGHT"]
    assert "403" in failed.err
    assert "MADEUP" not in failed.out + failed.err
    assert Path("work/tfx/metadata.sqlite").exists()
    assert files_with_secrets("work") == []


@pytest.mark.parametrize("runner", ["vertex", "kubeflow", "kubernetes"])
def test_a_cluster_gets_secrets_by_reference_and_users_text_unexpanded(runner, cli):
    put("r.toml", RECIPE.replace('train.model = "net.py:build"', ""))
    command = ("schedule", "--cron=@daily") if runner == "kubernetes" else ("compile",)
    user_flags = flags(data__label="$(HOME){{$.inputs}}{{workflow.name}}")
    user_flags += [] if runner == "vertex" else flags(cloud__env__HF_TOKEN="MADEUP-TOKEN", cloud__env__NOTE="$(HOME)")
    result = cli(*command, "r.toml", "--runner", runner, "--out=spec.yaml", *FLAGS, *user_flags)
    text = Path("spec.yaml").read_text()
    if runner == "kubernetes":
        pod = json.loads(text)["spec"]["jobTemplate"]["spec"]["template"]["spec"]
        packed = base64.b64decode(pod["containers"][0]["command"][-1]).decode()
    elif runner == "kubeflow":
        packed = documents("spec.yaml")[0]["deploymentSpec"]["executors"]["exec-trainer"]["container"]["args"][1]
    else:
        task = documents("spec.yaml")[0]["root"]["dag"]["tasks"]["Trainer"]
        packed = task["inputs"]["parameters"]["recipe"]["runtimeValue"]["constant"]
    assert not [sign for sign in ("MADEUP", "$", "{{") if sign in packed]
    assert "MADEUP" not in text + result.err
    assert "TFMILL_NOTIFY_WEBHOOK" in result.err
    assert shipping.unpack(packed).data.label == "$(HOME){{$.inputs}}{{workflow.name}}"
    if runner != "vertex":
        assert all(part in text for part in ('"tfmill-parts"', '"TFMILL_NOTIFY_WEBHOOK"', '"HF_TOKEN"', '"$$(HOME)"'))


def test_a_step_on_vertex_reads_its_secrets_from_secret_manager(monkeypatch):
    def respond(method, path, body):
        is_there = path == "/v1/projects/ours/secrets/tfmill-digits-HOOK/versions/latest:access"
        content = {"payload": {"data": base64.b64encode(HOOK.encode()).decode()}}
        return 200 if is_there else 404, json.dumps(content).encode()

    monkeypatch.setenv("HOOK", "")
    with making.serving(respond) as address:
        cloud = {"cloud.runner": "vertex", "cloud.project": "ours", "cloud.endpoint": address}
        secret_manager.load(tfmill.load_recipe(settings=cloud | {"notify.webhook": "env:HOOK"}))
        with pytest.raises(tfmill.TfmillError, match="Cannot read the secret tfmill-digits-OTHER"):
            secret_manager.load(tfmill.load_recipe(settings=cloud | {"notify.webhook": "env:OTHER"}))
    assert os.environ["HOOK"] == HOOK


def test_a_file_that_must_hold_a_secret_is_private(cli, tmp_path, monkeypatch):
    making.crontab(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    making.class_folders("data", counts=[("", 2)])
    assert cli("init", "data", f"--set=notify.webhook={HOOK}").status == 0
    assert cli("schedule", "data.toml", "--cron=@daily", "--workdir=work").status == 0
    assert sorted(files_with_secrets(".")) == ["data.toml", "work/scheduled.toml"]
    for file in files_with_secrets("."):
        assert (Path(file).stat().st_mode & 0o777, tfmill.load_recipe(file).notify.webhook.value()) == (0o600, HOOK)


def test_a_carriage_return_never_becomes_a_line_of_the_crontab(cli, tmp_path, monkeypatch):
    making.crontab(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    existing_table = put("table", b"0 1 * * * backup 'a\r* * * * * other'\n").read_bytes()
    assert cli("schedule", "digits", "--cron=@daily", "--workdir=a\r* * * * * other").status == 2
    assert cli("schedule", "digits", "--cron=@daily", "--workdir=work").status == 0
    assert Path("table").read_bytes().startswith(existing_table)
