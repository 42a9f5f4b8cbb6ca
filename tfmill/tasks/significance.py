"""Significance tests for the gate. They are seeded, so that a verdict repeats."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from tfmill.store.results import Check
from tfmill.tasks.metrics import Defect

ALPHA = 0.01  # the p-value up to which a model counts as better than a baseline
FAMILY_WISE_ALPHA = 0.05  # over all classes, for a test that is made of each (Bonferroni)
_RESAMPLES = 999
_NEXT_TO_NOTHING = 0.05  # of a class's recall or IoU
_USEFUL = 1 / 3
_LEARN_MORE = "Add data, hold out more of it, or try train.preset=best or another model"

Resample = Callable[[np.random.Generator], float]


def resampled(statistic: Resample) -> np.ndarray:
    """A statistic's values on random permutations or bootstrap resamples, which it draws itself."""
    random = np.random.default_rng(0)
    return np.array([statistic(random) for _ in range(_RESAMPLES)])


def permutation_p_value(observed: float, permuted: Resample) -> float:
    """The one-sided permutation test: how often a statistic is as high when the data is permuted."""
    as_high = int(np.count_nonzero(resampled(permuted) >= observed - 1e-9))
    return (1 + as_high) / (1 + _RESAMPLES)


def paired_p_value(gains: np.ndarray) -> float:
    """The permutation test of per-example gains over a baseline, which flips their signs."""
    return permutation_p_value(gains.sum(), lambda random: (gains * random.choice([-1, 1], len(gains))).sum())


def fisher_p_value(table: np.ndarray) -> float:
    """Fisher's exact test of a 2x2 table of counts: how often the first count is as high by chance."""
    from scipy import special  # scipy.stats has the test, and takes a fifth of a second longer to import

    first_row, second_row = table.sum(axis=1)
    first_column = table[:, 0].sum()
    counts = np.arange(max(0, first_column - second_row), min(first_row, first_column) + 1)
    cells = [counts, first_row - counts, first_column - counts, second_row - first_column + counts]
    probabilities = special.softmax(-special.gammaln(np.array(cells) + 1).sum(axis=0))  # hypergeometric
    return float(probabilities[counts >= table[0, 0]].sum())


def is_significant_gain(gains: np.ndarray) -> bool:
    return paired_p_value(gains) <= ALPHA


def hardest_baseline(
    gains: Mapping[str, np.ndarray], is_beaten: Callable[[np.ndarray], bool] = is_significant_gain
) -> tuple[str, bool]:
    """Holds a model against several baselines, given its per-example gains over each by title.

    Returns:
        The title of the strongest baseline that it does not beat, or else of the strongest; and whether it beats all.
    """
    strongest_first = sorted(gains, key=lambda title: gains[title].mean())
    unbeaten = [title for title in strongest_first if not is_beaten(gains[title])]
    return (unbeaten or strongest_first)[0], not unbeaten


def baseline_check(passed: bool, score: str, baseline: str, evidence: str = "", advice: str = _LEARN_MORE) -> Check:
    """What `Metrics.beats_baseline` returns.

    Args:
        passed: Whether the model is significantly better.
        score: The model's, such as "mae 2.1".
        baseline: The baseline with its score, such as "the median's 8.4".
        evidence: On how much it was judged, such as " on 40 examples". It is shown if the check fails.
        advice: What to do then.
    """
    if passed:
        return Check("trivial", True, f"{score} beats {baseline}")
    return Check("trivial", False, f"{score} does not beat {baseline} at p < {ALPHA}{evidence}. {advice}")


def never_found(names: Sequence[str], scores: np.ndarray, examples: np.ndarray, kind: str) -> Iterator[Defect]:
    """The classes that score next to nothing, on so many examples that a binomial test rules out one in three."""
    from scipy import special

    p_values = special.bdtr(np.floor(scores * examples + 1e-9), examples, _USEFUL)
    is_significant = p_values <= FAMILY_WISE_ALPHA / max(1, int(np.count_nonzero(examples)))
    for class_id in np.flatnonzero((scores < _NEXT_TO_NOTHING) & is_significant).tolist():
        name = names[class_id]
        text = f"it never finds class {name} ({kind} {scores[class_id]:.2f} on {examples[class_id]:,} examples)"
        yield Defect(text, f"gate.min.{kind}.{name}=0", name)
