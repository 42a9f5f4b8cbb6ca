"""The deadline of a call in another thread."""

import time
from concurrent import futures

import pytest

from tfmill.base import threads


def fail():
    raise OSError("timed out")


def test_a_call_that_ends_in_time_gives_its_result_or_its_error():
    assert threads.call_with_deadline(60, lambda: 7) == 7
    with pytest.raises(OSError, match="timed out"):
        threads.call_with_deadline(60, fail)


@pytest.mark.parametrize("ending", [fail, lambda: "ReadTimeout"])
def test_a_call_that_ends_late_is_a_timeout_even_if_the_caller_wakes_later_still(ending, monkeypatch):
    monkeypatch.setattr(threads, "wait", lambda outcomes, seconds: futures.wait(outcomes, seconds + 0.3))

    def time_out_as_a_socket_does():
        time.sleep(0.01)
        return ending()

    with pytest.raises(TimeoutError, match="no answer"):
        threads.call_with_deadline(0.01, time_out_as_a_socket_does)
