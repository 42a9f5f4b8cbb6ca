"""A Kubeflow recurring run."""

from tfmill.base import InputError
from tfmill.config.recipe import Recipe
from tfmill.pipelines.runners import kubeflow, managed
from tfmill.pipelines.schedulers import When


def apply(recipe: Recipe, when: When | None) -> bool:
    if when and when.zone not in (None, recipe.cloud.time_zone):
        raise InputError(
            f"Kubeflow reads all schedules in its controller's time zone, taken to be {recipe.cloud.time_zone}. Give "
            f"the time in that zone; or, if its CRON_SCHEDULE_TIMEZONE is {when.zone}, say so in cloud.time_zone."
        )
    ready = managed.prepared(recipe) if when else recipe
    with kubeflow.connected(recipe) as (client, experiment):
        old, token = [], ""
        while True:
            page = client.list_recurring_runs(token, 100, experiment_id=experiment)
            old += [run.recurring_run_id for run in page.recurring_runs or [] if run.display_name == recipe.name]
            if not (token := page.next_page_token):
                break
        if when:  # a recurring run cannot be edited; the new one comes first, so that a failure leaves the old one
            with kubeflow.package(ready) as arguments:  # its cron expressions start with the second
                timing = {"cron_expression": f"0 {when.cron}", "max_concurrency": 1, "no_catchup": True}
                client.create_recurring_run(experiment, **timing, **arguments)
        for run in old:
            client.delete_recurring_run(run)
    return bool(old)
