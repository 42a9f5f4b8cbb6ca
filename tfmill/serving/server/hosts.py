"""Protects a server on loopback from cross-site requests and DNS rebinding.

A browser lets any page post to localhost, and a page whose own name is made to resolve there can also read the reply.
The first shows in the header Origin, and the second in Host.
"""

import ipaddress
import urllib.parse
from collections.abc import Collection, Mapping

from tfmill.serving.server.admission import Rejected


def check(headers: Mapping[str, str], allowed_hosts: Collection[str]) -> None:
    """Rejects a request whose Host or Origin is not localhost, a loopback address or one of `allowed_hosts`."""
    for header in ("Host", "Origin"):
        value = headers.get(header)
        if value is None:
            continue
        url = f"//{value}" if header == "Host" else value
        if not _is_allowed(_host_name(url), allowed_hosts):
            advice = "To accept that name, start it with --allow-host NAME."
            raise Rejected(f"This server does not answer the {header} {value[:100]}. {advice}", 403)


def _host_name(url: str) -> str:
    """In lower case and without the port. It is empty if the URL is malformed."""
    try:
        return (urllib.parse.urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""


def _is_allowed(name: str, allowed_hosts: Collection[str]) -> bool:
    if name == "localhost" or name in map(str.lower, allowed_hosts):
        return True
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
