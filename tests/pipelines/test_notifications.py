"""Whatever happens to a run, someone hears of it, and only once."""

import errno
import json
import os
import shutil
import socket
import sys
import threading
import time
from pathlib import Path

import filelock
import pytest

import tfmill
from tests.making import FAST, FAST_FLAGS, photos, put, snapshot
from tests.pipelines.hooks import listening, trickling
from tests.processes import call
from tfmill import InputError, stack
from tfmill.config import shipping
from tfmill.io import files
from tfmill.pipelines import dag, node
from tfmill.pipelines.runners import local
from tfmill.report import closing, webhook
from tfmill.store import lock, publishing, retention
from tfmill.store.run import Run
from tfmill.store.workdir import Workdir


@pytest.fixture(scope="module")
def server():
    with listening() as hook:
        yield hook


@pytest.fixture
def hook(server):
    server.calls.clear()
    server.status = 200
    return server


def raising(error):
    def broken(*arguments, **options):
        raise error

    return broken


def heard_once(hook, message):
    (run,) = tfmill.runs("work")
    (sent,) = hook.calls
    assert (run["status"], message in run["error"]) == ("failed", True), run["error"]
    assert [sent[key] for key in ("status", "run", "error", "report")] == [
        run[key] for key in ("status", "run", "error", "report")
    ]
    assert "The run failed" in Path(run["report"]).read_text()
    assert not any(b"/secret" in content for content in snapshot("work/runs").values())
    return run


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.path=gone", "No such file or folder"),
        ("data.path=empty", "empty"),
        ("data.path=spans", "No span of"),
        ("train.model=gone.py:build", "gone.py"),
        ("train.model=./gone", "No such folder"),
        ("train.strategy=multi_worker", "needs TF_CONFIG"),
        ("beam.runner=dataflow", "beam.options.project"),
        ("beam.runner=DaskRunner", "dask_client_address"),
        ("train.optimizer=adamww", "Did you mean adamw"),
    ],
)
def test_a_recipe_file_that_cannot_run_is_reported(setting, message, hook, cli):
    photos(["a/1.png", "b/2.png"])
    Path("empty").mkdir()
    put("spans/span-1/a/1.png.part", b"half")
    put("parts.toml", f'workdir = "work"\ndata.path = "data"\nnotify.webhook = "{hook.address}"\n')
    result = cli("run", "parts.toml", "--set", setting, "--name", "nightly", "--json")
    run = heard_once(hook, message)
    assert (result.status, result.json["error"], run["name"]) == (2, run["error"], "nightly")
    assert "failed" in cli("runs", "work").out


def test_a_typing_mistake_makes_no_work_folder_but_data_that_went_missing_is_recorded(cli, hook):
    assert (cli("run", "nowhere").status, os.listdir()) == (2, [])
    Workdir.at("tfmill-work/parts-v1").create()
    for arguments in (["parts.v1"], ["nowhere", "--workdir", "work"], ["hooked", *hook.flags]):
        assert cli("run", *arguments).status == 2
    for folder in ("tfmill-work/parts-v1", "work", "tfmill-work/hooked"):
        assert [run["status"] for run in tfmill.runs(folder)] == ["failed"]
    assert hook.statuses == ["failed"]


@pytest.mark.parametrize(
    ("place", "name", "value", "message"),
    [
        (stack, "_SERIES", {"no-such-library": ("1",)}, "no-such-library is missing"),
        (dag, "nodes", raising(ImportError("no TFX")), "no TFX"),
        (dag, "nodes", raising(ValueError("a cycle")), "a cycle"),
        (dag, "nodes", raising(KeyboardInterrupt()), "KeyboardInterrupt"),
    ],
)
def test_a_failure_before_the_first_step_is_reported(place, name, value, message, hook, cli, monkeypatch):
    monkeypatch.setattr(place, name, value)
    assert cli("run", "--workdir", "work", *hook.flags).status == 1
    heard_once(hook, message)


def test_an_error_that_quotes_the_webhooks_address_is_kept_without_it(hook, cli, monkeypatch):
    monkeypatch.setattr(dag, "nodes", raising(ValueError(f"INSERT {hook.address}")))
    cli("run", "--workdir", "work", *hook.flags)
    heard_once(hook, "INSERT <secret>")


def test_a_damaged_model_card_is_reported(pushed, hook, cli):
    shutil.copytree(pushed.workdir, "work", ignore=shutil.ignore_patterns("runs"))
    put("work/serving/1/assets.extra/model_card.json", "{")
    assert cli("run", pushed.data, "--workdir", "work", *FAST_FLAGS, *hook.flags).status == 2
    heard_once(hook, "model_card.json is missing or damaged")


def test_a_run_without_the_lock_is_reported_and_clears_nothing(hook, cli):
    Workdir.at("work").create()
    theirs = put("work/steps/ExampleGen/unfinished/part.tfrecord", b"half")
    with filelock.FileLock("work/.lock"):
        assert cli("run", "--workdir", "work", "--no-wait", *hook.flags).status == 1
        heard_once(hook, "is held by")
        packed = shipping.pack(tfmill.load_recipe(workdir="work", settings={"data.path": "gone"}))
        with pytest.raises(InputError, match="gone"):
            node.main("ExampleGen", packed, "{}", "state")
    assert theirs.exists()


def test_a_run_that_was_turned_away_does_not_send_the_chiefs_workers_home(monkeypatch):
    workdir = Workdir.at("work")
    workdir.create()

    def follow(jobs, is_over):
        with lock.holding(workdir.root):
            closing.fail(Run(tfmill.load_recipe(workdir="work"), "turned-away"), ValueError())
            assert not is_over()
        return is_over()

    monkeypatch.setattr(local.launch_training, "follow", follow)
    assert local._run_as_worker(workdir, "key", 1).status == "helped"


