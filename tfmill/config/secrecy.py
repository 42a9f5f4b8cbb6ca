"""Which settings are secrets. They become `Secret`s as the recipe is built, so no later code can write one out."""

import re
from collections.abc import Mapping

from tfmill.base import InputError, secret
from tfmill.base.secret import Secret

_SECRET_KEYS = ("notify.webhook", "data.private_url")
_TABLES_WITH_SECRETS = ("beam.options.", "cloud.env.")  # whose entries are judged by their names and values
_WORDS = "secrets?|pass|passwd|password|pwd|token|credentials?|auth|authorization|key|apikey|sas|dsn|webhook"
_ENDINGS = "password|passwd|passphrase|secret|token|(api|access|secret|private)key|sshpass"  # as in PGPASSWORD
_SECRET_NAME = re.compile(rf"((?<![a-z])({_WORDS}|connection_string)|{_ENDINGS})(?![a-z])")
_SECRET_ASSIGNMENT = re.compile(rf"((?<![a-z])({_WORDS})|{_ENDINGS})[\"' ]*[=:]")  # as in PASSWORD=x, or in JSON
_LOCATION_NAME = re.compile(r"(_file|_path|_dir|kms_key|application_credentials)$")  # says only where a secret is


def split_private_url(settings: Mapping[str, object]) -> dict[str, object]:
    """Moves a data.path with a password or a signature to data.private_url, and leaves its public part behind."""
    path = settings.get("data.path")
    if not isinstance(path, str) or not re.match(r"(?i)https?://", path) or secret.public_url(path) == path:
        return dict(settings)
    if secret.has_slash_in_password(path):
        raise InputError("The password in the URL of data.path has a /, which must be written as %2F.")
    return {**settings, "data.path": secret.public_url(path), "data.private_url": path}


def protect(key: str, value: object) -> object:
    """Returns a setting's value, as a `Secret` if it is one.

    Raises:
        InputError: If a setting that is shown and stored holds a URL with a password or a signature.
    """
    if isinstance(value, list):
        return [protect(f"{key}.{index}", entry) for index, entry in enumerate(value)]
    if is_secret(key, value):
        return Secret.parse(str(value), _variable_name(key))
    if isinstance(value, str) and secret.public_url(value) != value:
        advice = "Give the credentials as that service's own tools take them, such as in environment variables."
        raise InputError(f"The URL in {key} has a password or a signature, which would be stored. {advice}")
    return value


def is_secret(key: str, value: object) -> bool:
    """Whether the setting with this dotted key and this value must never be shown or stored."""
    if key in _SECRET_KEYS:
        return True
    if not key.startswith(_TABLES_WITH_SECRETS) or isinstance(value, bool):
        return False
    name = key.split(".", 2)[2].lower()
    if _SECRET_NAME.search(name) and not _LOCATION_NAME.search(name):
        return True
    text = str(value)
    if secret.REFERENCE.fullmatch(text) or _SECRET_ASSIGNMENT.search(text.lower()):
        return True
    return secret.has_private_url(text)


def reveal(handle: Secret) -> str:
    """Returns a secret's value. Call it only where the value is used.

    Raises:
        InputError: If the secret's environment variable is not set.
    """
    value = handle.value()
    if value is None:
        raise InputError(
            f"The recipe takes a secret from the environment variable {handle.variable}, which is not set."
        )
    return value


def _variable_name(key: str) -> str:
    name = key.removeprefix("cloud.env.") if key.startswith("cloud.env.") else f"tfmill.{key}".upper()
    return re.sub(r"\W", "_", name, flags=re.ASCII)
