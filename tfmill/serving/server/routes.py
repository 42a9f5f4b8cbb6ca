"""The server's URLs and their handlers. Those below /v1/ are TF Serving's."""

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

from tfmill.base import Unreadable, events, number_format
from tfmill.io.savedmodel import feeds
from tfmill.serving.server import admission, hosts, metrics, rest, uploads
from tfmill.serving.server.admission import Rejected
from tfmill.serving.server.batching import Batcher
from tfmill.serving.server.following import Follower, LiveVersion

T = TypeVar("T")

_MODEL_PATH = r"(?i)/v1/models(?:/(?P<name>[^/:]+))?(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>\w+))?"
_POST_PATH = re.compile(_MODEL_PATH + r":(?P<verb>classify|regress|predict)")
_GET_PATH = re.compile(_MODEL_PATH + r"(?P<metadata>/metadata)?")
_UPLOAD_PATH = "/predict"
_UPLOAD_CONTENT_TYPES = ("multipart/", "image/", "audio/")
_PAGE_FOLDER = Path(__file__).with_name("page")
_PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_COMMON_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; media-src blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_INLINE_BYTES = 2**16  # fewer bytes take less time to parse or write than to hand to a thread
# What aiohttp raises for a body or a form that is malformed or cut short.
_BODY_ERRORS = (
    ValueError,
    AssertionError,
    RuntimeError,
    ConnectionError,
    web.RequestPayloadError,
    http_exceptions.HttpProcessingError,
)


class Routes:
    """Handles all requests to one server.

    Args:
        follower: Holds the version to serve.
        model_name: The model's name in /v1/models/NAME.
        max_batch: The largest batch that waiting requests are merged into.
        allowed_hosts: The names that a request may use besides localhost, or None to allow any.
    """

    def __init__(
        self, follower: Follower, model_name: str, max_batch: int, allowed_hosts: Collection[str] | None = ()
    ) -> None:
        self._follower = follower
        self._model_name = model_name
        self._allowed_hosts = allowed_hosts
        self._listener = events.listener()
        self._open_requests = admission.OpenRequests()
        self._metrics = metrics.ServerMetrics(follower, self._open_requests)
        self._pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        self._batcher = Batcher(max_batch, self._metrics.batch_size.observe)
        self._upload_predictor = uploads.UploadPredictor(self._batcher, self._pool)
        self._is_closing = False

    async def drain(self) -> None:
        """Returns once no request is open. From now on, each connection ends with its response."""
        self._is_closing = True
        while self._open_requests.count:
            await asyncio.sleep(0.05)

    async def handle(self, request: web.Request) -> web.Response:
        """Sends the response to a request, and returns it. Every error becomes a JSON response."""
        live = self._follower.live  # one version serves the whole request, even if a newer one arrives
        start = time.monotonic()
        response = await self._response_to(request, live)
        response.headers.update(_COMMON_HEADERS)
        response.headers["X-Model-Version"] = str(live.number)
        if response.status == 503:
            response.headers["Retry-After"] = "1"
        if self._is_closing:
            response.force_close()
        if request.method == "POST":
            self._metrics.requests.labels(response.status).inc()
            self._metrics.latency.observe(time.monotonic() - start)
        await self._send(request, response)
        await uploads.discard_rest(request)
        return response

    async def _response_to(self, request: web.Request, live: LiveVersion) -> web.Response:
        try:
            if self._allowed_hosts is not None:
                hosts.check(request.headers, self._allowed_hosts)
            if request.method == "POST":
                return await self._post(request, live)
            if request.method in ("GET", "HEAD"):
                return self._get(request, live)
            raise _malformed(request)
        except Rejected as error:
            return _json_response({"error": str(error)}, error.status)
        except Exception as error:
            message = f"{type(error).__name__}: {str(error).strip()[:500]}"
            self._listener.warn(f"A request failed: {message}")
            return _json_response({"error": message}, 500)

    async def _send(self, request: web.Request, response: web.Response) -> None:
        """Here and not in aiohttp, which would hold the response for as long as a client does not read it."""
        try:
            with self._open_requests.sending(response.content_length or 0):
                async with asyncio.timeout(admission.TRANSFER_SECONDS):
                    await response.prepare(request)
                    await response.write_eof()
        except (TimeoutError, ConnectionError):
            if request.transport:
                request.transport.abort()

    def _get(self, request: web.Request, live: LiveVersion) -> web.Response:
        if request.path in _PAGE_FILES:
            name, content_type = _PAGE_FILES[request.path]
            return web.Response(body=(_PAGE_FOLDER / name).read_bytes(), content_type=content_type, charset="utf-8")
        if request.path == _UPLOAD_PATH:
            raise Rejected("Send a file here with POST, as in curl -F file=@cat.jpg.", 404)
        if request.path == "/healthz":
            return _json_response({"status": "ok", "version": live.number})
        if request.path == "/metrics":
            return web.Response(body=self._metrics.exposition(), headers={"Content-Type": metrics.CONTENT_TYPE})
        if request.path == "/card":
            return _json_response(_public_card(self._model_name, live))
        match = _GET_PATH.fullmatch(request.path)
        if not match:
            raise _malformed(request)
        self._check_model_spec(match, live, is_status=not match["metadata"])
        if match["metadata"]:
            return _json_response(rest.metadata_response(self._model_name, live.number, live.signatures))
        return _json_response(rest.status_response(live.number))

    async def _post(self, request: web.Request, live: LiveVersion) -> web.Response:
        if request.path == _UPLOAD_PATH:
            is_upload = True
        else:
            self._check_predict_path(request, live)
            is_upload = request.content_type.startswith(_UPLOAD_CONTENT_TYPES)
        admission.check_body(request.content_length or 0)
        with self._open_requests.admit() as count_chunk:
            if is_upload:
                files = await _receive(uploads.read_files(request, count_chunk))
                return _json_response({"predictions": await self._upload_predictor.predict(live, files)})
            body = await _receive(uploads.read_body(request, count_chunk))
            return await self._predict_json(live, body)

    async def _predict_json(self, live: LiveVersion, body: bytes) -> web.Response:
        request = await self._offload(len(body), lambda: rest.parse_request(body, live.signatures))
        outputs = await self._batcher.run(live.session, request.signature, request.feed)
        if isinstance(outputs, Unreadable):
            raise Rejected(str(outputs))
        return await self._offload(
            feeds.size(outputs), lambda: _json_response(rest.predict_response(outputs, request.is_row_format))
        )

    async def _offload(self, size: int, function: Callable[[], T]) -> T:
        """Calls a function that works on `size` bytes, in a thread if it would hold up the event loop."""
        if size < _INLINE_BYTES:
            return function()
        return await asyncio.wrap_future(self._pool.submit(function))

    def _check_predict_path(self, request: web.Request, live: LiveVersion) -> None:
        match = _POST_PATH.fullmatch(request.path)
        if not match or not match["name"]:
            raise _malformed(request)
        self._check_model_spec(match, live)
        if match["verb"].lower() != "predict":
            raise Rejected(f"This model has no signature for :{match['verb']}. Use :predict.")

    def _check_model_spec(self, match: re.Match[str], live: LiveVersion, is_status: bool = False) -> None:
        """Rejects another model or version, in TF Serving's words. Like it, this server holds only the newest one."""
        name = match["name"]
        version = int(match["version"]) if match["version"] else None
        if not name:
            raise Rejected("Missing model name in request.")
        if match["label"]:
            raise Rejected(f"Unrecognized servable version label: {match['label']}")
        if name == self._model_name and version in (None, live.number):
            return
        if is_status:
            versions = "any versions" if version is None else f"version {version}"
            raise Rejected(f"Could not find {versions} of model {name}", 404)
        servable = f"Latest({name})" if version is None else f"Specific({name}, {version})"
        raise Rejected(f"Servable not found for request: {servable}", 404)


