"""Cron expressions, in the syntax that all four schedulers read alike."""

import datetime
import re
import zoneinfo
from dataclasses import dataclass
from typing import Self, cast

from cronsim import cronsim

from tfmill.base import InputError, did_you_mean

_RANGES = "minute 0-59, hour 0-23, day 1-31, month 1-12 and weekday 0-7, and ranges run upward"
_ALIASES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_MONTHS = {name: number for number, name in enumerate(cronsim.SYMBOLIC_MONTHS, start=1)}
_WEEKDAYS = {name: number for number, name in enumerate(cronsim.SYMBOLIC_DAYS)}
# An unknown name (made a ?), the nth weekday (#), or a step that follows a single number, as in 15/10.
_NOT_PORTABLE = re.compile(r"[#?]|\b(?<!-)\d+/")


@dataclass(frozen=True)
class CronSchedule:
    """When a schedule starts a run.

    Attributes:
        cron: Five fields with numbers in place of names, and Sunday as 0.
        zone: An IANA time zone, or None for the scheduler's own.
    """

    cron: str
    zone: str | None

    @classmethod
    def parse(cls, cron: str, zone: str | None) -> Self:
        """Checks what the user typed, and normalizes it.

        Raises:
            InputError: If the time zone is unknown, or not every scheduler can read the expression.

        Example:
            CronSchedule.parse("30 4 * * MON-FRI", "Europe/Paris").cron == "30 4 * * 1-5"
        """
        expression = _ALIASES.get(cron.strip(), cron).upper()
        expression = expression.replace("-SUN", "-7").replace("SUN-7", "SUN-SUN")  # so that FRI-SUN runs upward
        fields = _names_to_numbers(expression).split()
        if len(fields) != 5:
            raise InputError(f"A cron expression has five fields, as in '0 3 * * *', and {cron!r} has {len(fields)}.")
        if zone is not None:
            _check_zone(zone)
        try:
            weekdays = _parse_weekdays(expression)
        except cronsim.CronSimError as error:
            raise InputError(f"{error} in the cron expression {cron!r}. Its fields are {_RANGES}.") from None
        if _NOT_PORTABLE.search(" ".join(fields)):
            advice = "Do without L and #, and put * or a range before /."
            raise InputError(f"Not every scheduler can read {cron!r}. {advice}")
        *other_fields, weekday_field = fields
        if "7" in weekday_field and not weekday_field.startswith("*"):
            weekday_field = ",".join(map(str, sorted({cast(int, day) % 7 for day in weekdays})))
        return cls(" ".join([*other_fields, weekday_field]), zone)


def _names_to_numbers(expression: str) -> str:
    numbers = _MONTHS | _WEEKDAYS
    return re.sub("[A-Z]+", lambda name: str(numbers.get(name[0], "?")), expression)


def _check_zone(zone: str) -> None:
    known_zones = zoneinfo.available_timezones() | {"UTC"}
    if zone not in known_zones:
        raise InputError(f"Unknown time zone {zone}.{did_you_mean(zone, known_zones)}")


def _parse_weekdays(expression: str) -> set[object]:
    """Has cronsim check all five fields, and returns the weekdays that they select."""
    minute, hour, day, month, weekday = expression.split()
    # With January added, as cronsim refuses 30 February, which people use to park a schedule.
    parsed = cronsim.CronSim(f"{minute} {hour} {day} {month},1 {weekday}", datetime.datetime.now())
    return set(parsed.weekdays)
