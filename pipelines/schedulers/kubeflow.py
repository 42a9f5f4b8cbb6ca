"""A Kubeflow recurring run."""

from typing import Any

from tfmill.base import InputError
from tfmill.config.recipe import Recipe
from tfmill.pipelines.runners import kubeflow, managed
from tfmill.pipelines.schedulers.cron import CronSchedule


def apply(recipe: Recipe, schedule: CronSchedule | None) -> bool:
    """Sets or removes the recipe's recurring run, and returns whether it had one."""
    if schedule and schedule.zone not in (None, recipe.cloud.time_zone):
        raise InputError(
            f"Kubeflow reads all schedules in its controller's time zone, taken to be {recipe.cloud.time_zone}. Give "
            f"the time in that zone; or, if its CRON_SCHEDULE_TIMEZONE is {schedule.zone}, say so in cloud.time_zone."
        )
    if schedule:
        recipe = managed.prepared(recipe)
    with kubeflow.connected(recipe) as (client, experiment):
        old_ids = _recurring_run_ids(client, experiment, recipe.name)
        # A recurring run cannot be edited. The new one comes first, so that a failure leaves the old one.
        if schedule:
            with kubeflow.run_arguments(recipe) as arguments:
                client.create_recurring_run(
                    experiment,
                    cron_expression=f"0 {schedule.cron}",  # Kubeflow's start with the second
                    max_concurrency=1,
                    no_catchup=True,
                    **arguments,
                )
        for old_id in old_ids:
            client.delete_recurring_run(old_id)
    return bool(old_ids)


def _recurring_run_ids(client: Any, experiment: str, name: str) -> list[str]:
    ids = []
    page_token = ""
    while True:
        page = client.list_recurring_runs(page_token, page_size=100, experiment_id=experiment)
        ids += [run.recurring_run_id for run in page.recurring_runs or [] if run.display_name == name]
        page_token = page.next_page_token
        if not page_token:
            return ids
