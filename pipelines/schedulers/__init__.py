"""Schedules, kept by the platforms' own schedulers. Each module has `apply(recipe, when)`; None removes it."""

import datetime
import importlib
import re
import zoneinfo
from dataclasses import dataclass
from typing import TypedDict, cast

from cronsim import cronsim

from tfmill.base import InputError, nearest
from tfmill.config.recipe import Recipe

_RANGES = "minute 0-59, hour 0-23, day 1-31, month 1-12 and weekday 0-7, and ranges run upward"
_SHORT = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_NAMES = dict(zip(cronsim.SYMBOLIC_MONTHS + cronsim.SYMBOLIC_DAYS, [*range(1, 13), *range(7)], strict=True))


@dataclass(frozen=True)
class When:
    cron: str
    zone: str | None  # None is the scheduler's own

    @classmethod
    def parse(cls, cron: str, zone: str | None) -> "When":
        """Gives the five-field syntax that all four schedulers share: numbers alone, and Sunday as 0."""
        spelt = _SHORT.get(cron.strip(), cron).upper().replace("-SUN", "-7").replace("SUN-7", "SUN-SUN")
        fields = re.sub("[A-Z]+", lambda name: str(_NAMES.get(name[0], "?")), spelt).split()
        if len(fields) != 5:
            raise InputError(f"A cron expression has five fields, as in '0 3 * * *', and {cron!r} has {len(fields)}.")
        if zone is not None and zone not in (known := zoneinfo.available_timezones() | {"UTC"}):
            raise InputError(f"Unknown time zone {zone}.{nearest(zone, known)}")
        try:  # with January added, as cronsim refuses 30 February, which people use to park a schedule
            weekdays = cronsim.CronSim("{} {} {} {},1 {}".format(*spelt.split()), datetime.datetime.now()).weekdays
        except cronsim.CronSimError as error:
            raise InputError(f"{error} in the cron expression {cron!r}. Its fields are {_RANGES}.") from None
        if re.search(r"[#?]|\b(?<!-)\d+/", " ".join(fields)):
            advice = "Do without L and #, and put * or a range before /."
            raise InputError(f"Not every scheduler can read {cron!r}. {advice}")
        if "7" in fields[4] and fields[4][0] != "*":
            fields[4] = ",".join(map(str, sorted({cast(int, day) % 7 for day in weekdays})))
        return cls(" ".join(fields), zone)


class Scheduled(TypedDict):
    scheduler: str
    name: str
    action: str
    cron: str | None
    time_zone: str | None


def apply(recipe: Recipe, when: When | None) -> Scheduled:
    name = recipe.cloud.runner or "local"
    replaced = importlib.import_module(f"{__name__}.{name}").apply(recipe, when)
    action = ("updated" if replaced else "created") if when else ("removed" if replaced else "absent")
    cron, zone = (when.cron, when.zone) if when else (None, None)
    return Scheduled(scheduler=name, name=recipe.name, action=action, cron=cron, time_zone=zone)
