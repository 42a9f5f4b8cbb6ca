"""Keeps the open connections below the limit on files, so that clients which never finish cannot lock others out."""

import asyncio
import contextlib
import resource
from collections.abc import Iterator
from typing import cast

_FILES = 8192
ACCEPTED_AT_ONCE = 64  # they take their files before any of them is counted here


def most() -> int:
    """Raises this process's limit on files as far as is allowed and of use, and leaves half to everything else."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES if hard == resource.RLIM_INFINITY else min(_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted // 2


class Connections:
    """A new one displaces the one that has gone longest without a request. For the event loop's thread alone."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._open: set[asyncio.Transport] = set()
        self._idle: dict[asyncio.Transport, None] = {}  # the longest idle first

    def watched(self, protocol: asyncio.Protocol) -> asyncio.Protocol:
        return _Watched(protocol, self)

    @contextlib.contextmanager
    def in_use(self, transport: asyncio.Transport) -> Iterator[None]:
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
            self.closed(oldest := next(iter(self._idle)))
            oldest.abort()

    def closed(self, transport: asyncio.Transport) -> None:
        self._open.discard(transport)
        self._idle.pop(transport, None)


class _Watched(asyncio.Protocol):
    """Passes everything on to aiohttp, which has no hook for a connection's start and end."""

    def __init__(self, inner: asyncio.Protocol, connections: Connections) -> None:
        self._inner, self._connections = inner, connections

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
