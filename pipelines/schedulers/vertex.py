"""A Vertex AI schedule."""

from tfmill.cloud import vertex_api
from tfmill.config.recipe import Recipe
from tfmill.pipelines.runners import environment, managed
from tfmill.pipelines.schedulers.cron import CronSchedule


def apply(recipe: Recipe, schedule: CronSchedule | None) -> bool:
    """Sets or removes the recipe's schedule, and returns whether it had one."""
    managed.check_name(recipe.name)
    parent = vertex_api.parent(recipe.cloud)
    name = environment.resource_name(recipe)
    if schedule:
        recipe = managed.prepared(recipe)
    with vertex_api.client("Schedule", recipe.cloud) as client:
        listed = client.list_schedules({"parent": parent, "filter": f'display_name="{name}"'})
        old_resources = [old.name for old in listed if old.display_name == name]
        if schedule:  # the new one first, so that a failure leaves the old one in force
            from tfmill.pipelines.runners import vertex  # and TFX, which a removal does without

            resource = {
                "display_name": name,
                "cron": f"TZ={schedule.zone or 'UTC'} {schedule.cron}",
                "max_concurrent_run_count": 1,
                "max_concurrent_active_run_count": 1,
                "create_pipeline_job_request": {"parent": parent, "pipeline_job": vertex.pipeline_job(recipe)},
            }
            client.create_schedule(parent=parent, schedule=resource)
        for old_resource in old_resources:
            client.delete_schedule(name=old_resource).result(timeout=300)
    return bool(old_resources)
