import argparse
import shlex

from tfmill.cli.commands import cloud
from tfmill.cli.commands.common import Outcome
from tfmill.cli.console import Console

HELP = "start one run on Vertex AI or Kubeflow"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cloud.add_arguments(parser, ("vertex", "kubeflow"))


def main(arguments: argparse.Namespace, console: Console) -> Outcome:
    from tfmill import stack
    from tfmill.pipelines.runners import managed

    recipe = managed.prepared(cloud.recipe(arguments))
    with stack.checked():
        job = managed.runner(recipe).submit(recipe)
    text = f"Submitted {job}\nNext      tfmill runs --workdir {shlex.quote(recipe.workdir)}"
    return Outcome({"job": job, "runner": recipe.cloud.runner, "workdir": recipe.workdir}, text)
