"""Open-source Kubeflow Pipelines 2. It trips on TFX's artifact types, so each TFX node gets a plain component."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import kfp
import kfp_server_api
import urllib3
from google.protobuf import json_format
from kfp import dsl, kubernetes

from tfmill.base import InputError, TfmillError
from tfmill.config import shipping
from tfmill.config.recipe import Recipe
from tfmill.config.settings import Cloud
from tfmill.io import temp_folders
from tfmill.pipelines import dag
from tfmill.pipelines.runners import environment, locations, managed


def compile(recipe: Recipe) -> list[dict[str, Any]]:
    """Returns the PipelineSpec, and a PlatformSpec if the tasks need a volume or secrets."""
    packed_recipe = shipping.pack(recipe)

    @dsl.pipeline(name=recipe.name, pipeline_root=recipe.cloud.pipeline_root)
    def pipeline() -> None:
        state: Any = "{}"
        for node in dag.nodes(recipe):
            component = _container_component(node.id, recipe.cloud.image, packed_recipe)
            task = component(state_in=state).set_display_name(node.id)
            task.set_caching_options(False)  # it goes by parameters, which stay the same when the data changes
            _set_resources(task, node.id, recipe.cloud)
            _set_environment(task, recipe)
            state = task.outputs["state_out"]

    specs = [pipeline.pipeline_spec]
    if pipeline.platform_spec.platforms:
        specs.append(pipeline.platform_spec)
    return [dict(json_format.MessageToDict(spec)) for spec in specs]


def _container_component(step_name: str, image: str | None, packed_recipe: str) -> Any:
    def container(state_in: str, state_out: dsl.OutputPath(str)) -> dsl.ContainerSpec:  # type: ignore[valid-type]
        command = ["python", "-m", "tfmill.pipelines.node"]
        return dsl.ContainerSpec(image, command, [step_name, packed_recipe, state_in, state_out])

    # KFP reads the component's name and its outputs off the function.
    container.__name__ = step_name.lower()
    container.__annotations__.pop("return")
    return dsl.container_component(container)


def _set_resources(task: Any, step_name: str, cloud: Cloud) -> None:
    task.set_cpu_request(f"{cloud.cpu:g}").set_memory_limit(f"{cloud.memory_gb:g}G")
    if step_name in dag.TRAINING_STEPS and cloud.accelerator:
        task.set_accelerator_type(cloud.accelerator).set_accelerator_limit(cloud.accelerator_count)
    if cloud.volume:
        kubernetes.mount_pvc(task, cloud.volume, locations.MOUNT)


def _set_environment(task: Any, recipe: Recipe) -> None:
    variables_by_secret: dict[str, dict[str, str]] = {}
    for reference in environment.secret_references(recipe):
        variables_by_secret.setdefault(reference.secret, {})[reference.key] = reference.variable
    for secret, variables in variables_by_secret.items():
        kubernetes.use_secret_as_env(task, secret, variables)
    for name, value in environment.plain_variables(recipe.cloud).items():
        task.set_env_variable(name, value)


@contextlib.contextmanager
def connected(recipe: Recipe) -> Iterator[tuple[kfp.Client, str]]:
    """Yields the client, and the id of the recipe's experiment."""
    cloud = recipe.cloud
    if not cloud.endpoint:
        raise InputError("Kubeflow needs cloud.endpoint, the address of its Pipelines API.")
    try:
        token = os.environ.get("TFMILL_KUBEFLOW_TOKEN")
        client = kfp.Client(cloud.endpoint, namespace=cloud.namespace or "kubeflow", existing_token=token)
        yield client, client.create_experiment(recipe.name, namespace=cloud.namespace).experiment_id
    except kfp_server_api.ApiException as error:
        raise TfmillError(f"Kubeflow answered {error.status} {error.reason}: {error.body}") from error
    except (urllib3.exceptions.HTTPError, TimeoutError) as error:
        raise TfmillError(f"Cannot reach Kubeflow at {cloud.endpoint}: {error}") from error


@contextlib.contextmanager
def run_arguments(recipe: Recipe) -> Iterator[dict[str, Any]]:
    """Yields the arguments that a run and a recurring run share. They name a temporary file with the spec."""
    with temp_folders.for_block() as folder:
        file = folder / "pipeline.yaml"
        file.write_text(managed.as_text(compile(recipe)))
        yield {
            "job_name": recipe.name,
            "pipeline_package_path": str(file),
            "pipeline_root": recipe.cloud.pipeline_root,
            "service_account": recipe.cloud.service_account,
            "enable_caching": False,
        }


def submit(recipe: Recipe) -> str:
    """Starts one run, and returns its id."""
    with connected(recipe) as (client, experiment), run_arguments(recipe) as arguments:
        return str(client.run_pipeline(experiment, **arguments).run_id)