def test_only_the_chief_reports(hook, cli, monkeypatch):
    for index in (1, 0):
        config = {"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}, "task": {"type": "worker", "index": index}}
        monkeypatch.setenv("TF_CONFIG", json.dumps(config))
        assert cli("run", "gone", "--workdir", "work", *hook.flags).status == 2
    heard_once(hook, "gone")


@pytest.mark.parametrize(
    ("data", "workdir"), [("data", "data"), ("data", "project"), ("data", "read-only"), ("gone", "gone/work")]
)
def test_without_a_work_folder_only_the_webhook_hears(data, workdir, hook, cli, monkeypatch):
    photos(["a/1.png", "b/2.png"])
    put("project/runs/mine.txt", "precious")
    Workdir.at("read-only").create()
    monkeypatch.setattr(os, "access", lambda path, mode: "read-only" not in str(path))  # root may write anywhere
    before = sorted(Path().rglob("*"))
    result = cli("run", data, "--workdir", workdir, *hook.flags, "--json")
    assert [(call["error"], call["report"]) for call in hook.calls] == [(result.json["error"], None)]
    assert (result.status, sorted(Path().rglob("*"))) == (2, before)


@pytest.mark.parametrize(("place", "name"), [(retention, "clear"), (closing, "build"), (files, "atomic_write")])
def test_a_failure_while_closing_hides_neither_the_first_error_nor_the_webhook(place, name, hook, monkeypatch):
    Workdir.at("work").create()
    monkeypatch.setattr(place, name, raising(OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(InputError, match="Unknown layout"):
        tfmill.run(put("data/notes.doc", b"words").parent, workdir="work", settings=hook.settings)
    assert ["Unknown layout" in call["error"] for call in hook.calls] == [True]
    if place is not files:
        heard_once(hook, "Unknown layout")


@pytest.mark.parametrize("breaks", ["the step", "the DAG", "the work folder"])
def test_a_clusters_step_reports_once(breaks, hook, monkeypatch):
    packed = shipping.pack(tfmill.load_recipe(workdir="work", settings={"data.path": "gone"} | hook.settings))
    monkeypatch.setenv("TFMILL_NOTIFY_WEBHOOK", hook.settings["notify.webhook"])  # as the cluster does
    if breaks == "the DAG":
        monkeypatch.setattr(dag, "nodes", raising(InputError("gone")))
    if breaks == "the work folder":
        put("work/logs/mine.log", "precious")
    with pytest.raises(InputError):
        node.main("ExampleGen", packed, "{}", "state")
    if breaks == "the work folder":
        assert (hook.statuses, os.listdir("work")) == (["failed"], ["logs"])
    else:
        heard_once(hook, "gone")


def test_an_undelivered_push_is_announced_once_by_a_run_that_loads_no_tensorflow(rerun, pushed, hook):
    hook.status = 503
    first = rerun(hook.settings)
    (note,) = Path("work/unannounced").iterdir()
    assert (json.loads(note.read_text())["format"], "/secret" in note.read_text()) == (1, False)
    rerun(hook.settings)
    hook.status = 200
    script = f"""
import sys, tfmill
for _ in "12":
    print(tfmill.run({str(pushed.data)!r}, workdir="work", settings={FAST | hook.settings!r})["status"])
print("tensorflow" in sys.modules)
"""
    assert call(sys.executable, "-c", script).split() == ["unchanged", "unchanged", "False"]
    refused, _, delivered = hook.calls
    assert delivered | {"text": ""} == refused | {"text": ""}
    assert (delivered["run"], "version 1" in delivered["text"]) == (first["run"], True)
    assert set(delivered) == set(
        "text status run metrics checks model report error intervals scored_examples caveats".split()
    )


def test_a_push_is_announced_late_only_if_it_happened(rerun, hook, monkeypatch):
    monkeypatch.setattr("tfmill.components.pusher.component.now", lambda: "2026-01-01T00:00:00+00:00")  # in one second
    for place, name in ((publishing, "publish"), (retention, "clear")):  # before the version appears, and after
        with monkeypatch.context() as patch, pytest.raises(OSError, match="broke"):
            patch.setattr(place, name, raising(OSError("broke")))
            rerun(hook.settings)
    for _ in range(2):
        with pytest.raises(InputError):
            rerun(hook.settings | {"data.path": "gone"})
    assert hook.statuses == ["failed", "failed", "pushed", "failed", "failed"]
    assert hook.calls[2]["run"] == hook.calls[1]["run"]


def test_a_push_from_before_there_was_a_webhook_is_not_announced(pushed, hook):
    shutil.copytree(pushed.workdir, "work")
    assert tfmill.run(pushed.data, workdir="work", settings=FAST | hook.settings)["status"] == "unchanged"
    assert hook.calls == []


@pytest.mark.parametrize(
    ("start", "lookup_hangs", "warns"),
    [
        (b"HTTP/1.1 200 OK\r\nSlow: ", False, True),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n", False, False),
        (b"", True, True),
    ],
)
def test_the_webhook_has_one_deadline(start, lookup_hangs, warns, cli, monkeypatch):
    monkeypatch.setattr(webhook, "SECONDS", 0.5 if warns else 60)
    over = threading.Event()
    if lookup_hangs:
        monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments: over.wait(60) and [])
    with trickling(start) as address:
        started = time.monotonic()
        result = cli("run", "gone", "--set", f"notify.webhook={address}")
        assert time.monotonic() - started < 30  # the server and the lookup take a minute
    over.set()
    assert (result.status, "not delivered: no answer within 0.5 seconds" in result.err) == (2, warns)
