"""Google's Secret Manager, which holds a recipe's secrets for its steps on Vertex AI."""

import base64
import os

from tfmill.base import InputError, TfmillError
from tfmill.base.secret import Secret
from tfmill.cloud import vertex_api
from tfmill.config.recipe import Recipe

_ADDRESS = "https://secretmanager.googleapis.com"
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def name_of(recipe: Recipe, hidden: Secret) -> str:
    return f"tfmill-{recipe.name}-{hidden.variable}"


def load(recipe: Recipe) -> None:
    """Sets the variable of each secret that this process does not have yet."""
    for hidden in recipe.own_secrets():
        if hidden.value() is None:
            os.environ[hidden.variable] = _latest(recipe, name_of(recipe, hidden))


def _latest(recipe: Recipe, name: str) -> str:
    import google.auth
    import requests
    from google.auth.transport.requests import AuthorizedSession

    project = recipe.cloud.project or os.environ.get("CLOUD_ML_PROJECT_ID")  # which Vertex AI sets
    if not project:
        raise InputError(f"Reading the secret {name} from Secret Manager needs cloud.project.")
    endpoint = vertex_api.address(recipe.cloud)
    is_stand_in = endpoint.startswith("http://")  # it gets no token
    url = f"{endpoint if is_stand_in else _ADDRESS}/v1/projects/{project}/secrets/{name}/versions/latest:access"
    try:
        with requests.Session() if is_stand_in else AuthorizedSession(google.auth.default([_SCOPE])[0]) as session:
            reply = session.get(url, timeout=60)
            reply.raise_for_status()
    except (google.auth.exceptions.GoogleAuthError, requests.RequestException) as error:
        advice = "Create it, and give the steps' service account the role roles/secretmanager.secretAccessor."
        raise TfmillError(f"Cannot read the secret {name} from Secret Manager: {error}", advice) from error
    return base64.b64decode(reply.json()["payload"]["data"]).decode().rstrip("\r\n")
