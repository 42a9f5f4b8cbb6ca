"""Google's Secret Manager, which holds a recipe's secrets for its steps on Vertex AI."""

import base64
import os

from tfmill.base import InputError, TfmillError
from tfmill.base.secret import Secret
from tfmill.cloud import vertex_api
from tfmill.config.recipe import Recipe

_ADDRESS = "https://secretmanager.googleapis.com"
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def secret_name(recipe: Recipe, handle: Secret) -> str:
    """Returns the name under which Secret Manager holds one of the recipe's secrets."""
    return f"tfmill-{recipe.name}-{handle.variable}"


def load(recipe: Recipe) -> None:
    """Sets the environment variable of each secret that this process does not have yet."""
    for handle in recipe.used_secrets():
        if handle.value() is None:
            os.environ[handle.variable] = _read_latest_version(recipe, secret_name(recipe, handle))


def _read_latest_version(recipe: Recipe, name: str) -> str:
    import google.auth
    import requests
    from google.auth.transport.requests import AuthorizedSession

    project = recipe.cloud.project or os.environ.get("CLOUD_ML_PROJECT_ID")  # which Vertex AI sets
    if not project:
        raise InputError(f"Reading the secret {name} from Secret Manager needs cloud.project.")
    endpoint = vertex_api.address(recipe.cloud)
    is_emulator = endpoint.startswith("http://")  # it gets no token
    url = f"{endpoint if is_emulator else _ADDRESS}/v1/projects/{project}/secrets/{name}/versions/latest:access"
    try:
        if is_emulator:
            session = requests.Session()
        else:
            credentials, _ = google.auth.default([_SCOPE])
            session = AuthorizedSession(credentials)
        with session:
            response = session.get(url, timeout=60)
            response.raise_for_status()
    except (google.auth.exceptions.GoogleAuthError, requests.RequestException) as error:
        advice = "Create it, and give the steps' service account the role roles/secretmanager.secretAccessor."
        raise TfmillError(f"Cannot read the secret {name} from Secret Manager: {error}", advice) from error
    return base64.b64decode(response.json()["payload"]["data"]).decode().rstrip("\r\n")
