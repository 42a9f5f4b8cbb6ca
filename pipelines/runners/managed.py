"""The table of managed runners, and the checks that spare a user a failure in the cluster."""

import importlib
import json
import re
from typing import Any, Protocol, cast

from tfmill.base import InputError
from tfmill.cloud import vertex_machines
from tfmill.config import shipping
from tfmill.config.recipe import Recipe
from tfmill.pipelines.runners import environment, locations

RUNNERS = ("vertex", "kubeflow")
_LONGEST_ARGUMENT = 120 * 2**10  # bytes; Linux takes 128 KiB, and the platforms add their own to it


class Runner(Protocol):
    """What each module that `RUNNERS` names offers. Both functions take a recipe from `prepared`."""

    def compile(self, recipe: Recipe) -> list[dict[str, Any]]:
        """Returns the documents of a pipeline's file: a PipelineSpec, and a PlatformSpec if it needs one."""

    def submit(self, recipe: Recipe) -> str:
        """Starts one run, and returns its name."""


def runner(recipe: Recipe) -> Runner:
    """Loads the runner that `cloud.runner` names."""
    return cast(Runner, importlib.import_module(f"{__package__}.{recipe.cloud.runner}"))


def prepared(recipe: Recipe, runners: tuple[str, ...] = RUNNERS) -> Recipe:
    """Checks that a cluster can run the recipe, and says where it must hold the recipe's secrets.

    Args:
        recipe: As the user gave it.
        runners: The values of `cloud.runner` that the caller can handle.

    Returns:
        The recipe as the cluster will see it, with its work folder and data named as a pod finds them.

    Raises:
        InputError: For anything that would fail in the cluster.
    """
    if recipe.cloud.runner not in runners:
        raise InputError(f"Choose --runner {' or '.join(runners)}.")
    if not recipe.cloud.image:
        raise InputError("A cluster needs --image, or cloud.image in the recipe.")
    check_name(recipe.name)
    recipe = locations.resolve(recipe)
    _check_downloads(recipe)
    _check_accelerators(recipe)
    if recipe.cloud.model_registry and not recipe.workdir.startswith("gs://"):
        raise InputError(f"Vertex AI's Model Registry reads only gs://, and the work folder is {recipe.workdir}.")
    recipe.train.fingerprint()  # the user's files must exist
    check_argument_size(json.dumps(shipping.pack(recipe)))
    recipe.beam.check(recipe.workdir)
    environment.check(recipe)
    environment.print_secret_locations(recipe)
    return recipe


def _check_downloads(recipe: Recipe) -> None:
    if recipe.data.path.startswith("http") and not recipe.data.checksum:
        raise InputError("A download needs data.checksum.")
    for variant in recipe.variants():
        folder = variant.train.model_folder
        if folder:
            raise InputError(f"train.model is a folder on this machine, {folder}. Name a hub's preset instead.")


def _check_accelerators(recipe: Recipe) -> None:
    cloud = recipe.cloud
    on_vertex = cloud.runner == "vertex"
    has_vertex_name = bool(re.fullmatch(r"(NVIDIA|TPU)_[A-Z0-9_]+", cloud.accelerator or ""))
    if cloud.accelerator and has_vertex_name != on_vertex:
        example = "NVIDIA_L4" if on_vertex else "nvidia.com/gpu"
        raise InputError(f"For {cloud.runner}, cloud.accelerator looks like {example}, not {cloud.accelerator}.")
    if on_vertex and recipe.train.workers > 1:
        if not cloud.project:
            raise InputError("Several workers on Vertex AI need cloud.project.")
        vertex_machines.machine_spec(cloud)  # it refuses a machine that cannot have these accelerators
    elif cloud.accelerator and cloud.accelerator_count < recipe.train.workers:
        raise InputError("The workers share one pod and each needs a GPU of its own. Raise cloud.accelerator_count.")


def check_argument_size(argument: str) -> None:
    """Refuses a packed recipe that is too long for a container's command line."""
    if len(argument) > _LONGEST_ARGUMENT:
        sizes = f"{len(argument):,} bytes, and a container's argument holds {_LONGEST_ARGUMENT:,}"
        advice = "Install the bulk of it in the image as a package, and import that from a small file."
        raise InputError(f"The recipe with your own Python files comes to {sizes}.", advice)


def as_text(documents: list[dict[str, Any]]) -> str:
    """Returns a YAML file's content. Each document is written as JSON, which is YAML too."""
    return "\n---\n".join(json.dumps(document, indent=1, sort_keys=True) for document in documents)


def check_name(name: str) -> None:
    """Refuses a recipe's name that a cluster cannot give to its resources."""
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,43}[a-z0-9])?", name):
        raise InputError(
            f"A cluster takes names of up to 45 lower-case letters, digits and hyphens that start with a letter, "
            f"not {name!r}. Give one with --set name=NAME."
        )