async def _receive(reading: Awaitable[T]) -> T:
    """Awaits a request's body, and rejects one that is late or damaged."""
    try:
        async with asyncio.timeout(admission.TRANSFER_SECONDS):
            return await reading
    except TimeoutError as error:
        raise Rejected(f"The body did not arrive within {admission.TRANSFER_SECONDS} seconds.", 408) from error
    except _BODY_ERRORS as error:
        reason = " ".join(str(error).split())
        raise Rejected(f"The body is damaged: {reason[:200]}") from error


def _json_response(content: object, status: int = 200) -> web.Response:
    return web.Response(body=json.dumps(content).encode(), status=status, content_type="application/json")


def _malformed(request: web.Request) -> Rejected:
    is_tf_serving_path = request.path.lower().startswith("/v1/")
    return Rejected(f"Malformed request: {request.method} {request.path}", 400 if is_tf_serving_path else 404)


def _public_card(model_name: str, live: LiveVersion) -> dict[str, Any]:
    """The model card without the recipe, whose paths and addresses are not for every client."""
    card = live.card
    scores = {
        name: number_format.with_interval(value, card.intervals.get(name)) for name, value in card.metrics.items()
    }
    return {
        "name": model_name,
        "version": live.number,
        "takes": live.task.spec.input.TAKES,
        "examples": card.data.examples,
        "scores": scores,
        "task": card.task,
        "model": card.model,
        "parameters": card.parameters,
        "pushed": card.pushed,
        "classes": card.classes,
    }
