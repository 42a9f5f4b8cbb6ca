"""Scores as text, with no more digits than their examples allow."""

import math
from collections.abc import Sequence

Z = 1.96  # of a 95% interval


def wilson(share: float, trials: float) -> tuple[float, float]:
    """Wilson's interval, which unlike a bootstrap's does not shrink to nothing at 0 and at 1."""
    middle, scale = share + Z**2 / (2 * trials), 1 + Z**2 / trials
    reach = Z * math.sqrt(share * (1 - share) / trials + (Z / (2 * trials)) ** 2)
    return max(0.0, min(share, (middle - reach) / scale)), min(1.0, max(share, (middle + reach) / scale))


def decimals(value: float, interval: Sequence[float] | None) -> int:
    """Up to the first digit of the interval's half width. A figure of 1 or less keeps its whole percent."""
    needed = 1 - math.floor(math.log10(abs(value))) if 0 < abs(value) < 0.001 else 0  # for an error in a large unit
    if not interval or interval[1] <= interval[0]:
        return max(2, needed)
    return needed or min(4, max(2 if abs(value) <= 1 else 0, -math.floor(math.log10((interval[1] - interval[0]) / 2))))


def rounded(value: float, interval: Sequence[float] | None) -> str:
    return f"{value:.{decimals(value, interval)}f}"


def share(value: float, examples: int) -> str:
    return rounded(value, wilson(value, examples) if 0 <= value <= 1 and examples else None)


def with_interval(value: float, interval: Sequence[float] | None) -> str:
    """The interval is rounded outwards."""
    if not interval:
        return rounded(value, interval)
    scale = 10 ** (places := decimals(value, interval))
    low, high = math.floor(interval[0] * scale + 1e-9) / scale, math.ceil(interval[1] * scale - 1e-9) / scale
    return f"{value:.{places}f} ({low:.{places}f} to {high:.{places}f})"


def apart(value: float, other: float, places: int) -> int:
    """So many decimals, or as many more as it takes to show that the two differ."""
    return next((more for more in range(places, 13) if f"{value:.{more}f}" != f"{other:.{more}f}"), places)


def significant(value: float, digits: int) -> str:
    """A quantity in any unit: 1,470 and not 1.47e+03."""
    short = f"{value:.{digits}g}"
    return f"{float(short):,.0f}" if 1 <= abs(value) < 1e15 and "e" in short else short
