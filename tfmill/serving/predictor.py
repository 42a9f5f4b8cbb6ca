"""Predicts for many inputs: threads read ahead, and what has one shape goes through the network together."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmill.base import TooLong, Unreadable, events, threads
from tfmill.io.savedmodel import feeds
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.io.savedmodel.session import NoSuchSignature
from tfmill.modalities.modality import RawInput, RunSignature
from tfmill.tasks.model import Model, Request
from tfmill.tasks.prediction import Prediction

_MOST_AT_ONCE = 256
_INPUTS_PER_READ = 16  # for a thread in one go; handing over each small file would take longer than reading it
_MOST_THREADS = 8
_SEGMENTS_AT_ONCE = 16
_WORTH_AN_ENGINE = 300  # seconds of a recording


@dataclass(frozen=True)
class Predictor:
    """A task's model, with something that runs its signatures: a SavedModel or an exported file.

    Attributes:
        run_recordings: Takes the place of `run` for what lies far into a recording, which is worth an engine.
    """

    model: Model[Any, Any]
    run: RunSignature
    run_recordings: RunSignature | None = None

    def predict(self, inputs: Sequence[RawInput], outs: Sequence[Path] | None = None) -> Iterator[Prediction]:
        """A prediction for each input, in order, with an `error` for one that cannot be read.

        Args:
            inputs: Files' names or bytes, or arrays.
            outs: For a model whose predictions are files, where each one goes.
        """
        for raw, result in zip(inputs, self._predict_whole(inputs, outs), strict=True):
            try:
                yield self._of_too_long(raw, result) if isinstance(result, TooLong) else result
            except Unreadable as reason:
                yield {"error": str(reason)}

    def timeline(self, raw: RawInput) -> Iterator[Prediction]:
        """A row for each window or word of a recording, in order. A fault ends it with an `error`."""
        try:
            for segment in self._predict_segments(raw):
                yield from self.model.timeline(segment)
        except Unreadable as reason:
            yield {"error": str(reason)}

    def _of_too_long(self, raw: RawInput, reason: TooLong) -> Prediction:
        if not self.model.JOINS_SEGMENTS:
            return {"error": f"{str(reason).partition(';')[0]}; with --times, each window gets a prediction"}
        return self.model.joined(self._predict_segments(raw))

    def _predict_segments(self, raw: RawInput) -> Iterator[Prediction]:
        """Only a few are in memory at a time."""
        spec = self.model.spec.input
        segments = spec.MODALITY(spec).segments(raw)
        with events.listener().progress("Seconds heard", None) as advance:
            while some := list(itertools.islice(segments, _SEGMENTS_AT_ONCE)):
                is_long = some[-1].end > _WORTH_AN_ENGINE
                predictor = Predictor(self.model, self.run_recordings if is_long and self.run_recordings else self.run)
                for segment, prediction in zip(some, predictor.predict([each.waveform for each in some]), strict=True):
                    if "error" in prediction:
                        raise Unreadable(prediction["error"])
                    yield {"start": round(segment.start, 3), "end": round(segment.end, 3), **prediction}
                    advance(round(segment.end) - round(segment.start))

    def _predict_whole(self, inputs: Sequence[RawInput], outs: Sequence[Path] | None) -> Iterator[Prediction | TooLong]:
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
            return (TooLong if isinstance(reason, TooLong) else Unreadable)(
                str(reason)
            )  # without the traceback, which holds the pixels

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

    def _run_in_batches(self, requests: Sequence[Request | Unreadable]) -> list[Prediction | TooLong]:
        predictions: dict[int, Prediction | TooLong] = {}
        batches: defaultdict[Hashable, dict[int, Request]] = defaultdict(dict)
        for index, request in enumerate(requests):
            if isinstance(request, Request):
                batches[feeds.batch_key(request.feed)][index] = request
            else:
                predictions[index] = request if isinstance(request, TooLong) else {"error": str(request)}
        for batch in batches.values():
            all_outputs = feeds.run_batched(self._run_requests, [request.feed for request in batch.values()])
            for (index, request), outputs in zip(batch.items(), all_outputs, strict=True):
                predictions[index] = outputs if isinstance(outputs, TooLong) else prediction_of(request, outputs)
        return [predictions[index] for index in range(len(requests))]

    def _run_requests(self, feed: feeds.Arrays) -> Outputs:
        try:
            return self.run(self.model.REQUEST_SIGNATURE, feed)
        except NoSuchSignature:
            return self.run("tensor", feed)


def prediction_of(request: Request, outputs: Outputs | Unreadable) -> Prediction:
    """From what the `tensor` signature gave for the request, or why it refused it."""
    return {"error": str(outputs)} if isinstance(outputs, Unreadable) else finite(request.to_prediction(outputs))


def finite(prediction: Prediction) -> Prediction:
    """The prediction, or an error in its place if a number of it is NaN or infinite."""
    is_finite = all(math.isfinite(value) for value in prediction.values() if isinstance(value, float))
    return prediction if is_finite else {"error": "the model predicts NaN or infinity"}
