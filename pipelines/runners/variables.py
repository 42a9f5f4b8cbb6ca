"""The environment variables of a cluster's steps. A secret is only named: the cluster itself holds its value."""

import re
from typing import NamedTuple

from tfmill.base import InputError, events
from tfmill.base.secret import Secret
from tfmill.cloud import secret_manager
from tfmill.config.recipe import Recipe
from tfmill.config.settings import Cloud
from tfmill.pipelines.runners import places

_BUCKET_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


class FromSecret(NamedTuple):
    variable: str
    secret: str  # a Kubernetes Secret's name
    key: str


def plain(cloud: Cloud) -> dict[str, str]:
    """Kubernetes expands $(NAME) in a value, and reads $$ as $."""
    return {name: value.replace("$", "$$") for name, value in cloud.env.items() if isinstance(value, str)}


def secret_name(recipe: Recipe) -> str:
    return f"tfmill-{recipe.name}"


def from_secrets(recipe: Recipe) -> list[FromSecret]:
    """The bucket's keys from `cloud.secret`, and the recipe's secrets from the Secret that is named after it."""
    cloud = recipe.cloud
    keys = {hidden.variable: hidden.variable for hidden in recipe.own_secrets()}
    keys |= {name: value.variable for name, value in cloud.env.items() if isinstance(value, Secret)}
    found = [FromSecret(variable, secret_name(recipe), key) for variable, key in keys.items()]
    if cloud.secret:
        names = ("accesskey", "secretkey") if cloud.secret == places.MINIO_SECRET else _BUCKET_KEYS
        pairs = zip(_BUCKET_KEYS, names, strict=True)
        found += [FromSecret(variable, cloud.secret, key) for variable, key in pairs if variable not in cloud.env]
    return found


def check(recipe: Recipe) -> None:
    """Refuses text that the platform would take for a placeholder, where there is no way to escape it."""
    cloud = recipe.cloud
    for name in cloud.env:
        if not re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII):
            raise InputError(f"cloud.env has {name!r}, which is no name of an environment variable.")
    if cloud.runner == "kubernetes":
        return
    locations = {"cloud.pipeline_root": cloud.pipeline_root or "", "The work folder": recipe.workdir}
    refused = [what for what, location in locations.items() if "{{" in location or "$(" in location]
    refused += [f"cloud.env.{name}" for name, value in plain(cloud).items() if "{{" in value]
    if refused:
        raise InputError(f"{refused[0]} holds {{{{ or $(, which {cloud.runner} would expand. Do without them.")


def tell(recipe: Recipe) -> None:
    """Says where the cluster must hold each secret."""
    for hidden in dict.fromkeys(recipe.secrets()):
        place = f"the key {hidden.variable} of the Kubernetes Secret {secret_name(recipe)}"
        if recipe.cloud.runner == "vertex":
            place = f"{secret_manager.name_of(recipe, hidden)} in Secret Manager"
        events.listener().say(f"Secret    The spec holds no value for {hidden.variable}. The steps read {place}.")
