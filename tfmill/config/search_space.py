"""A hyperparameter search space: the values that `train` keys may take, and how chosen values are stored."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tfmill.base import InputError, did_you_mean
from tfmill.config import user_code
from tfmill.config.settings import Train, Tune

Scalar = str | bool | int | float  # all that KerasTuner's format holds
_RULES = {field.name: field.metadata["rule"] for field in dataclasses.fields(Train)}


@dataclass(frozen=True)
class Range:
    """The numbers from `min` to `max`, both included.

    Attributes:
        log: Whether they are sampled on a logarithmic scale.
        is_integer: Whether only whole numbers are sampled.
    """

    min: float
    max: float
    log: bool = True
    is_integer: bool = False


Dimension = Range | list[Any]
Space = dict[str, Dimension]  # by `train` key, without the section's name


def parse(tune: Tune) -> Space:
    """Returns the search space that a recipe's `tune.space` describes.

    Raises:
        InputError: If a range is malformed, or `train` would refuse one of the keys or values.
    """
    entries_by_key: dict[str, dict[str, Any]] = {}  # "min", "max" and "log" for a range, and "" for a list
    for dotted, value in tune.space.items():
        key, _, entry = dotted.removeprefix("train.").partition(".")
        entries_by_key.setdefault(key, {})[entry] = value
    return {
        key: _parse_list(key, entries[""]) if set(entries) == {""} else _parse_range(key, entries)
        for key, entries in entries_by_key.items()
    }


def _checked(key: str, value: object, message_start: str) -> Any:
    if key not in _RULES:
        hint = did_you_mean(key, _RULES) or f" The keys are: {', '.join(_RULES)}."
        raise InputError(f"{message_start} {key}, which is no train key.{hint}")
    rule = _RULES[key]
    try:
        return rule.apply(value)
    except ValueError:
        raise InputError(f"{message_start} {key} = {value!r}, and train.{key} must be {rule.expected}.") from None


def _parse_list(key: str, setting: object) -> list[Any]:
    values = setting if isinstance(setting, list) else [setting]
    options = [_checked(key, value, "tune.space has") for value in values]
    if not options or len(set(map(encode, options))) < len(options):
        raise InputError(
            f"tune.space.{key} needs values that differ; for functions, in their own or their file's name."
        )
    return options


def _parse_range(key: str, entries: Mapping[str, Any]) -> Range:
    has_right_entries = {"min", "max"} <= entries.keys() <= {"min", "max", "log"}
    if not has_right_entries or not isinstance(entries.get("log", True), bool):
        raise InputError(
            f"tune.space.{key} must be one list, or a range with min, max and perhaps log = true or false."
        )
    low = _checked(key, entries["min"], "tune.space has")
    high = _checked(key, entries["max"], "tune.space has")
    if not all(type(bound) in (int, float) for bound in (low, high)) or low >= high:
        raise InputError(f"The range of tune.space.{key} needs two numbers, with min below max.")
    spans_a_decade = 0 < 10 * low <= high
    is_logarithmic = entries.get("log", spans_a_decade)
    if is_logarithmic and low <= 0:
        raise InputError(f"The range of tune.space.{key} is logarithmic, so its min must be above 0.")
    return Range(low, high, is_logarithmic, is_integer=isinstance(low, int))


def encode(value: Any) -> Scalar:
    """Returns a `train` value as one scalar. A function loses its folder, which differs between a cluster's steps."""
    if isinstance(value, list | tuple):
        return ",".join(str(encode(entry)) for entry in value) or "none"
    return str(value).rpartition("/")[2] if user_code.is_reference(value) else value


def decode(hyperparameters: Mapping[str, object], tune: Tune) -> dict[str, Any]:
    """Undoes `encode` for each value, and checks those that the search space does not list.

    Returns:
        The values by `train` key, for `Recipe.with_train`.
    """
    space = parse(tune)
    values = {}
    for name, encoded in hyperparameters.items():
        key = name.removeprefix("train.")
        dimension = space.get(key)
        listed = {encode(option): option for option in dimension} if isinstance(dimension, list) else {}
        if isinstance(encoded, Scalar) and encoded in listed:
            values[key] = listed[encoded]
        else:
            values[key] = _checked(key, encoded, "The hyperparameters have")
    return values


def describe(hyperparameters: Mapping[str, Scalar]) -> str:
    """Returns the values as they would be typed after --set, as in "epochs=3, flip=true"."""
    assignments = [
        f"{key}={str(value).lower() if isinstance(value, bool) else value}" for key, value in hyperparameters.items()
    ]
    return ", ".join(assignments) or "the recipe as it is"


def contains(dimension: Dimension, value: Any) -> bool:
    """Whether the list or range includes the value."""
    if isinstance(dimension, list):
        return value in dimension
    try:
        return bool(dimension.min <= value <= dimension.max)
    except TypeError:  # None, or a function's name
        return False
