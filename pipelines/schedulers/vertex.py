"""A Vertex AI schedule."""

from tfmill.cloud import vertex_api
from tfmill.config.recipe import Recipe
from tfmill.pipelines.runners import managed
from tfmill.pipelines.schedulers import When


def apply(recipe: Recipe, when: When | None) -> bool:
    managed.check_name(recipe.name)
    parent, name = vertex_api.parent(recipe.cloud), f"tfmill-{recipe.name}"
    ready = managed.prepared(recipe) if when else recipe
    with vertex_api.client("Schedule", recipe.cloud) as schedules:
        listed = schedules.list_schedules({"parent": parent, "filter": f'display_name="{name}"'})
        old = [schedule.name for schedule in listed if schedule.display_name == name]
        if when:  # the new one first, so that a failure leaves the old one in force
            from tfmill.pipelines.runners import vertex

            schedule = {
                "display_name": name,
                "cron": f"TZ={when.zone or 'UTC'} {when.cron}",
                "max_concurrent_run_count": 1,
                "max_concurrent_active_run_count": 1,
                "create_pipeline_job_request": {"parent": parent, "pipeline_job": vertex.job(ready)},
            }
            schedules.create_schedule(parent=parent, schedule=schedule)
        for resource in old:
            schedules.delete_schedule(name=resource).result(timeout=300)
    return bool(old)
