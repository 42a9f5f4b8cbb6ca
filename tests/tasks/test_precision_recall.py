"""Precision-recall curves."""

import numpy as np
import pytest
from sklearn import metrics

from tfmill.tasks import precision_recall


@pytest.mark.parametrize(("count", "decimals"), [(1, 6), (200, 6), (200, 1)])
def test_curves_and_average_precision_equal_scikit_learns_with_ties_too(count, decimals):
    generator = np.random.default_rng(0)
    scores = generator.random(count).round(decimals).astype(np.float32)
    is_positive = generator.random(count) < scores
    is_positive[0] = True
    precision, recall, _ = metrics.precision_recall_curve(is_positive, scores)
    np.testing.assert_allclose(precision_recall.curve(is_positive, scores), [precision[::-1], recall[::-1]])
    expected = metrics.average_precision_score(is_positive, scores)
    assert precision_recall.average_precision(is_positive, scores) == pytest.approx(expected)
