"""Retraining schedules, kept by the platforms' own schedulers.

Each scheduler's module has `apply(recipe, schedule)`. It sets the recipe's schedule, or removes it if given None, and
returns whether there was one before.
"""

import importlib
from typing import TypedDict

from tfmill.config.recipe import Recipe
from tfmill.pipelines.schedulers.cron import CronSchedule as CronSchedule


class ScheduleChange(TypedDict):
    """What `tfmill schedule --json` prints."""

    scheduler: str
    name: str
    action: str
    cron: str | None
    time_zone: str | None


def apply(recipe: Recipe, schedule: CronSchedule | None) -> ScheduleChange:
    """Creates, updates or removes the recipe's schedule.

    Args:
        recipe: What to run. Its `cloud.runner` names the scheduler; without one, it is this machine's cron.
        schedule: When to run, or None to remove the schedule.
    """
    scheduler = recipe.cloud.runner or "local"
    existed = importlib.import_module(f"{__name__}.{scheduler}").apply(recipe, schedule)
    if schedule is None:
        action = "removed" if existed else "absent"
        return ScheduleChange(scheduler=scheduler, name=recipe.name, action=action, cron=None, time_zone=None)
    action = "updated" if existed else "created"
    return ScheduleChange(
        scheduler=scheduler, name=recipe.name, action=action, cron=schedule.cron, time_zone=schedule.zone
    )
