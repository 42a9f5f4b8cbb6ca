"""The server's addresses. Those below /v1/ are TF Serving's."""

import asyncio
import json
import os
import re
import time
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import http_exceptions, web

from tfmill.base import Unreadable, events, figures
from tfmill.io.savedmodel import feeds
from tfmill.serving.server import admission, hosts, rest, uploads
from tfmill.serving.server.admission import Rejected
from tfmill.serving.server.batching import Batcher
from tfmill.serving.server.following import Follower, Live
from tfmill.serving.server.measures import Measures

T = TypeVar("T")
_MODEL = r"(?i)/v1/models(?:/(?P<name>[^/:]+))?(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>\w+))?"
_ASKS, _DESCRIBES = re.compile(_MODEL + r":(?P<verb>classify|regress|predict)"), re.compile(_MODEL + "(/metadata)?")
_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; media-src blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_SMALL = 2**16  # bytes that take less time to parse or write than to hand to a thread


class Routes:
    def __init__(
        self, follower: Follower, name: str, max_batch: int, allowed_hosts: Collection[str] | None = ()
    ) -> None:
        """With `allowed_hosts` as None, a request may name any."""
        self._allowed_hosts = allowed_hosts
        self._follower, self._name, self._listener, self._queue = follower, name, events.listener(), admission.Queue()
        self._measures, self._pool = Measures(follower, self._queue), ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        self._batcher = Batcher(max_batch, self._measures.batches.observe)
        self._answerer, self._is_closing = uploads.Answerer(self._batcher, self._pool), False

    async def drain(self) -> None:
        """Returns once no request is open. From now on, each connection ends with its reply."""
        self._is_closing = True
        while self._queue.requests:
            await asyncio.sleep(0.05)

    async def handle(self, request: web.Request) -> web.Response:
        live, start = self._follower.live, time.monotonic()
        try:
            if self._allowed_hosts is not None:
                hosts.check(request.headers, self._allowed_hosts)
            response = await (self._post if request.method == "POST" else self._get)(request, live)
        except Rejected as error:
            response = _json({"error": str(error)}, error.status)
        except Exception as error:
            message = f"{type(error).__name__}: {str(error).strip()[:500]}"
            self._listener.warn(f"A request failed: {message}")
            response = _json({"error": message}, 500)
        response.headers.update(_HEADERS | {"X-Model-Version": str(live.number)})
        if self._is_closing:
            response.force_close()
        if response.status == 503:
            response.headers["Retry-After"] = "1"
        if request.method == "POST":
            self._measures.requests.labels(response.status).inc()
            self._measures.seconds.observe(time.monotonic() - start)
        await self._send(request, response)
        await uploads.discard_rest(request)
        return response

    async def _send(self, request: web.Request, response: web.Response) -> None:
        """Here and not in aiohttp, which would hold the answer for as long as a client does not take it."""
        try:
            with self._queue.sending(response.content_length or 0):
                async with asyncio.timeout(admission.BODY_SECONDS):
                    await response.prepare(request)
                    await response.write_eof()
        except (TimeoutError, ConnectionError):
            if request.transport:
                request.transport.abort()

    async def _get(self, request: web.Request, live: Live) -> web.Response:
        if request.method not in ("GET", "HEAD"):
            raise _malformed(request)
        if request.path in _PAGE:
            name, kind = _PAGE[request.path]
            content = (Path(__file__).with_name("page") / name).read_bytes()
            return web.Response(body=content, content_type=kind, charset="utf-8")
        if request.path == "/predict":
            raise Rejected("Send a file here with POST, as in curl -F file=@cat.jpg.", 404)
        if request.path == "/healthz":
            return _json({"status": "ok", "version": live.number})
        if request.path == "/metrics":
            return web.Response(body=self._measures.text(), headers={"Content-Type": "text/plain; version=0.0.4"})
        if request.path == "/card":
            return _json(_card(self._name, live))
        if not (found := _DESCRIBES.fullmatch(request.path)):
            raise _malformed(request)
        self._check(found, live, is_status=not found[4])
        return _json(
            rest.metadata(self._name, live.number, live.model.signatures) if found[4] else rest.status(live.number)
        )

    async def _post(self, request: web.Request, live: Live) -> web.Response:
        if not (is_upload := request.path == "/predict"):
            if not (found := _ASKS.fullmatch(request.path)) or not found["name"]:
                raise _malformed(request)
            self._check(found, live)
            if found["verb"].lower() != "predict":
                raise Rejected(f"This model has no signature for :{found['verb']}. Use :predict.")
            is_upload = request.content_type.startswith(("multipart/", "image/", "audio/"))
        admission.check_body(request.content_length or 0)
        with self._queue.place() as counted:
            if is_upload:
                return _json(
                    {"predictions": await self._answerer(live, await _read(uploads.received(request, counted)))}
                )
            body = await _read(uploads.body(request, counted))
            asked = await self._work(len(body), lambda: rest.parse(body, live.model.signatures))
            outputs = await self._batcher.ask(live.model, asked.signature, asked.feed)
            if isinstance(outputs, Unreadable):
                raise Rejected(str(outputs))
            return await self._work(feeds.size(outputs), lambda: _json(rest.reply(outputs, asked.in_rows)))

    async def _work(self, size: int, function: Callable[[], T]) -> T:
        return function() if size < _SMALL else await asyncio.wrap_future(self._pool.submit(function))

    def _check(self, found: re.Match[str], live: Live, is_status: bool = False) -> None:
        """In TF Serving's words. Like it, this server holds only the newest version."""
        name, version = found["name"], found["version"] and int(found["version"])
        if not name:
            raise Rejected("Missing model name in request.")
        if found["label"]:
            raise Rejected(f"Unrecognized servable version label: {found['label']}")
        if name == self._name and version in (None, live.number):
            return
        if is_status:
            what = "any versions" if version is None else f"version {version}"
            raise Rejected(f"Could not find {what} of model {name}", 404)
        what = f"Latest({name})" if version is None else f"Specific({name}, {version})"
        raise Rejected(f"Servable not found for request: {what}", 404)


async def _read(reading: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(admission.BODY_SECONDS):
            return await reading
    except TimeoutError as error:
        raise Rejected(f"The body did not arrive within {admission.BODY_SECONDS} seconds.", 408) from error
    except (
        ValueError,
        AssertionError,
        RuntimeError,
        ConnectionError,
        web.RequestPayloadError,
        http_exceptions.HttpProcessingError,
    ) as error:
        raise Rejected(f"The body is damaged: {' '.join(str(error).split())[:200]}") from error


def _json(content: object, status: int = 200) -> web.Response:
    return web.Response(body=json.dumps(content).encode(), status=status, content_type="application/json")


def _malformed(request: web.Request) -> Rejected:
    is_theirs = request.path.lower().startswith("/v1/")
    return Rejected(f"Malformed request: {request.method} {request.path}", 400 if is_theirs else 404)


def _card(name: str, live: Live) -> dict[str, Any]:
    """Without the recipe, whose paths and addresses are not for every client."""
    card, intervals = live.card, live.card.intervals
    return {
        "name": name,
        "version": live.number,
        "takes": "picture" if live.takes_pictures else "clip",
        "examples": card.data.examples,
        "scores": {key: figures.with_interval(value, intervals.get(key)) for key, value in card.metrics.items()},
        **{key: getattr(card, key) for key in ("task", "model", "parameters", "pushed", "classes")},
    }
