"""Keeps the open connections below the limit on files, so that clients which never finish cannot lock others out."""

import asyncio
import contextlib
import resource
from collections.abc import Iterator
from typing import cast

_MAX_OPEN_FILES = 8192
ACCEPTED_AT_ONCE = 64  # new connections take their file descriptors before any of them is counted here


def max_connections() -> int:
    """Raises this process's limit on open files as far as is allowed and useful, and returns half of it.

    The other half is left to everything else.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(_MAX_OPEN_FILES, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted // 2


class Connections:
    """The open connections. Past the limit, a new one displaces the one that has been idle for longest.

    For the event loop's thread only.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._open: set[asyncio.Transport] = set()
        self._idle: dict[asyncio.Transport, None] = {}  # an ordered set, with the longest idle first

    def track(self, protocol: asyncio.Protocol) -> asyncio.Protocol:
        """Wraps a connection's protocol, so that the connection is counted here."""
        return _TrackedProtocol(protocol, self)

    @contextlib.contextmanager
    def in_use(self, transport: asyncio.Transport) -> Iterator[None]:
        """Keeps a connection from being displaced while its request is handled."""
        self._idle.pop(transport, None)
        try:
            yield
        finally:
            if transport in self._open:
                self._idle[transport] = None

    def opened(self, transport: asyncio.Transport) -> None:
        self._open.add(transport)
        self._idle[transport] = None
        if len(self._open) > self._limit:
            longest_idle = next(iter(self._idle))
            self.closed(longest_idle)
            longest_idle.abort()

    def closed(self, transport: asyncio.Transport) -> None:
        self._open.discard(transport)
        self._idle.pop(transport, None)


class _TrackedProtocol(asyncio.Protocol):
    """Passes everything on to aiohttp, which has no hook for a connection's start and end."""

    def __init__(self, inner: asyncio.Protocol, connections: Connections) -> None:
        self._inner = inner
        self._connections = connections

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._inner.connection_made(transport)
        self._connections.opened(self._transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.closed(self._transport)
        self._inner.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        self._inner.data_received(data)

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()
