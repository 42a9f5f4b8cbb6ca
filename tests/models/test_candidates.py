"""Which candidates get a full training, and which of them wins."""

import pytest

from tfmill.models import candidates
from tfmill.models.candidates import Trial


@pytest.mark.parametrize(
    ("ceilings", "scores", "trained", "winner"),
    [
        ((0.91, 0.95), (0.9, 0.94), [1], 1),
        ((0.98, 0.88), (0.94, 0.87), [0], 0),
        ((0.98, 0.95), (0.92, 0.94), [0, 1], 1),
        ((0.95, 0.98), (0.94, 0.94), [1, 0], 0),
        ((0.98, 0.95), (0.92, None), [0, 1], 0),
    ],
    ids=["a clear rival", "a clear favourite", "a favourite that disappoints", "a tie", "no time left"],
)
def test_only_a_candidate_that_can_still_win_is_trained(ceilings, scores, trained, winner):
    asked = []

    def train(index):
        asked.append(index)
        return scores[index]

    assert candidates.train_the_best([Trial(0.5, 500, ceiling) for ceiling in ceilings], train) == winner
    assert asked == trained


@pytest.mark.parametrize(("score", "factor", "hoped"), [(0.5, 3, 0.75), (0.9, 1, 0.9), (1, 5, 1), (-2, 1, 0.01)])
def test_a_ceiling_stays_a_score(score, factor, hoped):
    assert candidates.with_fewer_errors(score, factor) == pytest.approx(hoped)
