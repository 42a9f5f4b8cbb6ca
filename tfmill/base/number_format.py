"""Scores as text, with no more digits than their confidence intervals support."""

import math
from collections.abc import Sequence

Z_95 = 1.96  # the normal quantile of a two-sided 95% interval
_FLOAT_SLACK = 1e-9  # keeps a bound such as 0.29 from being rounded outwards for its floating-point error


def wilson_interval(fraction: float, trials: float) -> tuple[float, float]:
    """Returns the 95% Wilson score interval, which unlike a bootstrap's does not shrink to nothing at 0 and at 1."""
    center = fraction + Z_95**2 / (2 * trials)
    margin = Z_95 * math.sqrt(fraction * (1 - fraction) / trials + (Z_95 / (2 * trials)) ** 2)
    scale = 1 + Z_95**2 / trials
    low = min(fraction, (center - margin) / scale)
    high = max(fraction, (center + margin) / scale)
    return max(0.0, low), min(1.0, high)


def decimals(value: float, interval: Sequence[float] | None) -> int:
    """Returns how many decimals to show: up to the first digit of the interval's half width.

    A value of 1 or less keeps at least its whole percent.
    """
    if 0 < abs(value) < 0.001:  # such as an error in a large unit, which keeps two significant digits
        return 1 - math.floor(math.log10(abs(value)))
    if not interval or interval[1] <= interval[0]:
        return 2
    half_width = (interval[1] - interval[0]) / 2
    first_uncertain = -math.floor(math.log10(half_width))
    fewest = 2 if abs(value) <= 1 else 0
    return min(4, max(fewest, first_uncertain))


def score(value: float, interval: Sequence[float] | None) -> str:
    """Formats a score with the decimals that its interval supports."""
    return f"{value:.{decimals(value, interval)}f}"


def fraction(value: float, examples: int) -> str:
    """Formats a fraction of `examples`, such as an accuracy, with the decimals that so many examples support."""
    has_interval = 0 <= value <= 1 and examples
    return score(value, wilson_interval(value, examples) if has_interval else None)


def with_interval(value: float, interval: Sequence[float] | None) -> str:
    """Formats a score and its interval, as in "0.91 (0.88 to 0.94)". The interval is rounded outwards."""
    if not interval:
        return score(value, interval)
    places = decimals(value, interval)
    scale = 10**places
    low = math.floor(interval[0] * scale + _FLOAT_SLACK) / scale
    high = math.ceil(interval[1] * scale - _FLOAT_SLACK) / scale
    return f"{value:.{places}f} ({low:.{places}f} to {high:.{places}f})"


def decimals_to_distinguish(value: float, other: float, places: int) -> int:
    """Returns `places`, or as many more decimals as it takes to show that the two values differ."""
    for candidate in range(places, 13):
        if f"{value:.{candidate}f}" != f"{other:.{candidate}f}":
            return candidate
    return places


def significant(value: float, digits: int) -> str:
    """Formats a quantity in any unit to `digits` significant digits: 1,470 and not 1.47e+03."""
    short = f"{value:.{digits}g}"
    if "e" in short and 1 <= abs(value) < 1e15:
        return f"{float(short):,.0f}"
    return short
