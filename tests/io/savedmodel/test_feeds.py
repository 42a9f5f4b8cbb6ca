import numpy as np

from tfmill.base import Unreadable
from tfmill.io.savedmodel import feeds


def double(feed):
    if (feed["x"] < 0).any():
        raise Unreadable("negative")
    return {"y": 2 * feed["x"]}


def test_each_request_in_a_batch_gets_its_own_outputs_or_its_own_error():
    requests = [{"x": np.array(values)} for values in ([1, 2], [3], [-1], [4, 5, 6])]
    first, second, refused, last = feeds.run_batched(double, requests)
    assert [outputs["y"].tolist() for outputs in (first, second, last)] == [[2, 4], [6], [8, 10, 12]]
    assert isinstance(refused, Unreadable)
