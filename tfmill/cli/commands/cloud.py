"""What compile, submit and schedule share."""

import argparse
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tfmill import api
from tfmill.cli.commands import common

if TYPE_CHECKING:
    from tfmill.core.recipe.recipe import Recipe


def add_arguments(parser: argparse.ArgumentParser, runners: Sequence[str]) -> None:
    parser.add_argument("target", metavar="TARGET", help="data, RECIPE.toml or a recipe's name")
    parser.add_argument("--runner", choices=runners)
    parser.add_argument("--image", help="a container image that holds tfmill")
    parser.add_argument("--pipeline-root", metavar="URI", help="where the cluster keeps its files")
    common.add_workdir(parser)
    common.add_settings(parser)


def recipe(arguments: argparse.Namespace) -> "Recipe":
    flags = {f"cloud.{key}": getattr(arguments, key) for key in ("runner", "image", "pipeline_root")}
    settings = common.settings(arguments) | {key: value for key, value in flags.items() if value}
    return api.load_recipe(arguments.target, workdir=arguments.workdir, settings=settings)


def write(out: str, content: dict[str, Any]) -> str:
    """As JSON, which is YAML too."""
    from tfmill.core.base import files

    files.write_json(files.path(out), json.loads(json.dumps(content, sort_keys=True)))
    return str(files.path(out))
