"""Confidence intervals and resampling tests for metrics.

Copies, near-duplicates and the examples of one patient or speaker are not independent. They form a group, and the
bootstrap resamples whole groups (a cluster bootstrap). All resampling is seeded, so results can be reproduced.
"""

from collections.abc import Callable, Iterator

import numpy as np

from tfmill.base import number_format
from tfmill.store.scores import Measured
from tfmill.tasks.metrics import AnyMetrics, Columns, Metric, rows

_BOOTSTRAP_RESAMPLES = 200
_COMPARISON_SAMPLES = 100
_FAR_WORSE_TOLERANCES = 10  # how many of a metric's tolerances make a score far worse


def measure_with_intervals(metrics: dict[str, Metric], columns: Columns, groups: np.ndarray) -> Measured:
    """Computes each metric, with its 95% confidence interval where there are enough examples for one.

    Args:
        metrics: The metrics by name.
        columns: The per-example scores.
        groups: A value for each example, which related examples share.
    """
    if not len(groups):
        return Measured(metrics={}, intervals={}, scored_examples=0)
    ids = group_ids(groups)
    values = {name: metric.measure(columns) for name, metric in metrics.items()}
    intervals = {}
    for name, metric in metrics.items():
        interval = _confidence_interval(metric, columns, ids, values[name])
        if interval:
            intervals[name] = interval
    return Measured(metrics=values, intervals=intervals, scored_examples=len(groups))


def measure_task(metrics: AnyMetrics, columns: Columns, groups: np.ndarray) -> Measured:
    """The same for all of a task's metrics. The intervals of its figures by class are added, if it has them."""
    measured = measure_with_intervals(metrics.definitions(), columns, groups)
    support = metrics.support(columns) if len(groups) > 1 else {}
    if not support:
        return measured
    ids = group_ids(groups)
    resampled = [metrics.per_class(rows(columns, resample)) for resample in _resamples(ids)]
    intervals = dict(measured.intervals)
    per_class = metrics.per_class(columns)
    for name, value in per_class.items():
        estimates = [figures[name] for figures in resampled if name in figures]  # a resample may lack the class
        intervals[name] = _t_interval(value, _spread(estimates, ids), ids, (0, 1))
    for name, value in (measured.metrics | per_class).items():  # a bootstrap finds no spread where all goes right
        low, high = number_format.wilson_interval(value, max(1, support[name]))
        intervals[name] = [min(low, intervals[name][0]), max(high, intervals[name][1])]
    return measured.replace(intervals=intervals)


def group_ids(groups: np.ndarray) -> np.ndarray:
    """Numbers the groups from 0, and returns each example's number."""
    return np.unique(groups, return_inverse=True)[1]


def first_of_each(values: np.ndarray) -> np.ndarray:
    """Returns the row at which each distinct value first occurs."""
    return np.unique(values, return_index=True)[1]


def example_count(columns: Columns) -> int:
    """Returns how many examples the scores are of."""
    return len(next(iter(columns.values())))


def standard_error(statistic: Callable[[np.ndarray], float], ids: np.ndarray) -> float:
    """Estimates a statistic's standard error by the cluster bootstrap.

    Args:
        statistic: Computes the statistic from the row numbers of a resample.
        ids: Each example's group, from `group_ids`. If there is only one group, single examples are resampled.
    """
    return _spread(list(map(statistic, _resamples(ids))), ids)


def _resamples(ids: np.ndarray) -> Iterator[np.ndarray]:
    all_rows = np.arange(len(ids))
    if not ids.max():
        ids = all_rows
    group_count = ids.max() + 1
    random = np.random.default_rng(0)
    for _ in range(_BOOTSTRAP_RESAMPLES):
        times_drawn = np.bincount(random.integers(0, group_count, group_count), minlength=group_count)
        yield np.repeat(all_rows, times_drawn[ids])


def _spread(estimates: list[float], ids: np.ndarray) -> float:
    group_count = ids.max() + 1 if ids.max() else len(ids)
    bessel_correction = np.sqrt(group_count / max(1, group_count - 1))
    return float(np.std(estimates) * bessel_correction)


def is_far_worse(metric: Metric, subset: Columns, others: Columns) -> bool:
    """Whether a subset scores much worse than every one of many random samples of the others, of the same size."""
    sample_size = example_count(subset)
    other_count = example_count(others)
    random = np.random.default_rng(0)
    samples = (rows(others, random.integers(0, other_count, sample_size)) for _ in range(_COMPARISON_SAMPLES))
    worst_sample = min(metric.sign * metric.measure(sample) for sample in samples)
    return metric.sign * metric.measure(subset) < worst_sample - _FAR_WORSE_TOLERANCES * metric.tolerance


def _confidence_interval(metric: Metric, columns: Columns, ids: np.ndarray, value: float) -> list[float] | None:
    """Wilson's interval for a fraction, and else Student's t interval with the bootstrap's standard error."""
    if metric.trials and 0 <= value <= 1:
        trials = _effective_trials(metric, metric.trials, columns, ids, value)
        return list(number_format.wilson_interval(value, trials))
    if len(ids) < 2:
        return None
    return _t_interval(value, _metric_standard_error(metric, columns, ids), ids, metric.range)


def _t_interval(value: float, error: float, ids: np.ndarray, bounds: tuple[float, float]) -> list[float]:
    from scipy import special

    degrees_of_freedom = ids.max() or len(ids) - 1
    half_width = float(special.stdtrit(degrees_of_freedom, 0.975)) * error
    lowest, highest = bounds
    return [max(value - half_width, lowest), min(value + half_width, highest)]


def _effective_trials(
    metric: Metric, count_trials: Callable[[Columns], float], columns: Columns, ids: np.ndarray, fraction: float
) -> float:
    """The effective sample size: related examples count at worst once for a group, and else as their variance shows."""
    group_count = ids.max() + 1
    if_independent = count_trials(columns)
    one_per_group = min(group_count, count_trials(rows(columns, first_of_each(ids))))
    if one_per_group < 0.95 * if_independent and group_count > 1:
        error = _metric_standard_error(metric, columns, ids)
        if error:
            by_variance = fraction * (1 - fraction) / error**2  # a fraction of n trials has the variance p(1 - p) / n
            return float(min(if_independent, max(one_per_group, by_variance)))
    return float(one_per_group)


def _metric_standard_error(metric: Metric, columns: Columns, ids: np.ndarray) -> float:
    return standard_error(lambda resample: metric.measure(rows(columns, resample)), ids)
