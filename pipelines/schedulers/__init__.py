"""Schedules, kept by the platforms' own schedulers. Each module has `apply(recipe, when)`; None removes it."""

import importlib
import re
import zoneinfo
from dataclasses import dataclass
from typing import Any

from tfmill.core.base.errors import InputError, nearest
from tfmill.core.recipe.recipe import Recipe

SCHEDULERS = ("local", "vertex", "kubeflow", "kubernetes")
_SHORT = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_FIELDS = (("minute", 0, 59), ("hour", 0, 23), ("day", 1, 31), ("month", 1, 12), ("weekday", 0, 6))
_WORDS = {"month": "jan feb mar apr may jun jul aug sep oct nov dec", "weekday": "sun mon tue wed thu fri sat"}


@dataclass(frozen=True)
class When:
    cron: str
    zone: str | None  # None is the scheduler's own

    @classmethod
    def parse(cls, cron: str, zone: str | None) -> "When":
        """Takes the five-field syntax that all four schedulers share."""
        fields = _SHORT.get(cron.strip(), cron).lower().split()
        if len(fields) != len(_FIELDS):
            raise InputError(f"A cron expression has five fields, as in '0 3 * * *', and {cron!r} has {len(fields)}.")
        if zone is not None and zone not in (known := zoneinfo.available_timezones() | {"UTC"}):
            raise InputError(f"Unknown time zone {zone}.{nearest(zone, known)}")
        return cls(" ".join(_numeric(field, *spec) for field, spec in zip(fields, _FIELDS, strict=True)), zone)


def _numeric(field: str, name: str, low: int, high: int) -> str:
    numeric = "0" if (name, field) == ("weekday", "7") else field
    for number, word in enumerate(_WORDS.get(name, "").split(), low):
        numeric = numeric.replace(word, str(number))
    for part in numeric.split(","):
        match = re.fullmatch(r"([0-9]+)|(?:\*|([0-9]+)-([0-9]+))(?:/[1-9][0-9]?)?", part)
        numbers = [int(group) for group in match.groups() if group] if match else [-1]
        if numbers != sorted(numbers) or not all(low <= number <= high for number in numbers):
            raise InputError(
                f"In the cron expression, the {name} {field!r} must be *, or numbers from {low} to {high}."
            )
    return numeric


def apply(recipe: Recipe, when: When | None) -> dict[str, Any]:
    name = recipe.cloud.runner or "local"
    replaced = importlib.import_module(f"{__name__}.{name}").apply(recipe, when)
    action = ("updated" if replaced else "created") if when else ("removed" if replaced else "absent")
    return {
        "scheduler": name,
        "name": recipe.name,
        "action": action,
        "cron": when and when.cron,
        "time_zone": when and when.zone,
    }
