import base64
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tfmill
from tests.making import FAST, FAST_FLAGS, class_folders, put
from tests.pipelines.hooks import listening, trickling
from tests.processes import finish, start, wait_for
from tfmill.config import shipping
from tfmill.io.savedmodel.session import SavedModelSession

pytestmark = pytest.mark.slow
RUN = ("run", "data", "--workdir", "work", "--set", "train.preset=quick", "--set", "train.epochs=30")


def served_versions():
    """Fails if any is partial."""
    folders = sorted(Path("work/serving").glob("*"))
    for folder in folders:
        with SavedModelSession(folder) as model:
            assert len(model.describe()) == 4
    return [folder.name for folder in folders]


def test_killed_in_step_after_step_the_same_command_carries_on():
    class_folders("data")
    moments = [
        ("steps/ExampleGen/*/Split-train", signal.SIGKILL),
        ("steps/Transform/*/.scratch", signal.SIGKILL),
        ("steps/Trainer/*/checkpoints/latest.json", signal.SIGINT),
        ("steps/Trainer/*/Format-Serving", signal.SIGKILL),
    ]
    for pattern, number in moments:
        # Tests that a shell runs in the background inherit an ignored SIGINT.
        process = start(*RUN, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        wait_for(lambda pattern=pattern: any(Path("work").glob(pattern)), process)
        process.send_signal(number)
        _, err = process.communicate()
        assert process.returncode == (1 if number == signal.SIGINT else -number), err
        assert "Traceback" not in err
        assert served_versions() == []
    summary, _ = finish(start(*RUN))
    assert (summary["status"], served_versions()) == ("pushed", ["1"])
    assert summary["steps"]["Trainer"]["resumed_from_step"] > 0


def test_killed_in_the_middle_of_the_push_no_partial_version_is_served():
    class_folders("data")
    script = """
import os, signal, sys
from tfmill import cli
def die_on_the_graph(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".pushing/saved_model.pb"):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(die_on_the_graph)
cli.main(sys.argv[1:])
"""
    assert subprocess.run([sys.executable, "-c", script, *RUN], capture_output=True).returncode == -signal.SIGKILL
    assert served_versions() == []
    summary, _ = finish(start(*RUN))
    assert (summary["steps"]["Trainer"]["cached"], served_versions()) == (True, ["1"])


def test_a_push_whose_run_is_killed_as_the_version_appears_is_announced_by_the_next_run(pushed):
    shutil.copytree(pushed.workdir, "work", ignore=shutil.ignore_patterns("serving", "provenance", "runs"))
    script = """
import os, signal, sys
from tfmill import cli
def die_on_the_new_version(event, arguments):
    if event == "open" and "serving/1/" in str(arguments[0]):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(die_on_the_new_version)
cli.main(sys.argv[1:])
"""
    with listening() as hook:
        arguments = ("run", pushed.data, "--workdir", "work", *FAST_FLAGS, *hook.flags)
        assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == -signal.SIGKILL
        assert (served_versions(), hook.calls) == (["1"], [])
        later = [tfmill.run(pushed.data, workdir="work", settings=FAST | hook.settings) for _ in "12"]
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
sys.addaudithook(lambda event, about: event == "import" and about[0] == "tfx" and os.kill(os.getpid(), signal.SIGTERM))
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


def test_when_writes_fail_the_message_says_so_and_the_run_carries_on_later():
    class_folders("data")

    def limit():  # a real write error, which needs no privileges to arrange
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    _, err = finish(start(*RUN, preexec_fn=limit), status=1)
    assert "The disk is full" in err
    assert served_versions() == []
    assert finish(start(*RUN))[0]["status"] == "pushed"


def test_a_second_run_says_who_holds_the_folder_and_waits():
    class_folders("data")
    first = start("run", "data", "--workdir", "work", *FAST_FLAGS)
    wait_for(Path("work/logs").exists, first)
    second, err = finish(start("run", "data", "--workdir", "work", *FAST_FLAGS))
    assert f"held by process {first.pid}" in err
    assert (finish(first)[0]["status"], second["status"], served_versions()) == ("pushed", "unchanged", ["1"])


def test_data_that_changes_while_it_is_read_is_not_cached_as_either_state():
    class_folders("data", counts=[("train", 1500), ("test", 10)])
    process = start("convert", "data", "--out", "out")
    wait_for(Path("out/.converting/train").exists, process)
    put("data/train/bars/late.png", b"")
    assert "changed while it was being read" in finish(process, status=1)[1]
