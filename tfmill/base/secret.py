"""Passwords, tokens and signed addresses, in a form that cannot be written by accident."""

import os
import re
import urllib.parse
import uuid
from collections.abc import Callable

REFERENCE = re.compile(r"env:([A-Za-z_]\w*)(?:#([0-9a-f]{32}))?", re.ASCII)
_URL = re.compile(r"\b[a-z][a-z0-9+.-]{1,20}://[^\s\"<>]+", re.IGNORECASE)
# These say how a file is sent. Any other parameter may be what grants access to it.
_HARMLESS_PARAMETERS = frozenset(["alt", "dl", "download", "format", "inline", "raw", "ref"])
_SHORTEST = 4  # characters; a shorter value would match ordinary words and numbers
_values: dict[str, str] = {}  # by token


class Secret:
    """The name of a secret value. The value lies elsewhere, so printing, pickling or copying this reveals nothing.

    The process that was given the value finds it by the token. Any other looks in the environment variable.
    """

    def __init__(self, variable: str, token: str = "") -> None:
        self.variable = variable
        self._token = token

    @classmethod
    def of(cls, text: str, variable: str) -> "Secret":
        """From a reference such as env:NAME, or from the value itself, which is then known as `variable`."""
        if reference := REFERENCE.fullmatch(text):
            return cls(reference[1], reference[2] or "")
        return cls(variable, _remember(text))

    @property
    def was_given(self) -> bool:
        """Whether this process has the value itself, and not only the name of its variable."""
        return self._token in _values

    def value(self) -> str | None:
        if self.was_given:
            return _values[self._token]
        if found := os.environ.get(self.variable):
            _remember(found)
        return found or None

    def reference(self) -> str:
        """Text that `of` turns into this secret again."""
        return f"{self}#{self._token}" if self._token else str(self)

    def __repr__(self) -> str:
        return f"env:{self.variable}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self.reference() == other.reference()

    def __hash__(self) -> int:
        return hash(self.reference())


def _remember(value: str) -> str:
    """The token is random, since a hash would let a short password be guessed."""
    token = next((token for token, known in _values.items() if known == value), uuid.uuid4().hex)
    _values[token] = value
    return token


def replaced(value: object, change: Callable[[Secret], object]) -> object:
    """A setting's value, with each secret in it changed."""
    if isinstance(value, list):
        return [replaced(entry, change) for entry in value]
    return change(value) if isinstance(value, Secret) else value


def public_url(location: str) -> str:
    """Without its user and password, and without a query that may hold a signature. A path stays as it is."""
    scheme, separator, rest = location.partition("://")
    if not separator or not re.fullmatch(r"[A-Za-z][\w+.-]*", scheme):
        return location
    if has_slash_in_password(location):
        rest = rest.rpartition("@")[2]
    authority, slash, path = rest.partition("/")
    rest = authority.rpartition("@")[2] + slash + path
    if scheme.lower() in ("http", "https"):  # in a bucket, ? is part of a name
        address, _, query = rest.partition("?")
        parameters = urllib.parse.parse_qs(query, keep_blank_values=True)
        rest = rest if _HARMLESS_PARAMETERS.issuperset(parameters) else address
    return f"{scheme}://{rest}"


def has_slash_in_password(url: str) -> bool:
    """What follows the colon is then no port, and an @ comes further on."""
    return bool(re.match(r"[\w+.-]+://[^/:@\[]*:(?!\d+/)[^/@]*/.*@", url))


def has_private_url(text: str) -> bool:
    return any(public_url(url) != url for url in _URL.findall(text))


def scrubbed(text: str) -> str:
    """For what libraries say: without the secrets that this process knows, and with only public URLs."""
    for value in sorted(_values.values(), key=len, reverse=True):
        if len(value) >= _SHORTEST:
            text = text.replace(value, "<secret>")
    return _URL.sub(lambda url: public_url(url[0]), text)
