"""The environment variables of a cluster's steps. A secret is only named: the cluster itself holds its value."""

import re
from typing import NamedTuple

from tfmill.base import InputError, events
from tfmill.base.secret import Secret
from tfmill.cloud import secret_manager
from tfmill.config.recipe import Recipe
from tfmill.config.settings import Cloud
from tfmill.pipelines.runners import locations

_BUCKET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_MINIO_SECRET_KEYS = ("accesskey", "secretkey")


class SecretReference(NamedTuple):
    """An environment variable whose value is one key of a Kubernetes Secret."""

    variable: str
    secret: str
    key: str


def plain_variables(cloud: Cloud) -> dict[str, str]:
    """Those of `cloud.env` that are no secrets, escaped: Kubernetes expands $(NAME) in a value, and reads $$ as $."""
    return {name: value.replace("$", "$$") for name, value in cloud.env.items() if isinstance(value, str)}


def resource_name(recipe: Recipe) -> str:
    """The name of the recipe's Secret, CronJob or Vertex AI schedule."""
    return f"tfmill-{recipe.name}"


def secret_references(recipe: Recipe) -> list[SecretReference]:
    """The recipe's secrets from the Secret that is named after it, and the bucket's keys from `cloud.secret`."""
    cloud = recipe.cloud
    key_by_variable = {secret.variable: secret.variable for secret in recipe.used_secrets()}
    key_by_variable |= {name: value.variable for name, value in cloud.env.items() if isinstance(value, Secret)}
    references = [SecretReference(variable, resource_name(recipe), key) for variable, key in key_by_variable.items()]
    if cloud.secret:
        keys = _MINIO_SECRET_KEYS if cloud.secret == locations.MINIO_SECRET else _BUCKET_VARIABLES
        for variable, key in zip(_BUCKET_VARIABLES, keys, strict=True):
            if variable not in cloud.env:
                references.append(SecretReference(variable, cloud.secret, key))
    return references


def check(recipe: Recipe) -> None:
    """Refuses invalid names of variables, and text that the platform would expand and that cannot be escaped."""
    cloud = recipe.cloud
    for name in cloud.env:
        if not re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII):
            raise InputError(f"cloud.env has {name!r}, which is no name of an environment variable.")
    if cloud.runner == "kubernetes":
        return
    paths = {"cloud.pipeline_root": cloud.pipeline_root or "", "The work folder": recipe.workdir}
    refused = [title for title, path in paths.items() if "{{" in path or "$(" in path]
    refused += [f"cloud.env.{name}" for name, value in plain_variables(cloud).items() if "{{" in value]
    if refused:
        raise InputError(f"{refused[0]} holds {{{{ or $(, which {cloud.runner} would expand. Do without them.")


def print_secret_locations(recipe: Recipe) -> None:
    """Says where the cluster must hold each secret."""
    for secret in dict.fromkeys(recipe.secrets()):
        if recipe.cloud.runner == "vertex":
            location = f"{secret_manager.secret_name(recipe, secret)} in Secret Manager"
        else:
            location = f"the key {secret.variable} of the Kubernetes Secret {resource_name(recipe)}"
        events.listener().say(f"Secret    The spec holds no value for {secret.variable}. The steps read {location}.")
