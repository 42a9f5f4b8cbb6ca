import numpy as np
import pytest
from scipy import stats

from tfmill.tasks import significance


def test_the_paired_permutation_test_agrees_with_scipys_exact_one():
    gains = np.random.default_rng(0).normal(0.4, 1, 12)
    exact = stats.permutation_test([gains], np.sum, permutation_type="samples", alternative="greater").pvalue
    assert significance.paired_p_value(gains) == pytest.approx(exact, abs=0.03)


def test_the_verdict_names_the_strongest_baseline_that_is_not_beaten():
    clear = np.ones(40)
    noisy = np.resize([9.0, -6.0], 40)
    assert significance.hardest_baseline({"weak": 5 * clear, "strong": clear}) == ("strong", True)
    assert significance.hardest_baseline({"strong": clear, "noisy": noisy}) == ("noisy", False)


@pytest.mark.parametrize("table", [[[30, 2], [9, 20]], [[5, 5], [6, 4]], [[7, 0], [3, 0]], [[9000, 40], [8000, 70]]])
def test_fishers_test_agrees_with_scipys(table):
    expected = stats.fisher_exact(table, "greater").pvalue
    assert significance.fisher_p_value(np.array(table)) == pytest.approx(expected)
