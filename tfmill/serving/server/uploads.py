"""Answers for plain files, which are read as `tfmill predict` reads them."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple, cast

import numpy as np
from aiohttp import BodyPartReader, MultipartReader, StreamReader, web

from tfmill.base import Unreadable, text
from tfmill.modalities.image import image_codec
from tfmill.serving import predictor
from tfmill.serving.server import admission, rest
from tfmill.serving.server.admission import Rejected
from tfmill.serving.server.batching import Batcher
from tfmill.serving.server.following import Live
from tfmill.tasks.prediction import Prediction

Counter = Callable[[bytes], bytes]
_LINGER = 1  # seconds for which a client may go on sending, so that it gets to read the refusal
_DECODED = {False: 32, True: 2}  # files in memory at once, by whether they keep their size, as a restorer's do


class File(NamedTuple):
    name: str | None
    content: bytes


class _FewLines:
    """A form's stream. aiohttp reads any number of lines before the first file, and lets nothing else run meanwhile."""

    def __init__(self, content: StreamReader, counted: Counter) -> None:
        self._content, self._counted, self._lines = content, counted, 0

    async def readline(self, **options: Any) -> bytes:
        self._lines += 1
        if self._lines > admission.FORM_LINES:
            raise Rejected(f"A form may have at most {admission.FORM_LINES:,} lines beside its files.", 413)
        return self._counted(await self._content.readline(**options))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)


async def body(request: web.Request, counted: Counter) -> bytes:
    return b"".join([counted(piece) async for piece in request.content.iter_any()])


async def discard_rest(request: web.Request) -> None:
    """Of a compressed body that was refused. aiohttp would unpack it all, and let nothing else run meanwhile."""
    if "Content-Encoding" not in request.headers or request.content.is_eof():
        return
    with contextlib.suppress(OSError, web.RequestPayloadError):
        async with asyncio.timeout(_LINGER):
            while await request.content.readany():
                await asyncio.sleep(0)
    if not request.content.is_eof():
        request.protocol.force_close()


async def received(request: web.Request, counted: Counter) -> list[File]:
    if not request.content_type.startswith("multipart/"):
        if (content := await body(request, counted)).startswith(b"{"):
            raise Rejected("This address takes files. Send JSON to /v1/models/NAME:predict.")
        return [File(None, content)]
    found: list[File] = []
    async for part in MultipartReader(request.headers, cast(StreamReader, _FewLines(request.content, counted))):
        if not isinstance(part, BodyPartReader) or part.filename is None:
            raise Rejected("Each field of the form must be a file, as in curl -F file=@cat.jpg.")
        admission.check_instances(len(found) + 1)
        pieces = []
        while not part.at_eof():
            pieces.append(counted(await part.read_chunk(2**18)))
        found.append(File(text.encodable(part.filename), b"".join(pieces)))
    if not found:
        raise Rejected("The form holds no file.")
    return found


class Answerer:
    def __init__(self, batcher: Batcher, pool: Executor) -> None:
        self._batcher, self._pool = batcher, pool
        self._room = {is_large: asyncio.Semaphore(most) for is_large, most in _DECODED.items()}

    async def __call__(self, live: Live, files: list[File]) -> list[Prediction]:
        size = numbers = 0

        async def one(file: File) -> Prediction:
            nonlocal size, numbers
            async with self._room[live.task.model.WRITES_FILES]:
                answer = await self._answer(live, file.content)
            if "error" in answer:
                raise Rejected(f"Cannot use {file.name or 'the file'}: {answer['error']}")
            size += len(answer.get("image_bytes", answer.get("mask_bytes", {})).get("b64", ""))
            numbers += admission.FLOAT_BYTES * len(answer.get("probabilities", ()))
            admission.check_answer(numbers, size)
            return {"path": file.name, **answer}

        each = [asyncio.create_task(one(file)) for file in files]
        try:
            return await asyncio.gather(*each)
        finally:
            for task in each:
                task.cancel()

    async def _answer(self, live: Live, content: bytes) -> Prediction:
        asked = await asyncio.wrap_future(self._pool.submit(live.predictor.request, content))
        if isinstance(asked, Unreadable):
            return {"error": str(asked)}
        outputs = await self._batcher.ask(live.model, "tensor", asked.feed)
        if not live.task.model.WRITES_FILES:
            return predictor.prediction_of(asked, outputs)
        return await asyncio.wrap_future(self._pool.submit(lambda: _with_file(predictor.prediction_of(asked, outputs))))


def _with_file(answer: Prediction) -> Prediction:
    if "pixels" in answer:
        answer["image_bytes"] = rest.b64(image_codec.encode_png(answer.pop("pixels")))
    if "mask" in answer:
        answer["mask_bytes"] = rest.b64(image_codec.encode_png(np.atleast_3d(answer.pop("mask"))))
    return answer
