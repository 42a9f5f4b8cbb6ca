"""Receives request bodies and uploaded files, and predicts for the files as `tfmill predict` does."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple, cast

import numpy as np
from aiohttp import BodyPartReader, MultipartReader, StreamReader, web

from tfmill.base import Unreadable, text
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.image import image_codec
from tfmill.serving import predictor
from tfmill.serving.server import admission, rest
from tfmill.serving.server.admission import Rejected
from tfmill.serving.server.batching import Batcher
from tfmill.serving.server.following import LiveVersion
from tfmill.tasks.model import Request
from tfmill.tasks.prediction import Prediction

CountChunk = Callable[[bytes], bytes]  # counts received bytes against the server's limits, and returns them
_LINGER_SECONDS = 1  # for which a client may go on sending, so that it gets to read the refusal
_CHUNK_BYTES = 2**18
_MAX_DECODED = 32  # files in memory at once
_MAX_DECODED_AT_FULL_SIZE = 2  # for a model that keeps each input's size, as a restorer does


class UploadedFile(NamedTuple):
    """A file of a form, or a whole body, which has no name."""

    name: str | None
    content: bytes


class _LineLimitedStream:
    """A form's stream. aiohttp reads any number of lines before the first file, and lets nothing else run meanwhile."""

    def __init__(self, content: StreamReader, count_chunk: CountChunk) -> None:
        self._content = content
        self._count_chunk = count_chunk
        self._lines = 0

    async def readline(self, **options: Any) -> bytes:
        self._lines += 1
        if self._lines > admission.MAX_FORM_LINES:
            raise Rejected(f"A form may have at most {admission.MAX_FORM_LINES:,} lines beside its files.", 413)
        return self._count_chunk(await self._content.readline(**options))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)


async def read_body(request: web.Request, count_chunk: CountChunk) -> bytes:
    """Reads the whole body, unless `count_chunk` rejects it on the way."""
    return b"".join([count_chunk(chunk) async for chunk in request.content.iter_any()])


async def read_files(request: web.Request, count_chunk: CountChunk) -> list[UploadedFile]:
    """Reads the files of a form, or else the body as one file.

    Raises:
        Rejected: The body is JSON, the form holds anything but files, or a limit is passed.
    """
    if not request.content_type.startswith("multipart/"):
        content = await read_body(request, count_chunk)
        if content.startswith(b"{"):
            raise Rejected("This address takes files. Send JSON to /v1/models/NAME:predict.")
        return [UploadedFile(None, content)]
    files: list[UploadedFile] = []
    stream = cast(StreamReader, _LineLimitedStream(request.content, count_chunk))
    async for part in MultipartReader(request.headers, stream):
        if not isinstance(part, BodyPartReader) or part.filename is None:
            raise Rejected("Each field of the form must be a file, as in curl -F file=@cat.jpg.")
        admission.check_instances(len(files) + 1)
        chunks = []
        while not part.at_eof():
            chunks.append(count_chunk(await part.read_chunk(_CHUNK_BYTES)))
        files.append(UploadedFile(text.escape_undecodable(part.filename), b"".join(chunks)))
    if not files:
        raise Rejected("The form holds no file.")
    return files


async def discard_rest(request: web.Request) -> None:
    """Drops the rest of a refused compressed body. aiohttp would unpack it all, and let nothing else run meanwhile."""
    if "Content-Encoding" not in request.headers or request.content.is_eof():
        return
    with contextlib.suppress(OSError, web.RequestPayloadError):
        async with asyncio.timeout(_LINGER_SECONDS):
            while await request.content.readany():
                await asyncio.sleep(0)
    if not request.content.is_eof():
        request.protocol.force_close()


class UploadPredictor:
    """Predicts for uploaded files. It limits how many are decoded at once, across all requests.

    Args:
        batcher: Runs the model.
        pool: Decodes inputs and encodes outputs, off the event loop.
    """

    def __init__(self, batcher: Batcher, pool: Executor) -> None:
        self._batcher = batcher
        self._pool = pool
        self._slots = asyncio.Semaphore(_MAX_DECODED)
        self._full_size_slots = asyncio.Semaphore(_MAX_DECODED_AT_FULL_SIZE)

    async def predict(self, live: LiveVersion, files: list[UploadedFile]) -> list[Prediction]:
        """Returns a prediction for each file, in order.

        Raises:
            Rejected: One of the files cannot be used, or the response would be too large.
        """
        slots = self._full_size_slots if live.task.model.WRITES_FILES else self._slots
        file_bytes = 0
        number_bytes = 0

        async def predict_within_limits(file: UploadedFile) -> Prediction:
            nonlocal file_bytes, number_bytes
            async with slots:
                prediction = await self._predict_one(live, file.content)
            if "error" in prediction:
                raise Rejected(f"Cannot use {file.name or 'the file'}: {prediction['error']}")
            file_bytes += sum(
                len(cast(Any, value)["b64"]) for key, value in prediction.items() if key.endswith("_bytes")
            )
            number_bytes += admission.FLOAT_BYTES * len(prediction.get("probabilities", ()))
            number_bytes += admission.DETECTION_BYTES * len(prediction.get("detections", ()))
            admission.check_response(number_bytes, file_bytes)
            return {"path": file.name, **prediction}

        pending = [asyncio.create_task(predict_within_limits(file)) for file in files]
        try:
            return await asyncio.gather(*pending)
        finally:
            for task in pending:
                task.cancel()

    async def _predict_one(self, live: LiveVersion, content: bytes) -> Prediction:
        request = await asyncio.wrap_future(self._pool.submit(live.predictor.request, content))
        if isinstance(request, Unreadable):
            return {"error": str(request)}
        outputs = await self._batcher.run(live.session, live.request_signature, request.feed)
        if not (live.task.model.WRITES_FILES or request.attachments):
            return predictor.prediction_of(request, outputs)
        return await asyncio.wrap_future(self._pool.submit(_with_files, request, outputs))


def _with_files(request: Request, outputs: Outputs | Unreadable) -> Prediction:
    """The prediction with its attachments, and with a PNG file in place of a restored image or a mask."""
    prediction = predictor.prediction_of(request, outputs)
    attached = request.attachments(outputs) if request.attachments and not isinstance(outputs, Unreadable) else {}
    if "pixels" in prediction:
        attached["image_bytes"] = image_codec.encode_png(prediction.pop("pixels"))
    if "mask" in prediction:
        attached["mask_bytes"] = image_codec.encode_png(np.atleast_3d(prediction.pop("mask")))
    return prediction | cast(Prediction, {key: rest.b64(content) for key, content in attached.items()})
