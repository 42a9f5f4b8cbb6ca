"""Which settings are secrets. They become `Secret`s as the recipe is built, so no later code can write one out."""

import re
from collections.abc import Mapping

from tfmill.base import InputError, secret
from tfmill.base.secret import Secret

_ALWAYS = ("notify.webhook", "data.private_url")
_BY_NAME = ("beam.options.", "cloud.env.")
_WORDS = "secrets?|pass|passwd|password|pwd|token|credentials?|auth|authorization|key|apikey|sas|dsn|webhook"
_ENDINGS = "password|passwd|passphrase|secret|token|(api|access|secret|private)key|sshpass"  # as in PGPASSWORD
_SECRET_NAME = re.compile(rf"((?<![a-z])({_WORDS}|connection_string)|{_ENDINGS})(?![a-z])")
_SECRET_INSIDE = re.compile(rf"((?<![a-z])({_WORDS})|{_ENDINGS})[\"' ]*[=:]")  # as in PASSWORD=x, or in JSON
_NAMES_A_PLACE = re.compile(r"(_file|_path|_dir|kms_key|application_credentials)$")


def with_public_path(settings: Mapping[str, object]) -> dict[str, object]:
    """A download's whole URL moves to data.private_url, if it has a password or a signature."""
    path = settings.get("data.path")
    if not isinstance(path, str) or not re.match(r"(?i)https?://", path) or secret.public_url(path) == path:
        return dict(settings)
    if secret.has_slash_in_password(path):
        raise InputError("The password in the URL of data.path has a /, which must be written as %2F.")
    return {**settings, "data.path": secret.public_url(path), "data.private_url": path}


def guarded(key: str, value: object) -> object:
    """The value, as a `Secret` if it is one. Refuses a password in a setting that is shown and stored."""
    if isinstance(value, list):
        return [guarded(f"{key}.{at}", entry) for at, entry in enumerate(value)]
    if is_secret(key, value):
        return Secret.of(str(value), _variable(key))
    if isinstance(value, str) and secret.public_url(value) != value:
        advice = "Give the credentials as that service's own tools take them, such as in environment variables."
        raise InputError(f"The URL in {key} has a password or a signature, which would be stored. {advice}")
    return value


def is_secret(key: str, value: object) -> bool:
    if key in _ALWAYS:
        return True
    if not key.startswith(_BY_NAME) or isinstance(value, bool):
        return False
    name, text = key.split(".", 2)[2].lower(), str(value)
    if _SECRET_NAME.search(name) and not _NAMES_A_PLACE.search(name):
        return True
    return bool(secret.REFERENCE.fullmatch(text) or _SECRET_INSIDE.search(text.lower()) or secret.has_private_url(text))


def revealed(hidden: Secret) -> str:
    if (value := hidden.value()) is None:
        raise InputError(
            f"The recipe takes a secret from the environment variable {hidden.variable}, which is not set."
        )
    return value


def _variable(key: str) -> str:
    name = key.removeprefix("cloud.env.") if key.startswith("cloud.env.") else f"tfmill.{key}".upper()
    return re.sub(r"\W", "_", name, flags=re.ASCII)
