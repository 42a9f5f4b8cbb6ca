"""Predicts for many inputs: threads read ahead, and what has one shape goes through the network together."""

import functools
import math
import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmill.base import Unreadable, threads
from tfmill.io.savedmodel import feeds
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.modality import RawInput, RunSignature
from tfmill.tasks.model import Model, Request
from tfmill.tasks.prediction import Prediction

_MOST_AT_ONCE = 256
_INPUTS_PER_READ = 16  # for a thread in one go; handing over each small file would take longer than reading it
_MOST_THREADS = 8


@dataclass(frozen=True)
class Predictor:
    """A task's model, with something that runs its signatures: a SavedModel or an exported file."""

    model: Model[Any, Any]
    run: RunSignature

    def predict(self, inputs: Sequence[RawInput], outs: Sequence[Path] | None = None) -> Iterator[Prediction]:
        """A prediction for each input, in order, with an `error` for one that cannot be read.

        Args:
            inputs: Files' names or bytes, or arrays.
            outs: For a model whose predictions are files, where each one goes.
        """
        waiting: list[Request | Unreadable] = []
        waiting_bytes = 0
        for request in self._read_ahead(inputs, outs):
            size = feeds.size(request.feed) if isinstance(request, Request) else 0
            if len(waiting) == _MOST_AT_ONCE or waiting_bytes + size > feeds.MAX_BATCH_BYTES:
                yield from self._run_in_batches(waiting)
                waiting = []
                waiting_bytes = 0
            waiting.append(request)
            waiting_bytes += size
        yield from self._run_in_batches(waiting)

    def request(self, raw: RawInput, out: Path | None = None) -> Request | Unreadable:
        """Decodes one input, or says why it cannot be used."""
        try:
            with threads.DECODING_BUDGET.sharing():
                return self.model.request(raw, out)
        except Unreadable as reason:
            return Unreadable(str(reason))  # without the traceback, which holds the pixels

    def _read_ahead(self, inputs: Sequence[RawInput], outs: Sequence[Path] | None) -> Iterator[Request | Unreadable]:
        has_large_inputs = self.model.WRITES_FILES or self.model.MAY_WRITE_FILES
        step = 1 if has_large_inputs else _INPUTS_PER_READ
        workers = min(_MOST_THREADS, len(os.sched_getaffinity(0)))

        def read(start: int) -> list[Request | Unreadable]:
            indices = range(start, min(start + step, len(inputs)))
            return [self.request(inputs[index], outs[index] if outs else None) for index in indices]

        with ThreadPoolExecutor(workers) as pool:
            for requests in threads.bounded_map(pool, read, range(0, len(inputs), step), workers):
                yield from requests

    def _run_in_batches(self, requests: Sequence[Request | Unreadable]) -> list[Prediction]:
        predictions: dict[int, Prediction] = {}
        batches: defaultdict[Hashable, dict[int, Request]] = defaultdict(dict)
        for index, request in enumerate(requests):
            if isinstance(request, Request):
                batches[feeds.batch_key(request.feed)][index] = request
            else:
                predictions[index] = {"error": str(request)}
        for batch in batches.values():
            outputs = feeds.run_batched(
                functools.partial(self.run, "tensor"), [request.feed for request in batch.values()]
            )
            predictions.update(zip(batch, map(prediction_of, batch.values(), outputs), strict=True))
        return [predictions[index] for index in range(len(requests))]


def prediction_of(request: Request, outputs: Outputs | Unreadable) -> Prediction:
    """From what the `tensor` signature gave for the request, or why it refused it."""
    return {"error": str(outputs)} if isinstance(outputs, Unreadable) else finite(request.to_prediction(outputs))


def finite(prediction: Prediction) -> Prediction:
    """The prediction, or an error in its place if a number of it is NaN or infinite."""
    is_finite = all(math.isfinite(value) for value in prediction.values() if isinstance(value, float))
    return prediction if is_finite else {"error": "the model predicts NaN or infinity"}
