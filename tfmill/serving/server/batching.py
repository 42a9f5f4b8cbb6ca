"""Runs the requests that piled up during the last run as one batch. A lone request never waits for company."""

import asyncio
import functools
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tfmill.base import Unreadable
from tfmill.io.savedmodel import feeds
from tfmill.io.savedmodel.feeds import Arrays, Outputs
from tfmill.modalities.modality import RunSignature


@dataclass(eq=False)
class _Job:
    model: RunSignature
    signature: str
    feed: Arrays
    answer: "asyncio.Future[Outputs | Unreadable]"

    def __post_init__(self) -> None:
        self.kind = self.model, self.signature, feeds.kind(self.feed)
        self.rows, self.size = feeds.rows(self.feed), feeds.size(self.feed)


class Batcher:
    def __init__(self, most_rows: int, observe: Callable[[int], object]) -> None:
        self._most_rows, self._observe = most_rows, observe
        self._waiting, self._thread = deque[_Job](), ThreadPoolExecutor(1, "model")
        self._working: asyncio.Task[None] | None = None

    async def ask(self, model: RunSignature, signature: str, feed: Arrays) -> Outputs | Unreadable:
        self._waiting.append(job := _Job(model, signature, feed, asyncio.get_running_loop().create_future()))
        if not self._working or self._working.done():
            self._working = asyncio.create_task(self._work())
        return await job.answer

    async def _work(self) -> None:
        while batch := self._next():
            self._observe(sum(job.rows for job in batch))
            run, given = functools.partial(batch[0].model, batch[0].signature), [job.feed for job in batch]
            try:
                found = await asyncio.wrap_future(self._thread.submit(feeds.together, run, given))
            except Exception as error:  # not the fault of an input
                for job in batch:
                    if not job.answer.done():
                        job.answer.set_exception(error)
                continue
            for job, outputs in zip(batch, found, strict=True):
                if not job.answer.done():
                    job.answer.set_result(outputs)

    def _next(self) -> list[_Job]:
        """The oldest job, and those that can join it. One whose client has gone is dropped."""
        batch, left, rows, size = list[_Job](), deque[_Job](), 0, 0
        for job in (job for job in self._waiting if not job.answer.done()):
            has_room = rows + job.rows <= self._most_rows and size + job.size <= feeds.MOST_BYTES
            if not batch or (has_room and job.kind == batch[0].kind):
                batch.append(job)
                rows, size = rows + job.rows, size + job.size
            else:
                left.append(job)
        self._waiting = left
        return batch
