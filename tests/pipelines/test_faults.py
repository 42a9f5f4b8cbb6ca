"""Runs that are killed, run out of disk or meet each other."""

import base64
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tfmill
from tests.making import FAST_FLAGS, class_folders, put
from tests.pipelines.hooks import listening, trickling
from tests.processes import finish, start, start_forked, wait_for
from tfmill.config import shipping
from tfmill.io.savedmodel.session import SavedModelSession

pytestmark = pytest.mark.slow
RUN = ("run", "data", "--workdir", "work", "--set", "train.preset=quick", "--set", "train.epochs=30")


def served_versions():
    """The names of the versions in serving/. Fails if any is partial."""
    folders = sorted(Path("work/serving").glob("*"))
    for folder in folders:
        with SavedModelSession(folder) as model:
            assert len(model.describe()) == 4
    return [folder.name for folder in folders]


def killed_on_opening(pattern):
    """Code that kills its process as soon as that opens a file whose path matches."""
    return f"""
import os, re, signal, sys
def audit(event, arguments):
    if event == "open" and re.search({pattern!r}, str(arguments[0])):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(audit)
"""


def test_killed_in_step_after_step_the_same_command_carries_on(cli):
    class_folders("data")
    moments = [
        ("steps/ExampleGen/*/Split-train", signal.SIGKILL),
        ("steps/Transform/*", signal.SIGKILL),
        ("steps/Trainer/*/checkpoints/latest.json", signal.SIGINT),
        ("steps/Trainer/*/Format-Serving", signal.SIGKILL),
    ]
    for pattern, number in moments:
        process = start_forked(*RUN)
        wait_for(lambda pattern=pattern: any(Path("work").glob(pattern)), process)
        process.send_signal(number)
        _, err = process.communicate()
        assert process.returncode == (1 if number == signal.SIGINT else -number), err
        assert "Traceback" not in err
        assert served_versions() == []
    summary = cli(*RUN, "--json").json
    assert (summary["status"], served_versions()) == ("pushed", ["1"])
    assert summary["steps"]["Trainer"]["resumed_from_step"] > 0


def test_killed_in_the_middle_of_the_push_no_partial_version_is_served(pushed, rerun):
    setup = killed_on_opening(r"\.pushing/saved_model\.pb$")
    process = start_forked("run", pushed.data, "--workdir", "work", *FAST_FLAGS, setup=setup)
    _, err = process.communicate()
    assert process.returncode == -signal.SIGKILL, err
    assert served_versions() == []
    summary = rerun()
    assert (summary["steps"]["Trainer"]["cached"], served_versions()) == (True, ["1"])


def test_a_push_whose_run_is_killed_as_the_version_appears_is_announced_by_the_next_run(pushed, rerun):
    with listening() as hook:
        setup = killed_on_opening("serving/1/")
        process = start_forked("run", pushed.data, "--workdir", "work", *FAST_FLAGS, *hook.flags, setup=setup)
        _, err = process.communicate()
        assert process.returncode == -signal.SIGKILL, err
        assert (served_versions(), hook.calls) == (["1"], [])
        later = [rerun(hook.settings) for _ in range(2)]
    assert [run["status"] for run in later] == ["unchanged", "unchanged"]
    (call,) = hook.calls
    assert (call["status"], call["model"], call["metrics"]) == ("pushed", later[0]["model"], later[0]["metrics"])


@pytest.mark.parametrize("entry", ["command", "tick", "node"])
def test_sigterm_is_reported_and_ends_the_process_as_before(entry):
    class_folders("data")
    with listening() as hook:
        packed = shipping.pack(tfmill.load_recipe("data", workdir="work", settings=hook.settings))
        module, *arguments = {
            "command": ["tfmill", "run", "data", "--workdir", "work", *hook.flags],
            "tick": ["tfmill.pipelines.tick", base64.b64encode(packed.encode()).decode()],
            "node": ["tfmill.pipelines.node", "ExampleGen", packed, "{}", "state"],
        }[entry]
        environment = os.environ | {"TFMILL_NOTIFY_WEBHOOK": hook.address}  # as a cluster hands it over
        script = f"""
import os, runpy, signal, sys
sys.addaudithook(lambda event, args: event == "import" and args[0] == "tfx" and os.kill(os.getpid(), signal.SIGTERM))
runpy.run_module({module!r}, run_name="__main__")
"""
        status = subprocess.run([sys.executable, "-c", script, *arguments], env=environment).returncode
    assert status == (1 if entry == "command" else -signal.SIGTERM)
    (run,) = tfmill.runs("work")
    assert [(call["status"], call["report"]) for call in hook.calls] == [("failed", run["report"])]
    assert Path(run["report"]).exists()


def test_python_exits_while_the_webhooks_server_still_trickles():
    script = """
import sys, tfmill
from tfmill.report import webhook
webhook.SECONDS = 1
try:
    tfmill.run("nowhere", settings={"notify.webhook": sys.argv[1]})
except tfmill.InputError:
    sys.exit(7)
"""
    with trickling(b"HTTP/1.1 200 OK\r\nSlow: ") as address:
        assert subprocess.run([sys.executable, "-c", script, address], timeout=30).returncode == 7


def test_when_writes_fail_the_message_says_so_and_the_run_carries_on_later(pushed, rerun):
    shutil.rmtree("work/steps/Trainer")
    # A real write error, which needs no privileges to arrange.
    setup = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))"
    _, err = finish(start_forked("run", pushed.data, "--workdir", "work", *FAST_FLAGS, setup=setup), status=1)
    assert "The disk is full" in err
    assert served_versions() == []
    assert rerun()["status"] == "pushed"


def test_a_second_run_says_who_holds_the_folder_and_waits(pushed, rerun):
    arguments = ("run", pushed.data, "--workdir", "work", *FAST_FLAGS)
    shutil.rmtree("work/steps/Trainer")  # so that the first run lasts
    first = start_forked(*arguments)
    wait_for(Path("work/logs").exists, first)
    second, err = finish(start_forked(*arguments))
    assert f"held by process {first.pid}" in err
    assert (finish(first)[0]["status"], second["status"], served_versions()) == ("pushed", "unchanged", ["1"])


def test_data_that_changes_while_it_is_read_is_not_cached_as_either_state():
    class_folders("data", counts=[("train", 1500), ("test", 10)])
    process = start("convert", "data", "--out", "out")
    wait_for(Path("out/.converting/train").exists, process)
    put("data/train/bars/late.png", b"")
    assert "changed while it was being read" in finish(process, status=1)[1]
