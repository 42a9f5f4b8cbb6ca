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
from tfmill.io import files
from tfmill.pipelines import dag
from tfmill.pipelines.runners import managed, places, variables


def compile(recipe: Recipe) -> list[dict[str, Any]]:
    cloud, packed = recipe.cloud, shipping.pack(recipe)
    by_secret: dict[str, dict[str, str]] = {}
    for one in variables.from_secrets(recipe):
        by_secret.setdefault(one.secret, {})[one.key] = one.variable

    def component(step: str) -> Any:
        def node(state_in: str, state_out: dsl.OutputPath(str)) -> dsl.ContainerSpec:  # type: ignore[valid-type]
            command = ["python", "-m", "tfmill.pipelines.node"]
            return dsl.ContainerSpec(cloud.image, command, [step, packed, state_in, state_out])

        node.__name__ = step.lower()
        node.__annotations__.pop("return")
        return dsl.container_component(node)

    @dsl.pipeline(name=recipe.name, pipeline_root=cloud.pipeline_root)
    def pipeline() -> None:
        state: Any = "{}"
        for step in dag.nodes(recipe):
            task = component(step.id)(state_in=state).set_display_name(step.id)
            task.set_caching_options(False)  # it goes by parameters, which stay the same when the data changes
            task.set_cpu_request(f"{cloud.cpu:g}").set_memory_limit(f"{cloud.memory_gb:g}G")
            if step.id in dag.TRAINING and cloud.accelerator:
                task.set_accelerator_type(cloud.accelerator).set_accelerator_limit(cloud.accelerator_count)
            if cloud.volume:
                kubernetes.mount_pvc(task, cloud.volume, places.MOUNT)
            for secret, keys in by_secret.items():
                kubernetes.use_secret_as_env(task, secret, keys)
            for name, value in variables.plain(cloud).items():
                task.set_env_variable(name, value)
            state = task.outputs["state_out"]

    platform = [pipeline.platform_spec] if pipeline.platform_spec.platforms else []
    return [dict(json_format.MessageToDict(spec)) for spec in (pipeline.pipeline_spec, *platform)]


@contextlib.contextmanager
def connected(recipe: Recipe) -> Iterator[tuple[kfp.Client, str]]:
    """The client, and the id of the recipe's experiment."""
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
def package(recipe: Recipe) -> Iterator[dict[str, Any]]:
    """The arguments that a run and a recurring run share."""
    with files.temporary() as folder:
        (file := folder / "pipeline.yaml").write_text(managed.as_text(compile(recipe)))
        yield {
            "job_name": recipe.name,
            "pipeline_package_path": str(file),
            "pipeline_root": recipe.cloud.pipeline_root,
            "service_account": recipe.cloud.service_account,
            "enable_caching": False,
        }


def submit(recipe: Recipe) -> str:
    with connected(recipe) as (client, experiment), package(recipe) as arguments:
        return str(client.run_pipeline(experiment, **arguments).run_id)
