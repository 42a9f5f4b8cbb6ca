"""Passwords, tokens and signed URLs, in a form that cannot be written out by accident."""

import os
import re
import urllib.parse
import uuid
from collections.abc import Callable

REFERENCE = re.compile(r"env:([A-Za-z_]\w*)(?:#([0-9a-f]{32}))?", re.ASCII)  # env:NAME or env:NAME#TOKEN
_URL = re.compile(r"\b[a-z][a-z0-9+.-]{1,20}://[^\s\"<>]+", re.IGNORECASE)
# These say how a file is sent. Any other parameter may be what grants access to it.
_HARMLESS_PARAMETERS = frozenset(["alt", "dl", "download", "format", "inline", "raw", "ref"])
_SHORTEST_REDACTED = 4  # characters; a shorter value would match ordinary words and numbers
_values_by_token: dict[str, str] = {}


class Secret:
    """A handle to a secret value. The value lies elsewhere, so printing, pickling or copying this reveals nothing.

    The process that was given the value finds it by the token. Any other process reads the environment variable.

    Attributes:
        variable: The name of that environment variable.
    """

    def __init__(self, variable: str, token: str = "") -> None:
        self.variable = variable
        self._token = token

    @classmethod
    def parse(cls, text: str, variable: str) -> "Secret":
        """Makes a secret from a setting.

        Args:
            text: A reference such as env:NAME, or the secret value itself.
            variable: The environment variable in which other processes look, if `text` is the value itself.
        """
        if reference := REFERENCE.fullmatch(text):
            return cls(reference[1], reference[2] or "")
        return cls(variable, _remember(text))

    @property
    def was_given(self) -> bool:
        """Whether this process was given the value itself, and not only the name of its variable."""
        return self._token in _values_by_token

    def value(self) -> str | None:
        """Returns the secret value, or None if its variable is not set."""
        if self.was_given:
            return _values_by_token[self._token]
        value = os.environ.get(self.variable)
        if not value:
            return None
        _remember(value)  # so that `redact` knows it
        return value

    def reference(self) -> str:
        """Returns text that `parse` turns into this secret again."""
        return f"{self}#{self._token}" if self._token else str(self)

    def __repr__(self) -> str:
        return f"env:{self.variable}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self.reference() == other.reference()

    def __hash__(self) -> int:
        return hash(self.reference())


def _remember(value: str) -> str:
    """Returns the value's token, which is random, since a hash would let a short password be guessed."""
    for token, known in _values_by_token.items():
        if known == value:
            return token
    token = uuid.uuid4().hex
    _values_by_token[token] = value
    return token


def map_secrets(value: object, function: Callable[[Secret], object]) -> object:
    """Returns a setting's value with `function` applied to each secret in it."""
    if isinstance(value, list):
        return [map_secrets(entry, function) for entry in value]
    return function(value) if isinstance(value, Secret) else value


def public_url(location: str) -> str:
    """Returns a URL without its user, its password, and any query that may hold a signature. A path is unchanged."""
    scheme, separator, rest = location.partition("://")
    if not separator or not re.fullmatch(r"[A-Za-z][\w+.-]*", scheme):
        return location
    if has_slash_in_password(location):
        rest = rest.rpartition("@")[2]
    authority, slash, path = rest.partition("/")
    host = authority.rpartition("@")[2]
    rest = host + slash + path
    if scheme.lower() in ("http", "https"):  # in a bucket, ? is part of a name
        address, _, query = rest.partition("?")
        parameters = urllib.parse.parse_qs(query, keep_blank_values=True)
        if not _HARMLESS_PARAMETERS.issuperset(parameters):
            rest = address
    return f"{scheme}://{rest}"


def has_slash_in_password(url: str) -> bool:
    """Whether the URL's password has an unescaped slash: what follows the colon is no port, and an @ comes later."""
    return bool(re.match(r"[\w+.-]+://[^/:@\[]*:(?!\d+/)[^/@]*/.*@", url))


def has_private_url(text: str) -> bool:
    """Whether the text holds a URL with a password or a signature."""
    return any(public_url(url) != url for url in _URL.findall(text))


def redact(text: str) -> str:
    """Removes from a message the secrets that this process knows, and the private parts of every URL."""
    for value in sorted(_values_by_token.values(), key=len, reverse=True):
        if len(value) >= _SHORTEST_REDACTED:
            text = text.replace(value, "<secret>")
    return _URL.sub(lambda url: public_url(url[0]), text)
