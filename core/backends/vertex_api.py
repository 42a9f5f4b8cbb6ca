"""Vertex AI's official clients, and what a step asks of them: the Model Registry, and machines to train on."""

import contextlib
import time
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfmill.core.base import InputError, TfmillError
from tfmill.core.recipe.settings import Cloud

_POLL_SECONDS = 10


def parent(cloud: Cloud) -> str:
    if not cloud.project:
        raise InputError("Vertex AI needs cloud.project.")
    return f"projects/{cloud.project}/locations/{cloud.region}"


@contextlib.contextmanager
def client(service: str, cloud: Cloud) -> Iterator[Any]:
    from google.api_core import exceptions
    from google.auth import credentials
    from google.auth import exceptions as auth_exceptions
    from google.cloud import aiplatform_v1
    from requests import RequestException

    endpoint = cloud.endpoint or f"{cloud.region}-aiplatform.googleapis.com"
    is_plain = urllib.parse.urlsplit(endpoint).scheme == "http"  # credentials never travel unencrypted
    options = {"api_endpoint": endpoint}
    try:
        kind, anonymous = getattr(aiplatform_v1, f"{service}ServiceClient"), credentials.AnonymousCredentials()
        yield kind(credentials=anonymous if is_plain else None, transport="rest", client_options=options)
    except auth_exceptions.GoogleAuthError as error:
        advice = "Run: gcloud auth application-default login"
        raise TfmillError(f"No usable Google credentials: {error}", advice) from error
    except (exceptions.GoogleAPIError, RequestException) as error:
        raise TfmillError(f"Vertex AI: {error}") from error


def register(cloud: Cloud, version: Path) -> str:
    """Adds a pushed version to the Model Registry as the default version of `cloud.model_registry`."""
    from google.api_core import exceptions

    name = f"{parent(cloud)}/models/{cloud.model_registry}"
    model = {
        "display_name": cloud.model_registry,
        "artifact_uri": str(version),
        "container_spec": {"image_uri": cloud.serving_image},
        "version_aliases": ["default", f"tfmill-{version.name}"],
    }
    with client("Model", cloud) as models:
        try:
            where = {"parent_model": models.get_model(name=name).name.partition("@")[0]}
        except exceptions.NotFound:
            where = {"model_id": cloud.model_registry}
        return str(models.upload_model({"parent": parent(cloud), "model": model, **where}).result(timeout=1800).model)


def run_workers(cloud: Cloud, count: int, command: list[str]) -> None:
    """Runs the command on `count` machines as a custom job, which sets TF_CONFIG on each."""
    machine: dict[str, Any] = {"machine_type": cloud.machine_type}
    if cloud.accelerator:
        machine |= {"accelerator_type": cloud.accelerator, "accelerator_count": cloud.accelerator_count}
    pool = {"machine_spec": machine, "container_spec": {"image_uri": cloud.image, "command": command}}
    pools = [pool | {"replica_count": 1}, pool | {"replica_count": count - 1}]  # the chief, the rest
    spec = {"worker_pool_specs": pools, "service_account": cloud.service_account, "network": cloud.network}
    custom_job = {"display_name": "tfmill-trainer", "job_spec": spec}
    with client("Job", cloud) as jobs:
        job = jobs.create_custom_job(parent=parent(cloud), custom_job=custom_job)
        try:
            while not job.end_time:
                time.sleep(_POLL_SECONDS)
                job = jobs.get_custom_job(name=job.name)
        except KeyboardInterrupt:
            jobs.cancel_custom_job(name=job.name)
            raise
    if job.state.name != "JOB_STATE_SUCCEEDED":
        raise TfmillError(f"The training job {job.name} ended as {job.state.name}: {job.error.message}")
