"""Checks for single settings. Each returns the value to use, or raises ValueError with what it expected."""

import datetime
import math
import re
from collections.abc import Callable
from typing import Any

from tfmill.core.base import limits, user_code

Check = Callable[[Any], Any]


def text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | datetime.date) or not str(value).strip():
        raise ValueError("text")
    return str(value)


def texts(value: Any) -> tuple[str, ...]:
    """A list, or one text with commas, which is easier to type after --set."""
    if value is False or value in ("none", ""):
        return ()
    try:
        return tuple(text(one).strip() for one in (value.split(",") if isinstance(value, str) else value))
    except (TypeError, ValueError):
        raise ValueError("a list of names") from None


def or_function(check: Check) -> Check:
    def either(value: Any) -> Any:
        try:
            return value if user_code.is_reference(value) else check(value)
        except ValueError as error:
            raise ValueError(f"{error}, or file.py:function") from None

    return either


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def whole(low: int, high: int = 2**31 - 1) -> Check:
    def check(value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
            raise ValueError(f"a whole number from {low} to {high:,}")
        return value

    return check


def number(low: float = -math.inf, high: float = math.inf) -> Check:
    def check(value: Any) -> float:
        is_number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
        if not is_number or not low <= value <= high:
            span = f" from {low:g}" * math.isfinite(low) + f" to {high:g}" * math.isfinite(high)
            raise ValueError(f"a number{span}")
        return float(value)

    return check


def one_of(*options: Any) -> Check:
    def check(value: Any) -> Any:
        for option in options:
            if str(value).strip().lower() == str(option):
                return option
        raise ValueError("one of " + ", ".join(map(str, options)))

    return check


def some_of(*options: str) -> Check:
    def check(value: Any) -> tuple[str, ...]:
        try:
            return tuple(dict.fromkeys(map(one_of(*options), texts(value))))
        except ValueError:
            raise ValueError("a list of " + ", ".join(options)) from None

    return check


def beam_runner(value: Any) -> Any:
    name = str(value).lower().removesuffix("runner")
    if name == "dask":
        raise ValueError("another runner, since Beam's DaskRunner reports success and loses records")
    return one_of("local", "flink", "spark", "dataflow", "portable")("local" if name == "direct" else name)


def beam_option(value: Any) -> Any:
    if not all(isinstance(one, str | int | float) for one in (value if isinstance(value, list) else [value])):
        raise ValueError("text, a number, true or false, or a list of those")
    return value


def pattern(expression: str, expected: str) -> Check:
    def check(value: Any) -> str:
        if not isinstance(value, str) or not re.fullmatch(expression, value):
            raise ValueError(expected)
        return value

    return check


def image_size(value: Any) -> tuple[int, int]:
    sides = value if isinstance(value, list | tuple) else [value, value]
    try:
        height, width = map(whole(1, limits.IMAGE_SIZE), sides)
    except ValueError:
        raise ValueError(f"one side, or [height, width], from 1 to {limits.IMAGE_SIZE} pixels") from None
    return height, width


def shape(value: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(whole(1), value))
    except (TypeError, ValueError):
        sizes = ()
    if len(sizes) not in (2, 3):
        raise ValueError("[height, width] or [height, width, channels]")
    return sizes
