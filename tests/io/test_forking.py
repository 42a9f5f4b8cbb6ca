"""Functions in a forked process. Each test is a script, since pytest's own process has threads."""

import signal
import subprocess
import sys
from pathlib import Path

from tests.processes import call, wait_for

PRELUDE = """
import os, pathlib, signal, time
from tfmill.base import InputError, TfmillError, events, questions
from tfmill.io import forking, temp_folders

class Printer(events.Listener):
    def say(self, message):
        print(message)

def outcome(function):
    with events.listening(Printer()), forking.calling(function, "testing") as call:
        try:
            return call.result()
        except Exception as error:
            return error

def wait_for_ever():
    try:
        pathlib.Path("started").touch()
        time.sleep(60)
    finally:
        pathlib.Path("cleaned up").touch()
"""


def printed(script):
    return call(sys.executable, "-c", PRELUDE + script).splitlines()


def test_events_and_the_result_arrive_in_order_and_each_process_removes_its_own_temporary_files():
    script = """
def work():
    events.listener().say("first")
    return temp_folders.until_exit()
ours = temp_folders.until_exit()
theirs = outcome(work)
print(ours.exists(), theirs.exists())
"""
    assert printed(script) == ["first", "True False"]


def test_an_error_keeps_its_message_its_exit_status_and_where_it_arose():
    script = """
class Unpicklable(InputError):
    def __init__(self, name, reason):
        super().__init__(f"{name}: {reason}")
for error in (questions.Ambiguous("Which?"), Unpicklable("a.png", "empty"), FileNotFoundError(2, "Gone", "b")):
    def fail():
        raise error
    arrived = outcome(fail)
    print(type(arrived).__name__, arrived, "in fail" in str(arrived.__cause__))
print(outcome(lambda: os.kill(os.getpid(), signal.SIGKILL)))
"""
    assert printed(script) == [
        "Ambiguous Which? True",
        "InputError a.png: empty True",
        "FileNotFoundError [Errno 2] Gone: 'b' True",
        "The process that was testing was ended by signal 9. It may have run out of memory.",
    ]


def test_ctrl_c_lets_the_child_clean_up_before_the_parent_goes_on():
    script = """
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    outcome(wait_for_ever)
except KeyboardInterrupt:
    print(os.path.exists("cleaned up"))
"""
    process = subprocess.Popen([sys.executable, "-c", PRELUDE + script], stdout=subprocess.PIPE, text=True)
    wait_for(Path("started").exists, process)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=30)[0] == "True\n"


def test_the_child_ends_with_a_parent_that_is_killed():
    process = subprocess.Popen([sys.executable, "-c", PRELUDE + "outcome(wait_for_ever)"], stdout=subprocess.PIPE)
    wait_for(Path("started").exists, process)
    process.kill()
    process.communicate(timeout=30)  # the child holds stdout open for as long as it lives
    assert not Path("cleaned up").exists()


def test_a_process_with_another_thread_is_told_not_to_fork():
    script = """
import threading
print(forking.has_one_thread())
threading.Thread(target=time.sleep, args=[60], daemon=True).start()
print(forking.has_one_thread())
"""
    assert printed(script) == ["True", "False"]
