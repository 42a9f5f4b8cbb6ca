"""The table of managed runners, and the checks that spare a user a failure in the cluster."""

import dataclasses
import importlib
import re
from typing import Any, Protocol, cast

from tfmill.core.base import InputError, files
from tfmill.core.recipe.recipe import Recipe

RUNNERS = ("vertex", "kubeflow")


class Runner(Protocol):
    def compile(self, recipe: Recipe) -> dict[str, Any]:
        """A Kubeflow Pipelines PipelineSpec."""

    def submit(self, recipe: Recipe) -> str:
        """Starts one run, and returns its name."""


def runner(recipe: Recipe) -> Runner:
    return cast(Runner, importlib.import_module(f"{__package__}.{recipe.cloud.runner}"))


def prepared(recipe: Recipe, runners: tuple[str, ...] = RUNNERS) -> Recipe:
    """The recipe as a cluster will see it."""
    cloud = recipe.cloud
    if cloud.runner not in runners:
        raise InputError(f"Choose --runner {' or '.join(runners)}.")
    for key, value in (("image", cloud.image), ("pipeline-root", cloud.pipeline_root)):
        if not value:
            raise InputError(f"A cluster needs --{key}, or cloud.{key.replace('-', '_')} in the recipe.")
    check_name(recipe.name)
    root = str(cloud.pipeline_root).rstrip("/")
    workdir = recipe.workdir if files.is_remote(recipe.workdir) else f"{root}/{recipe.name}"
    schemes = ("gs://", "file://") if cloud.runner == "vertex" else ("gs://", "s3://", "minio://", "file://")
    for what, path, allowed in (
        ("The pipeline's root", root, schemes),
        ("The work folder", workdir, ("gs://", "s3://", "file://")),
        ("The data", recipe.data.path, ("gs://", "s3://", "file://", "https://", "http://", "builtin:")),
    ):
        if not path.startswith(allowed):
            raise InputError(
                f"{what}, {path}, is not where a cluster can reach it. Give a gs:// path; or, for a volume that "
                "every step has mounted, a file:// URL."
            )
    if recipe.data.path.startswith("http") and not recipe.data.checksum:
        raise InputError("A download needs data.checksum.")
    if recipe.train.model_folder:
        raise InputError(f"train.model is a folder on this machine, {recipe.train.model}. Name a hub's preset instead.")
    is_vertex_gpu = re.fullmatch(r"(NVIDIA|TPU)_[A-Z0-9_]+", cloud.accelerator or "")
    if cloud.accelerator and bool(is_vertex_gpu) != (cloud.runner == "vertex"):
        example = "NVIDIA_L4" if cloud.runner == "vertex" else "nvidia.com/gpu"
        raise InputError(f"For {cloud.runner}, cloud.accelerator looks like {example}, not {cloud.accelerator}.")
    if cloud.runner == "vertex" and recipe.train.workers > 1 and not cloud.project:
        raise InputError("Several workers on Vertex AI need cloud.project.")
    recipe.train.fingerprint()  # the user's files must exist
    recipe.beam.check(workdir)
    return dataclasses.replace(recipe, workdir=workdir)


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,43}[a-z0-9])?", name):
        raise InputError(
            f"A cluster takes names of up to 45 lower-case letters, digits and hyphens that start with a letter, "
            f"not {name!r}. Give one with --set name=NAME."
        )
