"""Keeps web pages from elsewhere away from a server on loopback.

A browser lets any page post to localhost, and a page whose own name is made to resolve there can also read the reply.
The first shows in the header Origin, and the second in Host.
"""

import contextlib
import ipaddress
import urllib.parse
from collections.abc import Collection, Mapping

from tfmill.serving.server.admission import Rejected


def check(headers: Mapping[str, str], allowed: Collection[str]) -> None:
    """`allowed` are the names that count beside localhost and the loopback addresses."""
    for header, start in (("Host", "//"), ("Origin", "")):
        if header in headers and not _is_ours(_name_in(start + headers[header]), allowed):
            advice = "To accept that name, start it with --allow-host NAME."
            raise Rejected(f"This server does not answer the {header} {headers[header][:100]}. {advice}", 403)


def _name_in(address: str) -> str:
    with contextlib.suppress(ValueError):
        return (urllib.parse.urlsplit(address).hostname or "").rstrip(".")
    return ""


def _is_ours(name: str, allowed: Collection[str]) -> bool:
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address(name).is_loopback:
            return True
    return name == "localhost" or name in map(str.lower, allowed)
