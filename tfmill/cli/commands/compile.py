import argparse

from tfmill.cli.commands import cloud
from tfmill.cli.commands.common import Outcome
from tfmill.cli.console import Console

HELP = "write the pipeline's spec for Vertex AI or Kubeflow"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cloud.add_arguments(parser, ("vertex", "kubeflow"))
    parser.add_argument("--out", metavar="FILE", default="pipeline.yaml", help="default: pipeline.yaml")


def main(arguments: argparse.Namespace, console: Console) -> Outcome:
    from tfmill import stack
    from tfmill.pipelines.runners import managed

    recipe = managed.prepared(cloud.recipe(arguments))
    with stack.checked():
        file = cloud.write(arguments.out, managed.runner(recipe).compile(recipe))
    text = f"Wrote     {file}\nWorkdir   {recipe.workdir}"
    return Outcome({"spec": file, "runner": recipe.cloud.runner, "workdir": recipe.workdir}, text)
