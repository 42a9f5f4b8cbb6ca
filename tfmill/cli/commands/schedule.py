import argparse

from tfmill.cli.commands import cloud
from tfmill.cli.commands.common import Outcome
from tfmill.cli.console import Console
from tfmill.core.base.errors import InputError

HELP = "create, update or remove a retraining schedule"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cloud.add_arguments(parser, ("local", "vertex", "kubeflow", "kubernetes"))
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--cron", metavar="EXPRESSION", help="such as '0 3 * * *'")
    action.add_argument("--remove", action="store_true")
    parser.add_argument("--time-zone", "--timezone", metavar="ZONE", help="such as Europe/Paris")
    parser.add_argument("--out", metavar="FILE", help="for kubernetes: only write the manifest")


def main(arguments: argparse.Namespace, console: Console) -> Outcome:
    from tfmill import stack
    from tfmill.pipelines import schedulers

    recipe = cloud.recipe(arguments)
    when = None if arguments.remove else schedulers.When.parse(arguments.cron, arguments.time_zone)
    if arguments.out:
        from tfmill.pipelines.schedulers import kubernetes

        if not when or recipe.cloud.runner != "kubernetes":
            raise InputError("--out writes a Kubernetes manifest, so it needs --runner kubernetes and --cron.")
        file = cloud.write(arguments.out, kubernetes.manifest(recipe, when))
        return Outcome({"manifest": file}, f"Wrote     {file}")
    with stack.checked():
        result = schedulers.apply(recipe, when)
    timing = f": {when.cron} {when.zone or ''}" if when else ""
    return Outcome(
        result, f"{result['action'].capitalize():<10}the {result['scheduler']} schedule of {recipe.name}{timing}"
    )
