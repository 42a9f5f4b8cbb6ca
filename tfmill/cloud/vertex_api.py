"""Vertex AI's official clients, and what a step asks of them: the Model Registry, and machines to train on."""

import contextlib
import logging
import re
import time
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfmill.base import InputError, TfmillError, events, signals
from tfmill.cloud import vertex_machines
from tfmill.config.settings import Cloud
from tfmill.io import files

REGISTERED = "registered"  # the folder, in the work folder, of the copies that Vertex AI serves
_POLL_SECONDS = 10
_OUTAGE_SECONDS = 600
_CANCEL_SECONDS = 20  # a container has 30 after SIGTERM
_PREBUILT_IMAGE = re.compile(r"/(vertex-ai(-restricted)?|cloud-aiplatform)/prediction/")
_TF_SERVING_CONTAINER = {
    "command": ["/usr/bin/tensorflow_model_server"],
    "args": ["--model_name=model", "--model_base_path=$(AIP_STORAGE_URI)", "--rest_api_port=8080", "--port=8500"],
    "ports": [{"container_port": 8080}],
    "health_route": "/v1/models/model",
    "predict_route": "/v1/models/model:predict",
}


def parent(cloud: Cloud) -> str:
    """Returns the resource name of the project's location, which Vertex AI's calls take as `parent`."""
    if not cloud.project:
        raise InputError("Vertex AI needs cloud.project.")
    return f"projects/{cloud.project}/locations/{cloud.region}"


def address(cloud: Cloud) -> str:
    """Returns Vertex AI's endpoint: `cloud.endpoint` if that is meant for Vertex AI, or else the region's.

    `cloud.endpoint` may be Kubeflow's, which must get neither these calls nor Google's token.
    """
    endpoint = cloud.endpoint or ""
    url = urllib.parse.urlsplit(endpoint if "://" in endpoint else f"//{endpoint}")
    is_emulator = url.scheme == "http" and cloud.runner in (None, "local") and not cloud.namespace  # it gets no token
    is_vertex = cloud.runner == "vertex" or is_emulator or (url.hostname or "").endswith(".googleapis.com")
    return endpoint if endpoint and is_vertex else f"{cloud.region}-aiplatform.googleapis.com"


@contextlib.contextmanager
def client(service: str, cloud: Cloud) -> Iterator[Any]:
    """Yields the client of one service, such as "Model" or "Job". Its errors in the block become `TfmillError`s."""
    from google.api_core import exceptions
    from google.auth import credentials
    from google.auth import exceptions as auth_exceptions
    from google.cloud import aiplatform_v1
    from requests import RequestException

    endpoint = address(cloud)
    is_unencrypted = urllib.parse.urlsplit(endpoint).scheme == "http"  # credentials never travel that way
    client_class = getattr(aiplatform_v1, f"{service}ServiceClient")
    try:
        yield client_class(
            credentials=credentials.AnonymousCredentials() if is_unencrypted else None,
            transport="rest",
            client_options={"api_endpoint": endpoint},
        )
    except auth_exceptions.GoogleAuthError as error:
        advice = "Run: gcloud auth application-default login"
        raise TfmillError(f"No usable Google credentials: {error}", advice) from error
    except (exceptions.GoogleAPIError, RequestException) as error:
        raise TfmillError(f"Vertex AI: {error}") from error


def register(cloud: Cloud, version: Path) -> str:
    """Adds a pushed version to the Model Registry as the default version of `cloud.model_registry`.

    Returns:
        The registered model's resource name.
    """
    from google.api_core import exceptions

    name = f"{parent(cloud)}/models/{cloud.model_registry}"
    folder = version
    container: dict[str, Any] = {"image_uri": cloud.serving_image}
    if not _PREBUILT_IMAGE.search(str(cloud.serving_image)):  # Google's own images bring their port and routes
        container |= _TF_SERVING_CONTAINER
        # It serves the highest number in the folder that it is given, so the version gets a folder to itself.
        folder = version.parent.parent / REGISTERED / version.name
        files.copy(version, folder / version.name)
    model = {
        "display_name": cloud.model_registry,
        "artifact_uri": str(folder),
        "container_spec": container,
        "version_aliases": ["default", f"tfmill-{version.name}"],
    }
    with client("Model", cloud) as models:
        try:
            existing = models.get_model(name=name, **_retry_options())
            destination = {"parent_model": existing.name.partition("@")[0]}
        except exceptions.NotFound:
            destination = {"model_id": cloud.model_registry}
        upload = models.upload_model({"parent": parent(cloud), "model": model, **destination})
        return str(upload.result(timeout=1800).model)


def run_workers(cloud: Cloud, count: int, command: list[str]) -> None:
    """Runs the command on `count` machines as a custom job, which sets TF_CONFIG on each, and waits for it.

    The job is cancelled if the wait is interrupted.

    Raises:
        TfmillError: If the job does not succeed.
    """
    container = {"image_uri": cloud.image, "command": command}
    pool = {"machine_spec": vertex_machines.machine_spec(cloud), "container_spec": container}
    pools = [pool | {"replica_count": 1}, pool | {"replica_count": count - 1}]  # the chief, the rest
    spec = {"worker_pool_specs": pools, "service_account": cloud.service_account, "network": cloud.network}
    custom_job = {"display_name": "tfmill-trainer", "job_spec": spec}
    with signals.unwind_on_sigterm(), client("Job", cloud) as jobs:
        job = jobs.create_custom_job(parent=parent(cloud), custom_job=custom_job)
        try:
            while not job.end_time:
                time.sleep(_POLL_SECONDS)
                job = jobs.get_custom_job(name=job.name, **_retry_options())
        except BaseException:
            _cancel(jobs, job.name)
            raise
    if job.state.name != "JOB_STATE_SUCCEEDED":
        raise TfmillError(f"The training job {job.name} ended as {job.state.name}: {job.error.message}")


def _cancel(jobs: Any, name: str) -> None:
    try:
        jobs.cancel_custom_job(name=name, **_retry_options(_CANCEL_SECONDS))
    except Exception as error:  # it must not hide the error that ended the wait
        warning = f"{name} could not be cancelled, and may still be running: {error}"
        logging.error(warning)  # nobody listens in a cluster's step
        events.listener().warn(warning)


def _retry_options(seconds: float = _OUTAGE_SECONDS) -> dict[str, Any]:
    """Returns a call's arguments for riding out an outage. By default, a call is tried once without a time limit."""
    import requests
    from google.api_core import exceptions, retry

    def is_transient(error: Exception) -> bool:
        outage_errors = (exceptions.ServerError, requests.ConnectionError, requests.Timeout)
        return isinstance(error, outage_errors) or retry.if_transient_error(error)

    policy = retry.Retry(is_transient, initial=0.2, maximum=30, timeout=seconds)
    return {"retry": policy, "timeout": min(seconds, 60)}
