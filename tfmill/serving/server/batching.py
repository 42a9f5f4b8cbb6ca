"""Dynamic batching: the requests that arrive during one run of the model make up the next. None waits for others."""

import asyncio
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tfmill.base import Unreadable
from tfmill.io.savedmodel import feeds
from tfmill.io.savedmodel.feeds import Arrays, Outputs
from tfmill.modalities.modality import RunSignature


@dataclass(eq=False)
class _Job:
    session: RunSignature
    signature: str
    feed: Arrays
    result: "asyncio.Future[Outputs | Unreadable]"  # done early if the client has gone

    def __post_init__(self) -> None:
        self.batch_key = (self.session, self.signature, feeds.batch_key(self.feed))  # equal for jobs that can merge
        self.rows = feeds.rows(self.feed)
        self.size = feeds.size(self.feed)


class Batcher:
    """Runs the model in one thread, and merges the waiting requests that have the same shape.

    Args:
        max_rows: The largest batch that requests are merged into. A larger request runs alone.
        observe_batch_size: Is called with the number of rows of each batch.
    """

    def __init__(self, max_rows: int, observe_batch_size: Callable[[int], object]) -> None:
        self._max_rows = max_rows
        self._observe_batch_size = observe_batch_size
        self._waiting: list[_Job] = []
        self._thread = ThreadPoolExecutor(1, "model")
        self._worker: asyncio.Task[None] | None = None

    async def run(self, session: RunSignature, signature: str, feed: Arrays) -> Outputs | Unreadable:
        """Returns the signature's outputs for one request, or why the model refuses its input."""
        job = _Job(session, signature, feed, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._run_waiting())
        return await job.result

    async def _run_waiting(self) -> None:
        while batch := self._take_batch():
            await self._run_batch(batch)

    async def _run_batch(self, batch: list[_Job]) -> None:
        self._observe_batch_size(sum(job.rows for job in batch))
        run_signature = functools.partial(batch[0].session, batch[0].signature)
        job_feeds = [job.feed for job in batch]
        try:
            results = await asyncio.wrap_future(self._thread.submit(feeds.run_batched, run_signature, job_feeds))
        except Exception as error:  # not the fault of an input
            for job in batch:
                if not job.result.done():
                    job.result.set_exception(error)
            return
        for job, outputs in zip(batch, results, strict=True):
            if not job.result.done():
                job.result.set_result(outputs)

    def _take_batch(self) -> list[_Job]:
        """Takes the oldest job, and those that can join it. One whose client has gone is dropped."""
        batch: list[_Job] = []
        still_waiting: list[_Job] = []
        rows = 0
        size = 0
        for job in self._waiting:
            if job.result.done():
                continue
            has_room = rows + job.rows <= self._max_rows and size + job.size <= feeds.MAX_BATCH_BYTES
            if not batch or (has_room and job.batch_key == batch[0].batch_key):
                batch.append(job)
                rows += job.rows
                size += job.size
            else:
                still_waiting.append(job)
        self._waiting = still_waiting
        return batch
