import numpy as np
import pytest

from benchmarks.histories import History
from tests.making import CLASSES, shape


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_a_random_history_serves_no_far_worse_model_and_ends_with_a_push(seed, tmp_path):
    random = np.random.default_rng(seed)

    def draw(name, count):
        return np.stack([shape(name, random, noise=200) for _ in range(count)])

    history = History(tmp_path, seed, [*CLASSES, "ring"], draw)
    counts = history.play(6)
    assert (counts["far worse served"], counts["refused for ever"]) == (0, 0), history.log
    assert counts["faulty data refused"] and counts["sound data pushed"] > 1, history.log
