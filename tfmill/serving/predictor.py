"""Asks a model about many inputs: threads read ahead, and what has one shape goes through the network together."""

import functools
import math
import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tfmill.base import Unreadable, threads
from tfmill.io.savedmodel import feeds
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.tasks.given import Given
from tfmill.tasks.serving import Model, Prediction, Request, Serving

_AT_ONCE = 256
_PER_TASK = 16  # inputs that a thread reads in one go; handing over each small file would take longer than reading it
_THREADS = 8


def answers(
    model: Model, serving: Serving[Any], inputs: Sequence[Given], outs: Sequence[Path] | None = None
) -> Iterator[Prediction]:
    """In order, with an `error` for an input that cannot be read. `outs` is for answers that are files."""
    step, workers = 1 if serving.ANSWERS_ARE_FILES else _PER_TASK, min(_THREADS, len(os.sched_getaffinity(0)))

    def read(start: int) -> list[Request | Unreadable]:
        return [question(serving, inputs[at], outs[at] if outs else None) for at in range(len(inputs))[start:][:step]]

    waiting, size = list[Request | Unreadable](), 0
    with ThreadPoolExecutor(workers) as pool:
        for some in threads.ahead(pool, read, range(0, len(inputs), step), workers):
            for one in some:
                own = feeds.size(one.feed) if isinstance(one, Request) else 0
                if len(waiting) == _AT_ONCE or size + own > feeds.MOST_BYTES:
                    yield from _answered(model, waiting)
                    waiting, size = [], 0
                waiting.append(one)
                size += own
    yield from _answered(model, waiting)


def question(serving: Serving[Any], given: Given, out: Path | None) -> Request | Unreadable:
    try:
        with threads.DECODED.sharing():
            return serving.question(given, out)
    except Unreadable as reason:
        return Unreadable(str(reason))  # without the traceback, which holds the pixels


def answer(asked: Request, outputs: Outputs | Unreadable) -> Prediction:
    return {"error": str(outputs)} if isinstance(outputs, Unreadable) else finite(asked.answer(outputs))


def finite(found: Prediction) -> Prediction:
    is_finite = all(math.isfinite(value) for value in found.values() if isinstance(value, float))
    return found if is_finite else {"error": "the model answers NaN or infinity"}


def _answered(model: Model, asked: Sequence[Request | Unreadable]) -> list[Prediction]:
    found, alike = dict[int, Prediction](), defaultdict[Hashable, dict[int, Request]](dict)
    for at, one in enumerate(asked):
        if isinstance(one, Request):
            alike[feeds.kind(one.feed)][at] = one
        else:
            found[at] = {"error": str(one)}
    for group in alike.values():
        outputs = feeds.together(functools.partial(model, "tensor"), [one.feed for one in group.values()])
        found.update(zip(group, map(answer, group.values(), outputs), strict=True))
    return [found[at] for at in range(len(asked))]
