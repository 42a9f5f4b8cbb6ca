"""The commands that hand the pipeline to a cluster or a scheduler."""

import argparse
import shlex
from typing import TYPE_CHECKING, Any

from tfmill import api, stack
from tfmill.base import InputError
from tfmill.cli.common import SET, WORKDIR, Outcome, command, either, option, overrides
from tfmill.io import files
from tfmill.io.outputs import Outputs

if TYPE_CHECKING:
    from tfmill.config.recipe import Recipe

_SHARED = (
    option("target", metavar="TARGET", help="data, RECIPE.toml or a recipe's name"),
    option("--image", help="a container image that holds tfmill"),
    option("--pipeline-root", metavar="URI", help="where the cluster keeps its files"),
    WORKDIR,
    SET,
)
_RUNNER = option("--runner", choices=("vertex", "kubeflow"))
_SPEC = option("--out", metavar="FILE", default="pipeline.yaml", help="default: pipeline.yaml")


@command("write the pipeline's spec for Vertex AI or Kubeflow", *_SHARED, _RUNNER, _SPEC)
def compile(arguments: argparse.Namespace) -> Outcome:
    from tfmill.pipelines.runners import managed

    recipe = managed.prepared(_recipe(arguments))
    with stack.checked():
        file = _write(arguments.out, managed.runner(recipe).compile(recipe))
    text = [f"Wrote     {file}", f"Workdir   {recipe.workdir}"]
    return Outcome({"spec": file, "runner": recipe.cloud.runner, "workdir": recipe.workdir}, text)


@command("start one run on Vertex AI or Kubeflow", *_SHARED, _RUNNER)
def submit(arguments: argparse.Namespace) -> Outcome:
    from tfmill.pipelines.runners import managed

    recipe = managed.prepared(_recipe(arguments))
    with stack.checked():
        job = managed.runner(recipe).submit(recipe)
    text = [f"Submitted {job}", f"Next      tfmill runs --workdir {shlex.quote(recipe.workdir)}"]
    return Outcome({"job": job, "runner": recipe.cloud.runner, "workdir": recipe.workdir}, text)


@command(
    "create, update or remove a retraining schedule",
    *_SHARED,
    option("--runner", choices=("local", "vertex", "kubeflow", "kubernetes")),
    either(
        option("--cron", metavar="EXPRESSION", help="such as '0 3 * * *'"),
        option("--remove", action="store_true"),
        required=True,
    ),
    option("--time-zone", "--timezone", metavar="ZONE", help="such as Europe/Paris"),
    option("--out", metavar="FILE", help="for kubernetes: only write the manifest"),
)
def schedule(arguments: argparse.Namespace) -> Outcome:
    from tfmill.pipelines import schedulers

    recipe = _recipe(arguments)
    when = None if arguments.remove else schedulers.When.parse(arguments.cron, arguments.time_zone)
    if arguments.out:
        from tfmill.pipelines.schedulers import kubernetes

        if not when or recipe.cloud.runner != "kubernetes":
            raise InputError("--out writes a Kubernetes manifest, so it needs --runner kubernetes and --cron.")
        file = _write(arguments.out, [kubernetes.manifest(recipe, when)])
        return Outcome({"manifest": file}, [f"Wrote     {file}"])
    with stack.checked():
        result = schedulers.apply(recipe, when)
    timing = f": {when.cron} {when.zone or ''}" if when else ""
    action = result["action"].capitalize()
    return Outcome(result, [f"{action:<10}the {result['scheduler']} schedule of {recipe.name}{timing}"])


def _recipe(arguments: argparse.Namespace) -> "Recipe":
    flags = {f"cloud.{key}": getattr(arguments, key) for key in ("runner", "image", "pipeline_root")}
    settings = overrides(arguments) | {key: value for key, value in flags.items() if value}
    return api.load_recipe(arguments.target, workdir=arguments.workdir, settings=settings)


def _write(out: str, documents: list[dict[str, Any]]) -> str:
    from tfmill.pipelines.runners import managed

    file = files.path(out)
    Outputs("--out").write(file, managed.as_text(documents).encode())
    return str(file)
