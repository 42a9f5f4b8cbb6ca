"""How far a score could be off: its 95% interval. A family of related examples is resampled as one."""

from collections.abc import Callable

import numpy as np

from tfmill.base import figures
from tfmill.store.results import Measured
from tfmill.tasks.metrics import Columns, Metric, rows

_RESAMPLES = 200


def measured(metrics: dict[str, Metric], columns: Columns, families: np.ndarray) -> Measured:
    """`families` has a value for each row, which related examples share."""
    if not len(families):
        return Measured(metrics={}, intervals={}, scored_examples=0)
    values, family = {name: metric.measure(columns) for name, metric in metrics.items()}, numbered(families)
    each = {name: _interval(metric, columns, family, values[name]) for name, metric in metrics.items()}
    intervals = {name: interval for name, interval in each.items() if interval}
    return Measured(metrics=values, intervals=intervals, scored_examples=len(family))


def numbered(families: np.ndarray) -> np.ndarray:
    return np.unique(families, return_inverse=True)[1]


def deviation(statistic: Callable[[np.ndarray], float], family: np.ndarray) -> float:
    """Of a statistic of the rows, by the bootstrap."""
    family = family if family.max() else np.arange(len(family))
    count, random, every = family.max() + 1, np.random.default_rng(0), np.arange(len(family))
    times = (np.bincount(random.integers(0, count, count), minlength=count) for _ in range(_RESAMPLES))
    spread = np.std([statistic(np.repeat(every, each[family])) for each in times])
    return float(spread * np.sqrt(count / max(1, count - 1)))


def _interval(metric: Metric, columns: Columns, family: np.ndarray, value: float) -> list[float] | None:
    from scipy import special

    def spread() -> float:
        return deviation(lambda chosen: metric.measure(rows(columns, chosen)), family)

    if metric.trials and 0 <= value <= 1:
        # Related examples are worth fewer trials: at worst one to a family, and else what their spread shows.
        most = metric.trials(columns)
        trials = min(family.max() + 1, metric.trials(rows(columns, np.unique(family, return_index=True)[1])))
        if trials < 0.95 * most and family.max() and (found := spread()):
            trials = min(most, max(trials, value * (1 - value) / found**2))
        return list(figures.wilson(value, float(trials)))
    if len(family) < 2:
        return None
    reach = float(special.stdtrit(family.max() or len(family) - 1, 0.975)) * spread()
    return [max(value - reach, metric.range[0]), min(value + reach, metric.range[1])]
