"""A search space: the values that `train` keys may take, and how a choice of them is written down."""

import contextlib
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tfmill.base import InputError, nearest
from tfmill.config import user_code
from tfmill.config.settings import Train, Tune

Plain = str | bool | int | float  # all that KerasTuner's format holds
_RULES = {key.name: key.metadata["rule"] for key in dataclasses.fields(Train)}


@dataclass(frozen=True)
class Range:
    min: float
    max: float
    log: bool = True
    whole: bool = False


Space = dict[str, Range | list[Any]]


def of(tune: Tune) -> Space:
    """Refuses a key or a value that `train` would refuse."""
    given: dict[str, dict[str, Any]] = {}
    for dotted, value in tune.space.items():
        key, _, part = dotted.removeprefix("train.").partition(".")
        given.setdefault(key, {})[part] = value
    return {key: _options(key, parts[""]) if set(parts) == {""} else _range(key, parts) for key, parts in given.items()}


def checked(key: str, value: object, where: str) -> Any:
    if key not in _RULES:
        raise InputError(f"{where} {key}, which is no train key.{nearest(key, _RULES) or ' See docs/recipes.md.'}")
    try:
        return _RULES[key].apply(value)
    except ValueError:
        raise InputError(f"{where} {key} = {value!r}, and train.{key} must be {_RULES[key].expected}.") from None


def _options(key: str, given: object) -> list[Any]:
    options = [checked(key, one, "tune.space has") for one in (given if isinstance(given, list) else [given])]
    if not options or len(set(map(written, options))) < len(options):
        raise InputError(
            f"tune.space.{key} needs values that differ; for functions, in their own or their file's name."
        )
    return options


def _range(key: str, parts: Mapping[str, Any]) -> Range:
    if not {"min", "max"} <= parts.keys() <= {"min", "max", "log"} or not isinstance(parts.get("log", True), bool):
        raise InputError(
            f"tune.space.{key} must be one list, or a range with min, max and perhaps log = true or false."
        )
    low, high = (checked(key, parts[end], "tune.space has") for end in ("min", "max"))
    if not all(type(end) in (int, float) for end in (low, high)) or low >= high:
        raise InputError(f"The range of tune.space.{key} needs two numbers, with min below max.")
    if (log := parts.get("log", 0 < 10 * low <= high)) and low <= 0:
        raise InputError(f"The range of tune.space.{key} is logarithmic, so its min must be above 0.")
    return Range(low, high, log, whole=isinstance(low, int))


def written(value: Any) -> Plain:
    """One plain value. A function loses its folder, which differs between a cluster's steps."""
    if isinstance(value, list | tuple):
        return ",".join(str(written(one)) for one in value) or "none"
    return str(value).rpartition("/")[2] if user_code.is_reference(value) else value


def read(values: Mapping[str, object], tune: Tune) -> dict[str, Any]:
    """Undoes `written`, and checks values that come from elsewhere."""
    space, found = of(tune), {}
    for name, value in values.items():
        options = space.get(key := name.removeprefix("train."))
        known = {written(one): one for one in options} if isinstance(options, list) else {}
        found[key] = known[value] if value in list(known) else checked(key, value, "The hyperparameters have")
    return found


def shown(values: Mapping[str, Plain]) -> str:
    return (
        ", ".join(f"{key}={str(one).lower() if isinstance(one, bool) else one}" for key, one in values.items())
        or "the recipe as it is"
    )


def holds(dimension: Range | list[Any], value: Any) -> bool:
    if isinstance(dimension, list):
        return value in dimension
    with contextlib.suppress(TypeError):
        return bool(dimension.min <= value <= dimension.max)
    return False
