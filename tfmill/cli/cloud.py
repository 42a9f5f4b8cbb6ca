"""`tfmill compile`, `submit` and `schedule`: the commands that hand the pipeline to a cluster or a scheduler."""

import argparse
import shlex
from typing import TYPE_CHECKING, Any

from tfmill import api, stack
from tfmill.base import InputError
from tfmill.cli.commands import SET, WORKDIR, OneOf, Option, Outcome, command, overrides
from tfmill.cli.formatting import headed
from tfmill.io import files
from tfmill.io.outputs import Outputs

if TYPE_CHECKING:
    from tfmill.config.recipe import Recipe

_PIPELINE_OPTIONS = (
    Option("target", metavar="TARGET", help="the data, a recipe file (RECIPE.toml) or a built-in recipe's name"),
    Option("--image", help="the container image to run, with tfmill installed (sets cloud.image)"),
    Option(
        "--pipeline-root",
        metavar="URI",
        help="the bucket folder where the cluster keeps the pipeline's artifacts (sets cloud.pipeline_root)",
    ),
    WORKDIR,
    SET,
)
_RUNNER = Option("--runner", choices=("vertex", "kubeflow"), help="where the pipeline runs (sets cloud.runner)")


@command(
    "write the pipeline spec for Vertex AI or Kubeflow Pipelines",
    *_PIPELINE_OPTIONS,
    _RUNNER,
    Option("--out", metavar="FILE", default="pipeline.yaml", help="the spec file to write (default: pipeline.yaml)"),
)
def compile(arguments: argparse.Namespace) -> Outcome:
    from tfmill.pipelines.runners import managed

    recipe = managed.prepared(_load_recipe(arguments))
    with stack.checked():
        file = _write_documents(arguments.out, managed.runner(recipe).compile(recipe))
    result = {"spec": file, "runner": recipe.cloud.runner, "workdir": recipe.workdir}
    return Outcome(result, [f"Wrote     {file}", f"Workdir   {recipe.workdir}"])


@command("start one pipeline run on Vertex AI or Kubeflow Pipelines", *_PIPELINE_OPTIONS, _RUNNER)
def submit(arguments: argparse.Namespace) -> Outcome:
    from tfmill.pipelines.runners import managed

    recipe = managed.prepared(_load_recipe(arguments))
    with stack.checked():
        job = managed.runner(recipe).submit(recipe)
    result = {"job": job, "runner": recipe.cloud.runner, "workdir": recipe.workdir}
    return Outcome(result, [f"Submitted {job}", f"Next      tfmill runs --workdir {shlex.quote(recipe.workdir)}"])


@command(
    "create, update or remove a retraining schedule",
    *_PIPELINE_OPTIONS,
    Option(
        "--runner",
        choices=("local", "vertex", "kubeflow", "kubernetes"),
        help="where the scheduled runs take place; local uses this machine's crontab (sets cloud.runner)",
    ),
    OneOf(
        Option("--cron", metavar="EXPRESSION", help="when to retrain, as a cron expression such as '0 3 * * *'"),
        Option("--remove", action="store_true", help="remove the schedule"),
        required=True,
    ),
    Option("--time-zone", "--timezone", metavar="ZONE", help="the time zone of --cron, such as Europe/Paris"),
    Option("--out", metavar="FILE", help="with --runner kubernetes: write the manifest here instead of applying it"),
)
def schedule(arguments: argparse.Namespace) -> Outcome:
    from tfmill.pipelines import schedulers

    recipe = _load_recipe(arguments)
    when = None if arguments.remove else schedulers.CronSchedule.parse(arguments.cron, arguments.time_zone)
    if arguments.out:
        from tfmill.pipelines.schedulers import kubernetes

        if not when or recipe.cloud.runner != "kubernetes":
            raise InputError("--out writes a Kubernetes manifest, so it needs --runner kubernetes and --cron.")
        file = _write_documents(arguments.out, [kubernetes.manifest(recipe, when)])
        return Outcome({"manifest": file}, [f"Wrote     {file}"])

    with stack.checked():
        result = schedulers.apply(recipe, when)
    description = f"the {result['scheduler']} schedule of {recipe.name}"
    if when:
        description += f": {when.cron} {when.zone or ''}"
    return Outcome(result, headed(result["action"].capitalize(), [description]))


def _load_recipe(arguments: argparse.Namespace) -> "Recipe":
    """A flag takes precedence over the `--set` of its key."""
    settings = overrides(arguments)
    for key in ("runner", "image", "pipeline_root"):
        value = getattr(arguments, key)
        if value:
            settings[f"cloud.{key}"] = value
    return api.load_recipe(arguments.target, workdir=arguments.workdir, settings=settings)


def _write_documents(out: str, documents: list[dict[str, Any]]) -> str:
    from tfmill.pipelines.runners import managed

    file = files.path(out)
    Outputs("--out").write(file, managed.as_text(documents).encode())
    return str(file)
